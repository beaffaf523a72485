import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skerry import ops
from skerry.errors import GraphError
from tests.support.graphs import noise

IMAGE = noise(4, 6, 3)
PLANES = IMAGE.transpose(2, 0, 1).reshape(12, 6)
NEAREST = {"interpolation": "nearest"}


@pytest.mark.parametrize(
    ("op", "inputs", "params", "expected"),
    [
        (ops.crop, [IMAGE], {"rect": (1, 2, 3, 2)}, IMAGE[2:4, 1:4]),
        (ops.flip, [IMAGE], {}, IMAGE[:, ::-1]),
        (ops.flip, [IMAGE], {"direction": "vertical"}, IMAGE[::-1]),
        (ops.flip, [IMAGE], {"direction": "both"}, IMAGE[::-1, ::-1]),
        (ops.transpose, [IMAGE], {}, IMAGE.swapaxes(0, 1)),
        (ops.concat, [IMAGE[:, :2], IMAGE[:, 2:]], {}, IMAGE),
        (ops.concat, [IMAGE[:1], IMAGE[1:]], {"direction": "vertical"}, IMAGE),
        (ops.to_planar, [IMAGE], {}, PLANES),
        (ops.to_interleaved, [PLANES], {}, IMAGE),
        (ops.resize, [IMAGE], {"factor": (2, 1), **NEAREST}, IMAGE.repeat(2, axis=1)),
        (ops.resize_planar, [PLANES], {"size": (6, 8), **NEAREST}, PLANES.repeat(2, axis=0)),
    ],
)
def test_pixels_move_as_in_numpy(run_op, op, inputs, params, expected):
    assert_array_equal(run_op(op, *inputs, **params), expected, strict=True)


def test_resize_samples_by_the_factor_and_not_by_the_rounded_size(run_op):
    ramp = np.arange(8, dtype=np.float32)[None]

    assert_allclose(run_op(ops.resize, ramp, factor=(0.4, 1)), [[0.75, 3.25, 5.75]], atol=1e-5)


@pytest.mark.parametrize(
    ("op", "inputs", "params", "message"),
    [
        (ops.resize, [IMAGE], {"size": (2, 2), "factor": 2}, "either size or factor"),
        (ops.resize, [IMAGE], {"factor": 0.01}, "would be 0 x 0"),
        (ops.resize, [IMAGE], {"factor": 9999}, "would be 59994 x 39996"),
        (ops.resize_planar, [PLANES[1:]], {"size": (2, 2)}, "divides by 3"),
        (ops.crop, [IMAGE], {"rect": (4, 0, 3, 1)}, "must lie inside"),
        (ops.concat, [IMAGE, IMAGE[1:]], {}, "equally high"),
    ],
)
def test_sizes_that_do_not_fit_are_refused(run_op, op, inputs, params, message):
    with pytest.raises(GraphError, match=message):
        run_op(op, *inputs, **params)
