import numpy as np
import pytest
from numpy.testing import assert_array_equal

import skerry
from skerry import ops
from skerry.errors import GraphError
from tests.support.graphs import noise, run_op

CUBE = np.arange(30, dtype=np.int64).reshape(1, 5, 6)
# Three classes on one row of four pixels, whose best are 2, 0, 1 and none.
SCORES = np.float32([[[[0, 9, 1, np.nan]], [[1, 0, 2, np.nan]], [[5, 0, 0, np.nan]]]])


@pytest.mark.parametrize(
    ("op", "params", "expected"),
    [
        (ops.reshape, {"shape": (-1, 10)}, CUBE.reshape(3, 10)),
        (ops.slice, {"axis": 1, "start": -2}, CUBE[:, 3:]),
        (ops.slice, {"stop": 1, "step": -2}, CUBE[..., [5, 3]]),
        (ops.slice, {"start": 9}, CUBE[..., :0]),
        (ops.squeeze, {}, CUBE[0]),
        (ops.permute, {"axes": (2, 0, 1)}, np.moveaxis(CUBE, 2, 0)),
    ],
)
def test_a_tensor_is_rearranged_alone_or_as_an_element(op, params, expected):
    assert_array_equal(run_op(op, CUBE, **params), expected, strict=True)

    each = run_op(op, (skerry.Array("all", of="tensor"), [CUBE, -CUBE]), **params)
    assert_array_equal(each, [expected, -expected])
    assert run_op(op, (skerry.Array("all", of="tensor"), []), **params) == []


@pytest.mark.parametrize(("layout", "axes"), [("chw", (0, 1, 2, 3)), ("hwc", (0, 2, 3, 1))])
def test_class_mask_holds_the_best_class_at_the_pictures_size(layout, axes):
    mask = run_op(ops.class_mask, SCORES.transpose(axes), noise(2, 8, 3), layout=layout)

    assert_array_equal(mask, np.uint8([[2, 2, 0, 0, 1, 1, 0, 0]] * 2), strict=True)


def test_class_mask_takes_a_map_of_integers_as_it_is():
    assert_array_equal(run_op(ops.class_mask, CUBE), CUBE[0].astype(np.uint8), strict=True)


def test_score_mask_thresholds_one_channel():
    assert run_op(ops.score_mask, SCORES, channel=1, threshold=1).tolist() == [[0, 0, 255, 0]]


def test_score_mask_resizes_before_it_thresholds():
    mask = run_op(ops.score_mask, np.float32([[0, 1]]), noise(1, 4), threshold=0.2)

    assert mask.tolist() == [[0, 255, 255, 255]]


def test_mask_of_classes_marks_the_chosen():
    mask = run_op(ops.mask_of_classes, np.uint8([[0, 1, 2, 44]]), classes=(2, 0, 300))

    assert mask.tolist() == [[255, 0, 255, 0]]


@pytest.mark.parametrize(
    ("op", "tensor", "params", "message"),
    [
        (ops.reshape, CUBE, {"shape": (-1, 7)}, "1x5x6 cannot take the shape -1x7"),
        (ops.reshape, CUBE, {"shape": (-1, -1)}, "only one -1"),
        (ops.slice, CUBE, {"axis": 3}, "has no axis 3"),
        (ops.squeeze, CUBE, {"axis": 1}, "axis 1 must be 1 long"),
        (ops.permute, CUBE, {"axes": (0, 1, 1)}, "each axis"),
        (ops.class_mask, SCORES[:, :1], {}, "use score_mask"),
        (ops.class_mask, CUBE * 10, {}, "from 0 to 255, got 0 to 290"),
        (ops.score_mask, SCORES, {"channel": 3}, "below 3"),
    ],
)
def test_unfit_input_is_refused(op, tensor, params, message):
    with pytest.raises(GraphError, match=message):
        run_op(op, tensor, **params)
