"""Whatever a shape rule lets through, its kernel computes: in the inferred shape, in any layout."""

from typing import get_args

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import skerry
from skerry import ops
from skerry.errors import GraphError
from skerry.worker.graph.ir.values import DTYPES
from skerry.worker.graph.ops.elementwise.logic import Mode
from skerry.worker.graph.ops.operands import Number
from tests.support.graphs import run_op

FINITE = st.sampled_from([1, 0, -1, 0.5, 2.5, -20.5, 255, 300, 1e-9, 1e12, -1e300])
NUMBERS = FINITE | st.sampled_from([np.inf, np.nan])
TYPES = st.just("uint8") | st.sampled_from(["float32", "float64"]) | st.sampled_from(DTYPES)
RESULT = {"dtype": st.none() | st.sampled_from([*get_args(Number), "float", "signed"])}
ANY_RESULT = {"dtype": st.none() | st.sampled_from(DTYPES)}
MODE = {"mode": st.sampled_from(get_args(Mode))}
NORMS = ["l1", "l2", "inf"]
IMAGES = st.tuples(
    st.sampled_from([(3, 5), (1, 1), (4, 1), (1, 4), (3, 1), (5, 1), (1, 5), (2, 2), (7, 37)]),
    st.sampled_from([(), (2,), (3,), (4,)]),
).map(lambda parts: parts[0] + parts[1])
TENSORS = st.sampled_from([(), (1,), (4,), (0, 3), (4, 1), (2, 3, 1), (2, 3, 600), (1, 3, 2, 2)])

EITHER = ["tt", "ts", "st"]
# For each op, its operand forms (tensor, scalar, mask or look-up table) and its parameters.
OPS = {
    **dict.fromkeys(["add", "subtract"], (EITHER, RESULT)),
    **dict.fromkeys(["multiply", "divide"], (EITHER, {**RESULT, "scale": FINITE})),
    **dict.fromkeys(["absdiff", "minimum", "maximum", "greater", "not_equal"], (EITHER, {})),
    **dict.fromkeys(["bitwise_and", "bitwise_or", "bitwise_xor"], (EITHER, {})),
    **dict.fromkeys(["bitwise_not", "sqrt", "mean", "sum", "count_nonzero"], (["t"], {})),
    **dict.fromkeys(["polar_to_cart", "cart_to_polar", "phase"], (["tt"], {})),
    "add_weighted": (["tt"], {**RESULT, "alpha": FINITE, "beta": FINITE, "gamma": FINITE}),
    "apply_mask": (["tm", "tt"], {}),
    "select": (["ttm", "ttt"], {}),
    "threshold": (["ts", "tss"], MODE),
    "auto_threshold": (["t", "ts"], {**MODE, "method": st.sampled_from(["otsu", "triangle"])}),
    "in_range": (["tss"], {}),
    "norm": (["t"], {"kind": st.sampled_from(NORMS)}),
    "integral": (
        ["t"],
        {
            "dtype": st.sampled_from([None, "int32", "float32", "float64"]),
            "squares_dtype": st.sampled_from(["float32", "float64"]),
        },
    ),
    "split": (["t"], {"channels": st.integers(2, 4)}),
    "merge": (["tt", "tttt"], {}),
    "lut": (["tl"], {}),
    "convert": (["t"], {**ANY_RESULT, "scale": FINITE, "offset": FINITE}),
    "normalize": (
        ["t"],
        {**ANY_RESULT, "high": FINITE, "norm": st.sampled_from([*NORMS, "minmax"])},
    ),
}
# These take tensors, which NumPy computes, so OpenCV's result for an image has a second opinion.
TWO_WAYS = {
    *("add", "subtract", "multiply", "divide", "absdiff", "minimum", "maximum", "add_weighted"),
    *("greater", "not_equal", "bitwise_and", "bitwise_not", "threshold", "convert"),
}


def array(draw, shape, dtype):
    rng = np.random.default_rng(draw(st.integers(0, 9)))
    if dtype.startswith("float"):
        data = np.asarray(rng.integers(-300, 300, shape) / 2).astype(dtype)
    else:
        data = np.asarray(rng.choice([0, 1, 2, 77, 127, 255, -1, -(2**15), 2**31 - 1], shape))
        data = data.astype(dtype)
    data.flags.writeable = False  # A kernel that writes to an input fails.
    layout = draw(st.sampled_from([np.asarray, np.flip, np.asfortranarray]))
    return layout(data) if shape else data


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", OPS)
@given(data=st.data())
def test_what_the_rule_admits_the_kernel_computes(name, data):
    draw, (forms, options) = data.draw, OPS[name]
    kind = draw(st.sampled_from([skerry.Image, skerry.Image, skerry.Tensor]))
    shape, dtype = draw(IMAGES if kind is skerry.Image else TENSORS), draw(TYPES)
    params = draw(st.fixed_dictionaries(options))
    makers = {
        "t": lambda: array(draw, shape, draw(TYPES) if params.get("dtype") else dtype),
        "s": lambda: draw(NUMBERS),
        "m": lambda: array(draw, shape[:2], draw(st.sampled_from(["uint8", "bool"]))),
        "l": lambda: array(draw, draw(st.sampled_from([(256,), (256, *shape[2:])])), draw(TYPES)),
    }
    operands = [makers[letter]() for letter in draw(st.sampled_from(forms))]

    def run_as(kind):
        wired = [
            (
                kind(f"in{i}") if isinstance(operand, np.ndarray) else skerry.Scalar(f"in{i}"),
                operand,
            )
            for i, operand in enumerate(operands)
        ]
        return run_op(getattr(ops, name), *wired, **params)

    try:
        result = run_as(kind)
    except GraphError:
        return  # The rule's refusal. A kernel's failure, or a wrong shape, is an OpError.

    if name in TWO_WAYS and kind is skerry.Image:
        other = run_as(skerry.Tensor)
        if result.dtype.kind == "f":
            assert_allclose(result, other, rtol=1e-4, atol=1e-4)
        elif name in ("multiply", "divide", "add_weighted"):  # A half may fall either way.
            assert_allclose(result, other, atol=1)
        else:
            assert_array_equal(result, other, strict=True)
