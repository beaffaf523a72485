import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skerry import ops
from tests.support.graphs import noise, run_op


def test_sum_and_mean_are_per_channel():
    image = noise(4, 5, 3)

    assert run_op(ops.sum, image) == (*image.sum(axis=(0, 1)), 0)
    assert_allclose(run_op(ops.mean, image), (*image.mean(axis=(0, 1)), 0))


@pytest.mark.parametrize("dtype", ["int8", "int64", "float16"])
@pytest.mark.parametrize(("kind", "expected"), [("l1", 7), ("l2", 5), ("inf", 4)])
def test_a_norm_fills_the_first_component(kind, expected, dtype):
    value = np.array([[3, 0, 0], [0, -4, 0]], dtype)

    assert run_op(ops.norm, value, kind=kind) == (expected, 0, 0, 0)


def test_count_nonzero_counts_over_all_channels():
    assert run_op(ops.count_nonzero, np.uint8([[[1, 0, 2], [0, 0, 3]]])) == 3


@pytest.mark.parametrize(("dtype", "sums_dtype"), [("uint8", "int32"), ("int16", "float64")])
def test_integral_sums_what_is_above_and_to_the_left(dtype, sums_dtype):
    sums, squares = run_op(ops.integral, np.array([[1, 2], [3, 4]], dtype), dtype=None)

    assert_array_equal(sums, np.array([[0, 0, 0], [0, 1, 3], [0, 4, 10]], sums_dtype), strict=True)
    assert squares.tolist() == [[0, 0, 0], [0, 1, 5], [0, 10, 30]]
