"""Whatever a shape rule lets through, its kernel computes, in the shape that the rule gave."""

from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from skerry import ops
from skerry.errors import GraphError
from skerry.worker.graph.ir.elements import MAX_COORDINATE
from skerry.worker.graph.ir.values import DTYPES
from tests.support.graphs import run_op

one_of, fields = st.sampled_from, st.fixed_dictionaries
small, side = st.integers(-3, 3), st.integers(1, 7)
tensors = arrays(one_of(DTYPES), array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=3))
maps = arrays(one_of(DTYPES), array_shapes(min_dims=2, max_dims=3, max_side=5))
greys = arrays(one_of(["uint8", "uint8", "float32"]), st.tuples(side, side))
pictures = arrays("uint8", st.tuples(side, side, st.just(3)))
points = arrays(one_of(DTYPES), st.tuples(st.integers(0, 6), st.integers(1, 3)))
far = small | one_of([-MAX_COORDINATE, MAX_COORDINATE])
point, rect = st.tuples(far, far), st.tuples(far, far, far.map(abs), far.map(abs))
pen = {"thickness": one_of([1, 255]), "line_type": one_of(["4-connected", "antialiased"])}
figure = pen | {"shift": one_of([0, 16])}
filled = figure | {"filled": st.booleans()}
layout = one_of(["chw", "hwc"])


def drawing(kind, optional, **required):
    return fields({"kind": st.just(kind), **required}, optional=optional)


drawings = st.one_of(
    drawing(
        "text",
        pen | {"flipped": st.booleans(), "italic": st.booleans(), "scale": one_of([1e-9, 50])},
        text=st.text(max_size=3),
        origin=point,
    ),
    drawing("rect", filled, rect=rect),
    drawing("circle", filled, center=point, radius=one_of([0, 2, 2**20])),
    drawing("line", figure, start=point, end=point),
    drawing("polygon", filled, points=st.lists(point, max_size=4)),
    drawing("mosaic", {"cell": side}, rect=rect),
    drawing("image", {}, origin=point, pixels=pictures),
)
CASES = {
    "reshape": ([tensors], {"shape": st.lists(st.integers(-1, 3), max_size=3)}),
    "slice": ([tensors], {"axis": small, "start": small, "stop": small, "step": small}),
    "squeeze": ([tensors], {"axis": small | st.lists(small, max_size=2)}),
    "permute": (
        [tensors],
        {"axes": st.integers(0, 3).flatmap(lambda n: st.permutations(range(n)))},
    ),
    "argmax": ([tensors], {"axis": small}),
    "sigmoid": ([tensors], {}),
    "l2_normalize": ([tensors], {"axis": small}),
    "best_class": ([tensors], {}),
    "top_k": ([tensors], {"k": side}),
    "class_mask": ([maps | tensors, st.none() | pictures], {"layout": layout}),
    "score_mask": ([maps | tensors, st.none() | pictures], {"layout": layout}),
    "mask_of_classes": ([maps], {"classes": st.just([1, 999])}),
    "good_features": ([greys], {"block_size": side, "min_distance": one_of([0, 1.5, 32_767])}),
    "bounding_rect": ([points | tensors], {}),
    "find_contours": (
        [greys],
        {
            "mode": one_of(["list", "two_level", "tree"]),
            "method": one_of(["none", "tc89_l1", "tc89_kcos"]),
        },
    ),
    "fit_line": ([points], {"distance": one_of(["l2", "l1", "l12", "fair", "welsch", "huber"])}),
    "kmeans": (
        [points | tensors],
        {"k": st.integers(1, 3), "start": one_of(["kmeans++", "random"])},
    ),
    "draw": ([pictures, st.lists(drawings, min_size=1, max_size=3)], {}),
    "draw_boxes": (
        [
            pictures,
            st.lists(rect, min_size=1, max_size=1),
            st.lists(st.integers(), min_size=1, max_size=1),
        ],
        {},
    ),
    "draw_mask": ([pictures, maps], {}),
}


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.data())
def test_an_op_refuses_its_input_or_computes_the_inferred_shape(name, data):
    inputs, params = CASES[name]
    arguments = data.draw(st.tuples(*inputs))
    before = arguments[0].copy()

    with suppress(GraphError):  # A kernel that fails, or gives another shape, raises OpError.
        run_op(getattr(ops, name), *arguments, **data.draw(fields(params)))

    assert np.array_equal(arguments[0], before, equal_nan=True)
