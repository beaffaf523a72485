"""Subtracting a mean with Python's `-` keeps the pixels that lie below it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import skerry

PIXELS = np.uint8([[[0, 10, 100], [127, 128, 255]]])


def run(formula, pixels):
    image = skerry.Image("image")
    return skerry.compile(skerry.Graph([image], {"result": formula(image)}))(pixels)["result"]


@pytest.mark.parametrize("mean", [127.5, 128.0, (103.5, 116, 123.75), [104.0, 117.0, 123.0]])
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
def test_subtracting_a_float_gives_what_numpy_does(mean, dtype):
    pixels = PIXELS.astype(dtype)
    assert_allclose(run(lambda image: (image - mean) / 128, pixels), (pixels - mean) / 128)


def test_subtracting_an_integer_saturates():
    expected = np.uint8([[[0, 0, 0], [27, 28, 155]]])
    assert_array_equal(run(lambda image: image - 100, PIXELS), expected, strict=True)
