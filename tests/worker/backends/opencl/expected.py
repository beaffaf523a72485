"""Where G-API's cases run on an OpenCL device, and how far their results may be off."""

from tests.support.gapi import Tolerance

# Every node that these two do not name must run on OpenCL.
OPS_ON_CPU = {
    "they give lists, or work on them": "bounding_rect find_contours fit_line good_features kmeans "
    "parse_ssd parse_yolo",
    "they compute nothing on pixels": "copy desync size",
    "a video frame lives on the host": "frame_bgr frame_uv frame_y",
    "OpenCV computes them on the host": "auto_threshold remap",
    "its sums are int32 or float64": "integral",
}
CASES_ON_CPU = {
    "op_BayerGR2RGB": "OpenCV has no OpenCL kernel for demosaicing",
    "op_LUV2BGR": "OpenCV computes it on the host",
    "op_NV12toGray": "the result is the Y plane itself",
    "op_RGB2YUV422": "G-API's arithmetic is none of OpenCV's colour codes",
    "op_divC": "it divides uint8 into float32",
    "op_norml1": "OpenCV fails to launch the kernel",
    "op_norml2": "OpenCV fails to launch the kernel",
    "op_warpPerspective": "its border is not constant",
}

_ONE_LEVEL = Tolerance(integers=1)
_ANGLES = Tolerance(floats=0.02)
# The rest must do as well as the CPU. docs/reference/backends.md gives these to users.
TOLERANCES = {
    # The device computes in float32 what the CPU computes in fixed point.
    **dict.fromkeys(["op_resize", "op_resizeP", "edge_resize_by_factor"], _ONE_LEVEL),
    **dict.fromkeys(["op_NV12toBGR", "op_NV12toBGRp", "op_NV12toRGB", "op_NV12toRGBp"], _ONE_LEVEL),
    **dict.fromkeys(["op_gaussianBlur", "op_bilateralfilter", "op_BGR2LUV"], _ONE_LEVEL),
    **dict.fromkeys(["multi_frame", "multi_planar"], _ONE_LEVEL),
    # The CPU approximates the arc tangent.
    **dict.fromkeys(["op_phase", "op_cartToPolar"], _ANGLES),
    # One level's difference before a threshold flips a pixel.
    "multi_edges": Tolerance(outliers=0.01),
}


def is_expected_on_cpu(case, op):
    return case in CASES_ON_CPU or any(op in names.split() for names in OPS_ON_CPU.values())
