import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from skerry import ops
from skerry.errors import GraphError
from tests.support.graphs import noise

FILTERS = ["nearest", "box", "bilinear", "hamming", "bicubic", "lanczos"]


def pillow(image, size, how="bilinear"):
    return np.array(Image.fromarray(image).resize(size, Image.Resampling[how.upper()]))


@pytest.mark.parametrize("how", FILTERS)
@pytest.mark.parametrize("shape", [(61, 97, 3), (9, 7)])
def test_resample_gives_pillows_pixels(run_op, how, shape):
    image = noise(*shape)

    result, placement = run_op(ops.resample, image, size=(20, 13), filter=how)

    assert_array_equal(result, pillow(image, (20, 13), how), strict=True)
    assert placement.tolist() == [[shape[1], shape[0]], [20, 13], [20, 13], [0, 0]]


@pytest.mark.parametrize(
    ("source", "edges", "wanted"),
    [
        ((64, 48), {"shortest": 80, "longest": 133}, (106, 80)),
        ((48, 64), {"shortest": 80}, (80, 106)),
        ((64, 20), {"shortest": 80, "longest": 133}, (133, 42)),
        ((64, 43), {"longest": 100}, (100, 67)),
        ((900, 1), {"shortest": 80, "longest": 133}, (133, 1)),
    ],
)
def test_resample_keeps_proportions(run_op, source, edges, wanted):
    result, _ = run_op(ops.resample, noise(*source[::-1], 3), **edges)

    assert result.shape[1::-1] == wanted


@pytest.mark.parametrize(("centering", "left"), [("floor", 7), ("round", 8)])
def test_resample_cuts_out_the_centre(run_op, centering, left):
    image = noise(40, 62, 3)

    result, placement = run_op(ops.resample, image, shortest=20, size=(16, 16), centering=centering)

    assert_array_equal(result, pillow(image, (31, 20))[2:18, left : left + 16])
    assert placement[3].tolist() == [-left, -2]


@pytest.mark.parametrize(("centering", "above"), [("floor", 2), ("round", 1)])
def test_resample_pads_an_image_that_is_smaller_than_its_centre(run_op, centering, above):
    image = noise(5, 8)

    result, _ = run_op(ops.resample, image, shortest=5, size=(8, 8), centering=centering)

    assert_array_equal(result, np.pad(image, ((above, 3 - above), (0, 0))))


def test_the_centre_of_a_long_strip_is_that_of_the_whole(run_op):
    image = noise(6, 300, 3)

    result, _ = run_op(ops.resample, image, shortest=12, size=(10, 10))

    assert_allclose(result, pillow(image, (600, 12))[1:11, 295:305], atol=1)


def test_a_line_of_pixels_is_not_scaled_whole(run_op):
    line = np.full((1, 30_000, 3), 9, np.uint8)  # That would be 500 thousand million pixels.

    result, _ = run_op(ops.resample, line, shortest=4096, size=(8, 8))

    assert_array_equal(result, np.full((8, 8, 3), 9))


@pytest.mark.parametrize(
    ("params", "message"),
    [({}, "give size, shortest or longest"), ({"shortest": 9, "longest": 8}, "must not exceed")],
)
def test_resample_refuses_sizes_that_make_no_sense(run_op, params, message):
    with pytest.raises(GraphError, match=message):
        run_op(ops.resample, noise(4, 4), **params)
