"""Whatever a shape rule lets through, its kernel computes, in the shape that was inferred."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skerry import ops
from skerry.errors import GraphError
from tests.support.graphs import run_op

PIXELS = ("uint8", "uint16", "int16", "float32", "float64")


def one_of(*choices):
    return st.sampled_from(choices)


@st.composite
def arrays(draw, sides=None, channels=(1, 2, 3, 4), dtypes=PIXELS):
    """Noise that cannot be written to. It may be strided, and floats may be out of all range."""
    shape = (*(sides or draw(st.tuples(SIDE, SIDE))), draw(one_of(*channels)))
    random = np.random.default_rng(draw(st.integers(0, 9)))
    data = random.integers(-3, 20, shape).astype(draw(one_of(*dtypes)))
    if data.dtype in ("float32", "float64"):
        data.flat[random.integers(data.size)] = draw(one_of(0, 0.5, np.nan, np.inf, -3e38, 1e9))
    data = data[..., 0] if shape[2] == 1 else data
    data = np.asfortranarray(data)[::-1] if draw(st.booleans()) else data
    data.flags.writeable = False
    return data


SIDE = one_of(6, 1, 2, 3, 4, 7, 18, 35)
SIZE = st.tuples(SIDE, SIDE)
IMAGE = arrays()
MATRIX = arrays(channels=[1], dtypes=[*PIXELS, "bool", "int64", "float16"])
VECTOR = MATRIX.map(lambda matrix: matrix[:1])
EDGES = ("constant", "replicate", "reflect", "reflect101")
BORDER = {"border": one_of(*EDGES, "wrap"), "border_value": one_of(0, 7.5, (1, 2, 3), -1e300)}
ANCHOR = {"anchor": one_of(None, (0, 0), (1, 0), (2, 1))}
TYPED = {"dtype": one_of(None, "float", "int32", *PIXELS), **BORDER}
LINEAR = {"delta": one_of(0, -2.5, 1e300), **TYPED}
SLOPE = {"size": one_of(3, 1, 5, 31, "scharr"), "scale": one_of(1, 0, -0.5, 1e300), **LINEAR}
ELEMENT = {
    "iterations": one_of(1, 0, 3),
    **ANCHOR,
    "border": one_of(*EDGES),
    "border_value": one_of(None, 5, (1, 2)),
}
OPERATION = one_of("open", "close", "gradient", "top_hat", "black_hat", "hit_miss")
SAMPLINGS = ("nearest", "linear", "cubic", "lanczos")
RESIZE = {"interpolation": one_of(*SAMPLINGS, "area", "nearest_exact", "linear_exact")}
SAMPLING = {"interpolation": one_of(*SAMPLINGS), **BORDER}
WARP = {"size": st.none() | SIZE, "inverse": st.booleans(), **SAMPLING}
FACTOR = one_of(0.5, 0.25, 1 / 3, 0.7, 1, 1.01, 2.5)
SIGMA = one_of(0, 1e-300, 0.8, 9, 1e9)
SPACES = ("bgr", "rgb", "gray", "bgra", "rgba", "hsv", "lab", "luv", "yuv", "i420")
ANY_IMAGE = arrays(dtypes=[*PIXELS, "int8", "int32"])
PLANE = arrays((3, 18), [1], ["float32"])

SWEEPS = [
    (ops.filter2d, [IMAGE, MATRIX], LINEAR | ANCHOR),
    (ops.separable_filter, [IMAGE, VECTOR, VECTOR], LINEAR | ANCHOR),
    (ops.box_filter, [IMAGE], {"size": SIZE, "normalize": st.booleans()} | TYPED | ANCHOR),
    (ops.blur, [IMAGE], {"size": SIDE} | BORDER | ANCHOR),
    (ops.gaussian_blur, [IMAGE], {"size": one_of(0, 1, 3, (5, 0), 41), "sigma": SIGMA} | BORDER),
    (ops.median_blur, [IMAGE], {"size": one_of(1, 3, 5, 7, 255)}),
    (
        ops.bilateral_filter,
        [arrays(channels=[1, 3], dtypes=["uint8", "float32"])],
        {"diameter": one_of(0, 1, 4, 9), "sigma_color": SIGMA, "sigma_space": SIGMA} | BORDER,
    ),
    (ops.sobel, [IMAGE], {"dx": one_of(1, 0, 2), "dy": one_of(0, 1, 4)} | SLOPE),
    (ops.sobel_xy, [IMAGE], {"order": one_of(1, 2)} | SLOPE),
    (ops.laplacian, [IMAGE], SLOPE),
    (ops.erode, [IMAGE, MATRIX], ELEMENT),
    (ops.dilate, [IMAGE], {"shape": one_of("rect", "cross", "ellipse"), "size": SIZE} | ELEMENT),
    (ops.morphology, [IMAGE, st.none() | MATRIX], {"operation": OPERATION} | ELEMENT),
    (
        ops.morphology,
        [arrays(channels=[1], dtypes=["uint8"]), MATRIX],
        {"operation": st.just("hit_miss")} | ELEMENT,
    ),
    *(
        (
            ops.convert_color,
            [arrays(channels=[channels], dtypes=["uint8", "uint16", "float32"])],
            {"to": one_of(*SPACES, "yuv422"), "source": one_of(*sources)},
        )
        for channels, sources in [
            (1, ["gray", "i420", "bayer_gbrg", "bayer_rggb"]),
            (3, ["bgr", "rgb", "hsv", "lab", "luv", "yuv"]),
            (4, ["bgra", "rgba"]),
        ]
    ),
    (
        ops.convert_nv12,
        [arrays((2, 6), [1], ["uint8"]), arrays((1, 3), [2], ["uint8"])],
        {"to": one_of("bgr", "rgb", "gray"), "planar": st.booleans()},
    ),
    (ops.weighted_gray, [ANY_IMAGE], {"weights": st.just((0.3, -2, 1e300))}),
    (ops.equalize_histogram, [arrays(channels=[1], dtypes=["uint8"])], {}),
    (ops.resize, [IMAGE], {"size": SIZE} | RESIZE),
    (ops.resize, [IMAGE], {"factor": FACTOR | st.tuples(FACTOR, FACTOR)} | RESIZE),
    (ops.resize_planar, [arrays(channels=[1])], {"size": SIZE} | RESIZE),
    (ops.to_planar, [ANY_IMAGE], {}),
    (ops.to_interleaved, [ANY_IMAGE], {}),
    (ops.crop, [ANY_IMAGE], {"rect": one_of((0, 0, 1, 1), (1, 2, 3, 2))}),
    (ops.flip, [ANY_IMAGE], {"direction": one_of("horizontal", "vertical", "both")}),
    (ops.transpose, [ANY_IMAGE], {}),
    (
        ops.concat,
        [arrays(None, [2], ["int32"])] * 2,
        {"direction": one_of("horizontal", "vertical")},
    ),
    (ops.remap, [IMAGE, PLANE, PLANE], SAMPLING),
    (ops.remap, [IMAGE, arrays(channels=[2], dtypes=["float32", "int16"])], SAMPLING),
    (
        ops.remap,
        [IMAGE, arrays((3, 7), [2], ["int16"]), arrays((3, 7), [1], ["uint16", "int16"])],
        SAMPLING,
    ),
    (ops.warp_affine, [IMAGE, arrays((2, 3), [1])], WARP),
    (ops.warp_perspective, [IMAGE, arrays((3, 3), [1])], WARP),
]


@pytest.mark.parametrize(("op", "inputs", "params"), SWEEPS, ids=[s[0].__name__ for s in SWEEPS])
def test_what_passes_the_rule_runs_in_the_kernel(op, inputs, params):
    ran = []

    @settings(max_examples=60)
    @given(st.tuples(*inputs), st.fixed_dictionaries(params))
    def sweep(inputs, params):
        if params.get("border") != "constant":
            params.pop("border_value", None)
        try:
            ran.append(run_op(op, *inputs, **params))
        except GraphError:
            return  # The rule refused. A failed kernel or a wrong shape is an OpError.

    sweep()

    assert ran, "the rule refused every example"
