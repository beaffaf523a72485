import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage

from skerry import ops
from skerry.errors import GraphError
from tests.support.graphs import noise

IMAGE = noise(9, 12)


def test_by_default_the_element_is_3x3_and_the_edge_has_no_effect(run_op):
    assert_array_equal(run_op(ops.erode, IMAGE), ndimage.minimum_filter(IMAGE, 3))
    assert_array_equal(run_op(ops.dilate, IMAGE, iterations=2), ndimage.maximum_filter(IMAGE, 5))


def test_a_shape_and_the_same_kernel_erode_into_a_constant_border(run_op):
    cross = [[0, 0, 1, 0, 0], [1, 1, 1, 1, 1], [0, 0, 1, 0, 0]]
    expected = ndimage.minimum_filter(IMAGE, footprint=cross, mode="constant", cval=7)

    assert_array_equal(run_op(ops.erode, IMAGE, cross, border_value=7), expected)
    assert_array_equal(
        run_op(ops.erode, IMAGE, shape="cross", size=(5, 3), border_value=7), expected
    )


@pytest.mark.parametrize(
    ("operation", "reference"),
    [
        ("open", ndimage.grey_opening),
        ("close", ndimage.grey_closing),
        ("gradient", ndimage.morphological_gradient),
        ("top_hat", ndimage.white_tophat),
        ("black_hat", ndimage.black_tophat),
    ],
)
def test_each_operation_agrees_with_scipy(run_op, operation, reference):
    assert_array_equal(run_op(ops.morphology, IMAGE, operation=operation), reference(IMAGE, 3))


def test_hit_miss_finds_where_a_run_starts(run_op):
    mask = np.uint8([[0, 255, 255, 0, 255, 0]])

    result = run_op(ops.morphology, mask, [[-1, 1, 0]], operation="hit_miss")

    assert result.tolist() == [[0, 255, 0, 0, 255, 0]]


def test_an_element_given_twice_or_absurdly_costly_is_refused(run_op):
    with pytest.raises(GraphError, match="not both"):
        run_op(ops.erode, IMAGE, [[1]], size=5)
    with pytest.raises(GraphError, match="area times iterations"):
        run_op(ops.erode, IMAGE, size=99, iterations=99)
