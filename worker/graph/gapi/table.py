"""Every G-API op that can be serialized, and the op of ours that it becomes.

`rules.py` explains the words of a row.
"""

from skerry.worker.graph.gapi import options
from skerry.worker.graph.gapi.rules import Rule

PREFIX = "org.opencv."

_BORDER = "border:border border_value:scalar"
_LINEAR = f"anchor:point delta:scalar {_BORDER}"
_MORPHOLOGY = f"M m anchor:point iterations:int {_BORDER}"
_SLOPE = "size:int scale:double delta:double"
_WARP = f"M m size:size flags:int {_BORDER}"

_COMPARISONS = {
    "GT": "greater",
    "GE": "greater_equal",
    "LT": "less",
    "LE": "less_equal",
    "EQ": "equal",
    "NE": "not_equal",
}
_CONVERSIONS = (
    *("bgr2rgb", "rgb2gray", "bgr2gray", "rgb2yuv", "yuv2rgb", "bgr2yuv", "yuv2bgr", "bgr2i420"),
    *("rgb2i420", "rgb2lab", "bgr2luv", "luv2bgr", "rgb2hsv", "rgb2yuv422"),
)


def _color(source: str, to: str) -> Rule:
    return Rule("convert_color", "M", fixed={"source": source, "to": to})


_GROUPS: dict[str, dict[str, Rule]] = {
    "core.math": {
        "add": Rule("add", "M M dtype:depth"),
        "addC": Rule("add", "M S dtype:depth"),
        "sub": Rule("subtract", "M M dtype:depth"),
        "subC": Rule("subtract", "M S dtype:depth"),
        "subRC": Rule("subtract", "S M dtype:depth"),
        "mul": Rule("multiply", "M M scale:double dtype:depth"),
        "mulC": Rule("multiply", "M S dtype:depth"),
        "mulCOld": Rule("multiply", "M factor:double dtype:depth", adjust=options.factor_as_scalar),
        "muls": Rule("multiply", "M S"),
        "div": Rule("divide", "M M scale:double dtype:depth"),
        "divC": Rule("divide", "M S scale:double dtype:depth"),
        "divRC": Rule("divide", "S M scale:double dtype:depth"),
        "mean": Rule("mean", "M", "S"),
        "sqrt": Rule("sqrt", "M"),
        "polarToCart": Rule("polar_to_cart", "M M degrees:bool", "M M"),
        "cartToPolar": Rule("cart_to_polar", "M M degrees:bool", "M M"),
        "phase": Rule("phase", "M M degrees:bool"),
    },
    "core.pixelwise": {
        "mask": Rule("apply_mask", "M M"),
        "select": Rule("select", "M M M"),
        **{f"bitwise_{how}": Rule(f"bitwise_{how}", "M M") for how in ("and", "or", "xor")},
        **{f"bitwise_{how}S": Rule(f"bitwise_{how}", "M S") for how in ("and", "or", "xor")},
        "bitwise_not": Rule("bitwise_not", "M"),
    },
    "core.pixelwise.compare": {
        **{f"cmp{how}": Rule(op, "M M") for how, op in _COMPARISONS.items()},
        **{
            f"cmp{how}Scalar": Rule(op, "M S", fixed={"per_channel": False})
            for how, op in _COMPARISONS.items()
        },
    },
    "core.matrixop": {
        "min": Rule("minimum", "M M"),
        "max": Rule("maximum", "M M"),
        "absdiff": Rule("absdiff", "M M"),
        "absdiffC": Rule("absdiff", "M S"),
        "sum": Rule("sum", "M", "S"),
        **{f"norm{kind}": Rule("norm", "M", "S", {"kind": kind}) for kind in ("l1", "l2", "inf")},
        "countNonZero": Rule("count_nonzero", "M", "O.int"),
        "addweighted": Rule(
            "add_weighted", "M alpha:double M beta:double gamma:double dtype:depth"
        ),
        "integral": Rule("integral", "M dtype:depth squares_dtype:depth", "M M"),
        "threshold": Rule("threshold", "M S S mode:mode"),
        "thresholdOT": Rule(
            "auto_threshold", "M S type:int", "M S", adjust=options.threshold_method
        ),
        "inrange": Rule("in_range", "M S S"),
    },
    "core.transform": {
        "split3": Rule("split", "M", "M M M", {"channels": 3}),
        "split4": Rule("split", "M", "M M M M", {"channels": 4}),
        "merge3": Rule("merge", "M M M"),
        "merge4": Rule("merge", "M M M M"),
        "remap": Rule("remap", f"M m m interpolation:sampling {_BORDER}", adjust=options.border),
        "flip": Rule("flip", "M code:int", adjust=options.flip_direction),
        "crop": Rule("crop", "M rect:rect"),
        "LUT": Rule("lut", "M m"),
        "convertTo": Rule("convert", "M dtype:depth scale:double offset:double"),
    },
    "core": {
        "normalize": Rule(
            "normalize",
            "M alpha:double beta:double norm:norm dtype:depth",
            adjust=options.normalize_range,
        ),
        "warpAffine": Rule("warp_affine", _WARP, adjust=options.warp),
        "warpPerspective": Rule("warp_perspective", _WARP, adjust=options.warp),
        "transpose": Rule("transpose", "M"),
    },
    "imgproc.transform": {
        "concatHor": Rule("concat", "M M", fixed={"direction": "horizontal"}),
        "concatVert": Rule("concat", "M M", fixed={"direction": "vertical"}),
        "resize": Rule(
            "resize",
            "M size:size fx:double fy:double interpolation:interpolation",
            adjust=options.size_or_factor,
        ),
        "resizeP": Rule("resize_planar", "M size:size interpolation:interpolation"),
    },
    "imgproc.filters": {
        "filter2D": Rule("filter2d", f"M dtype:depth m {_LINEAR}", adjust=options.window),
        "sepfilter": Rule(
            "separable_filter", f"M dtype:depth m m {_LINEAR}", adjust=options.window
        ),
        "boxfilter": Rule(
            "box_filter",
            f"M dtype:depth size:size anchor:point normalize:bool {_BORDER}",
            adjust=options.window,
        ),
        "blur": Rule("blur", f"M size:size anchor:point {_BORDER}", adjust=options.window),
        "gaussianBlur": Rule(
            "gaussian_blur",
            f"M size:size sigma_x:double sigma_y:double {_BORDER}",
            adjust=options.gaussian,
        ),
        "medianBlur": Rule("median_blur", "M size:int"),
        "erode": Rule("erode", _MORPHOLOGY, adjust=options.window),
        "dilate": Rule("dilate", _MORPHOLOGY, adjust=options.window),
        "sobel": Rule(
            "sobel", f"M dtype:depth dx:int dy:int {_SLOPE} {_BORDER}", adjust=options.derivative
        ),
        "sobelxy": Rule(
            "sobel_xy",
            f"M dtype:depth order:int {_SLOPE} {_BORDER}",
            "M M",
            adjust=options.derivative,
        ),
        "laplacian": Rule("laplacian", f"M dtype:depth {_SLOPE} border:border"),
        "bilateralfilter": Rule(
            "bilateral_filter",
            "M diameter:int sigma_color:double sigma_space:double border:border",
            adjust=options.bilateral,
        ),
    },
    "imgproc": {"equalizeHist": Rule("equalize_histogram", "M")},
    "imgproc.feature": {
        "canny": Rule("canny", "M low:double high:double aperture:int l2:bool"),
        "goodFeaturesToTrack": Rule(
            "good_features",
            "M max_corners:int quality:double min_distance:double m block_size:int harris:bool "
            "k:double",
            "A.point2f",
            adjust=options.corners,
        ),
    },
    "imgproc.shape": {
        "boundingRectMat": Rule("bounding_rect", "M", "O.rect"),
        "boundingRectVector32S": Rule("bounding_rect", "A.point", "O.rect"),
        "boundingRectVector32F": Rule("bounding_rect", "A.point2f", "O.rect"),
    },
    "imgproc.colorconvert": {
        **{name: _color(*name.split("2", 1)) for name in _CONVERSIONS},
        "i4202bgr": _color("i420", "bgr"),
        "i4202rgb": _color("i420", "rgb"),
        "bayergr2rgb": _color("bayer_gbrg", "rgb"),
        "rgb2graycustom": Rule(
            "weighted_gray", "M red:float green:float blue:float", adjust=options.gray_weights
        ),
        **{
            f"nv12to{to}": Rule("convert_nv12", "M M", fixed={"to": to})
            for to in ("rgb", "bgr", "gray")
        },
        **{
            f"nv12to{to}p": Rule("convert_nv12", "M M", fixed={"to": to, "planar": True})
            for to in ("rgb", "bgr")
        },
    },
    "streaming": {
        "size": Rule("size", "M", "O.size"),
        "sizeR": Rule("size", "O.rect", "O.size"),
        "sizeMF": Rule("size", "F", "O.size"),
        "BGR": Rule("frame_bgr", "F"),
        "Y": Rule("frame_y", "F"),
        "UV": Rule("frame_uv", "F"),
        "copy": Rule("copy", "M|F", "M|F"),
        "desync": Rule("desync", "M|F", "M|F"),
        "meta": Rule("frame_index", "M|S|A|O|F", "O", adjust=options.meta_key),
    },
    "nn.parsers": {
        "parseSSD_BL": Rule(
            "parse_ssd",
            "M O.size threshold:float label:int",
            "A.rect A.int",
            adjust=options.any_label,
        ),
        "parseSSD": Rule(
            "parse_ssd",
            "M O.size threshold:float square:bool drop_clipped:bool",
            "A.rect",
            adjust=options.spare_labels,
        ),
    },
    "render": {"bgr": Rule("draw", "M A.prim")},
    "dnn": {
        "infer": Rule("infer", "M|F+", "M+", adjust=options.network),
        "infer-roi": Rule("infer_roi", "O.rect M|F+", "M+", adjust=options.network_on_regions),
        "infer-roi-list-1": Rule(
            "infer_list", "A.rect M|F+", "A.mat+", adjust=options.network_on_regions
        ),
        "infer-roi-list-2": Rule(
            "infer_list2", "M|F A.rect|A.mat+", "A.mat+", adjust=options.network
        ),
    },
}

RULES = {f"{group}.{name}": rule for group, rows in _GROUPS.items() for name, rule in rows.items()}

# The ids that releases before 4.6 wrote. No op's arguments changed with its id.
OLD_IDS = {
    "core.transform.resize": "imgproc.transform.resize",
    "core.transform.resizeP": "imgproc.transform.resizeP",
    "imgproc.canny": "imgproc.feature.canny",
    "imgproc.goodFeaturesToTrack": "imgproc.feature.goodFeaturesToTrack",
    "core.size": "streaming.size",
    "core.sizeR": "streaming.sizeR",
    "core.transform.copy": "streaming.copy",
    **{
        f"colorconvert.imgproc.nv12to{to}": f"imgproc.colorconvert.nv12to{to}"
        for to in ("rgbp", "bgrp", "gray")
    },
}


def rule_for(id: str) -> Rule | None:
    name = id.removeprefix(PREFIX)
    return RULES.get(OLD_IDS.get(name, name)) if id.startswith(PREFIX) else None
