import numpy as np
import pytest
from numpy.testing import assert_array_equal

import skerry
from skerry import ops
from skerry.errors import GraphError
from tests.support.graphs import noise, run_op

ROW = np.array([[0, 9, 10, 11, 100]], np.uint8)


@pytest.mark.parametrize("dtype", ["uint8", "int64", "float16", "float32"])
@pytest.mark.parametrize("number", [10, 9.5, -1, 1e12])
@pytest.mark.parametrize(
    "name", ["greater", "greater_equal", "less", "less_equal", "equal", "not_equal"]
)
def test_a_comparison_with_a_number_is_exact(name, number, dtype):
    expected = getattr(np, name)(ROW.astype(float), number) * np.uint8(255)

    assert_array_equal(run_op(getattr(ops, name), ROW.astype(dtype), number), expected, strict=True)


def test_a_comparison_takes_a_component_for_each_channel_unless_told_not_to():
    image = np.full((2, 3, 3), 5, np.uint8)

    assert run_op(ops.greater, image, (1, 9, 1))[0, 0].tolist() == [255, 0, 255]
    assert run_op(ops.greater, image, (1, 9, 1), per_channel=False).all()


def test_a_float32_equals_the_number_that_it_was_made_from():
    assert run_op(ops.equal, np.full(3, 0.1, np.float32), 0.1).all()


def test_two_scalars_cannot_be_compared():
    with pytest.raises(GraphError, match="a or b must be an image or a tensor"):
        run_op(ops.less, (skerry.Scalar("a"), 1), 2)


def test_bitwise_ops_work_on_the_bits_of_any_type():
    assert run_op(ops.bitwise_and, ROW, 3).tolist() == [[0, 1, 2, 3, 0]]
    assert run_op(ops.bitwise_xor, np.array([2**62 + 1]), 1).tolist() == [2**62]
    assert run_op(ops.bitwise_or, np.float32([1.5]), -0.0).tolist() == [-1.5]
    assert run_op(ops.bitwise_not, np.array([True, False])).tolist() == [False, True]


@pytest.mark.parametrize("dtype", ["uint8", "float32", "int64"])
@pytest.mark.parametrize("mask_shape", [(4, 5), (4, 5, 3)])
def test_a_mask_chooses_pixels_or_single_elements(dtype, mask_shape):
    inside, outside = noise(2, 4, 5, 3).astype(dtype)
    mask = noise(*mask_shape) % 3
    chosen = np.atleast_3d(mask) != 0

    assert_array_equal(run_op(ops.select, inside, outside, mask), np.where(chosen, inside, outside))
    assert_array_equal(run_op(ops.apply_mask, inside, mask), inside * chosen, strict=True)


@pytest.mark.parametrize("dtype", ["uint8", "int32", "float32"])
@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("binary", [0, 0, 0, 7, 7]),
        ("binary_inverse", [7, 7, 7, 0, 0]),
        ("truncate", [0, 9, 10, 10, 10]),
        ("to_zero", [0, 0, 0, 11, 100]),
        ("to_zero_inverse", [0, 9, 10, 0, 0]),
    ],
)
def test_threshold_treats_what_is_above_the_level_by_its_mode(mode, expected, dtype):
    result = run_op(ops.threshold, ROW.astype(dtype), 10, 7, mode=mode)

    assert_array_equal(result, np.array([expected], dtype), strict=True)


def test_otsu_finds_a_level_between_two_clusters():
    mask, level = run_op(ops.auto_threshold, np.uint8([[10, 12, 11, 200, 202]]))

    assert mask.tolist() == [[0, 0, 0, 255, 255]]
    assert 12 <= level[0] < 200


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_in_range_needs_every_channel_within_its_bounds(dtype):
    image = np.array([[[1, 5], [2, 6], [0, 5], [1, 7], [3, 6]]], dtype)

    assert run_op(ops.in_range, image, (1, 5), (2, 6)).tolist() == [[255, 255, 0, 0, 0]]
