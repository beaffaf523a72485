import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skerry import ops
from skerry.errors import GraphError
from tests.support.graphs import noise

IMAGE = noise(4, 6, 3)
Y, X = np.mgrid[:4, :6].astype(np.float32)
XY = np.dstack([X + 1, Y])
SHIFT = np.array([[1, 0, 1], [0, 1, 0], [0, 0, 1]])


@pytest.mark.parametrize(
    "maps",
    [(X + 1, Y), (XY,), (XY.astype(np.int16),), (XY.astype(np.int16), np.zeros((4, 6), np.uint16))],
)
def test_remap_reads_every_form_of_map(run_op, maps):
    assert_array_equal(run_op(ops.remap, IMAGE, *maps, border="wrap"), np.roll(IMAGE, -1, axis=1))


def test_remap_interpolates_between_pixels(run_op):
    assert_allclose(run_op(ops.remap, X * 8, X / 4, Y), X * 2, atol=1e-4)


@pytest.mark.parametrize(("op", "rows"), [(ops.warp_affine, 2), (ops.warp_perspective, 3)])
def test_a_warp_moves_pixels_by_its_matrix_or_back(run_op, op, rows):
    moved = run_op(op, IMAGE, SHIFT[:rows], size=(7, 4), border_value=9)

    assert_array_equal(moved, np.pad(IMAGE, ((0, 0), (1, 0), (0, 0)), constant_values=9))
    assert_array_equal(run_op(op, moved, SHIFT[:rows], size=(6, 4), inverse=True), IMAGE)


def test_a_wrong_matrix_or_half_a_map_is_refused(run_op):
    with pytest.raises(GraphError, match="matrix must be 2x3"):
        run_op(ops.warp_affine, IMAGE, SHIFT)
    with pytest.raises(GraphError, match="map2 is missing"):
        run_op(ops.remap, IMAGE, X)


@pytest.mark.parametrize("interpolation", ["nearest", "linear", "cubic", "lanczos"])
def test_remap_takes_one_array_as_both_maps(run_op, interpolation):
    image, steps = noise(4, 6, 3), noise(5, 40) % 4
    positions = steps.astype(np.float32)

    result = run_op(ops.remap, image, positions, positions, interpolation=interpolation)

    assert_array_equal(result, image[steps, steps])
