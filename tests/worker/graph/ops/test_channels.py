import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skerry import ops
from skerry.errors import GraphError
from tests.support.graphs import noise, run_op


@pytest.mark.parametrize("dtype", ["uint8", "int64"])
@pytest.mark.parametrize("channels", [2, 3, 4])
def test_merge_undoes_split(channels, dtype):
    image = noise(4, 5, channels).astype(dtype)

    planes = run_op(ops.split, image, channels=channels)

    assert_array_equal(planes, image.transpose(2, 0, 1))
    assert_array_equal(run_op(ops.merge, *planes), image, strict=True)


def test_split_must_be_told_the_number_of_channels():
    with pytest.raises(GraphError, match="must have 3 channels, got 4"):
        run_op(ops.split, noise(4, 5, 4))


@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_lut_takes_one_table_or_one_for_each_channel(dtype):
    image, ramp = noise(4, 5, 3), np.arange(256, dtype=dtype)

    assert_array_equal(run_op(ops.lut, image, -ramp), -image.astype(dtype), strict=True)
    assert_array_equal(run_op(ops.lut, image, np.outer(ramp, [1, 2, 3])), image * [1, 2, 3])
    with pytest.raises(GraphError, match="table must have 256 entries"):
        run_op(ops.lut, image, ramp[:255])


@pytest.mark.parametrize(
    ("value", "dtype", "expected"),
    [
        ([-3.0, 0.5, 1.5, 1e30, np.nan], "uint8", [0, 0, 2, 255, 0]),
        ([-np.inf, 1e30], "int64", [-(2**63), 2**63 - 1]),
        ([-1, 2**62 + 1], "uint64", [0, 2**62 + 1]),
        ([0, 256, -1], "bool", [False, True, True]),
        ([True, False], "float16", [1, 0]),
    ],
)
def test_convert_rounds_and_saturates(value, dtype, expected):
    result = run_op(ops.convert, np.array(value), dtype=dtype)

    assert_array_equal(result, np.array(expected, dtype), strict=True)


def test_convert_scales_and_keeps_the_sign():
    image = noise(4, 5, 3)

    result = run_op(ops.convert, image, dtype="int16", scale=-2, offset=7)

    assert_array_equal(result, image.astype(np.int16) * -2 + 7, strict=True)


@pytest.mark.parametrize(
    ("params", "expected"),
    [
        ({"low": 1, "high": 8}, [8, 1, 5]),
        ({"norm": "l1", "high": 14}, [6, -8, 0]),
        ({"norm": "l2", "high": 1}, [0.6, -0.8, 0]),
        ({"norm": "inf", "high": 1}, [0.75, -1, 0]),
    ],
)
def test_normalize_reaches_the_range_or_the_norm(params, expected):
    assert_allclose(run_op(ops.normalize, np.float32([3, -4, 0]), **params), expected, rtol=1e-6)


def test_normalize_gives_a_flat_image_the_low_end():
    assert (run_op(ops.normalize, np.full((2, 3), 9, np.uint8), low=5, high=200) == 5).all()
