import numpy as np
import pytest
from numpy.testing import assert_allclose

from skerry import ops
from skerry.errors import GraphError

RED = np.full((2, 2, 3), (0, 0, 255), np.uint8)
# Pure red in limited-range BT.601.
Y, U, V = 82, 90, 240


@pytest.mark.parametrize(
    ("to", "pixel"),
    [
        ("rgba", (255, 0, 0, 255)),
        ("gray", 76),
        ("hsv", (0, 255, 255)),
        ("lab", (53.24 * 2.55, 80.09 + 128, 67.2 + 128)),
        ("yuv", (76, 128 - 0.492 * 76, 255)),
        ("yuv422", (128 - 0.492 * 76, 76)),
    ],
)
def test_red_has_its_published_value_in_each_space(run_op, to, pixel):
    assert_allclose(run_op(ops.convert_color, RED, to=to)[0, 0], pixel, atol=1)


def test_i420_stacks_its_planes_and_converts_to_any_space(run_op):
    planes = np.uint8([[Y, Y], [Y, Y], [U, V]])

    assert_allclose(run_op(ops.convert_color, RED, to="i420"), planes, atol=1)
    assert_allclose(run_op(ops.convert_color, planes, source="i420", to="yuv")[..., 0], 76, atol=1)


@pytest.mark.parametrize("pattern", ["bggr", "gbrg", "grbg", "rggb"])
def test_a_bayer_pattern_is_named_by_its_top_left_pixels(run_op, pattern):
    cell = np.uint8([{"r": 10, "g": 20, "b": 30}[color] for color in pattern]).reshape(2, 2)

    result = run_op(ops.convert_color, np.tile(cell, (3, 3)), source=f"bayer_{pattern}", to="rgb")

    assert (result == (10, 20, 30)).all()


def test_nv12_planes_become_an_interleaved_or_a_planar_image(run_op):
    planes = np.full((2, 2), Y, np.uint8), np.uint8([[[U, V]]])

    assert_allclose(run_op(ops.convert_nv12, *planes), RED, atol=1)
    planar = run_op(ops.convert_nv12, *planes, to="rgb", planar=True)
    assert_allclose(planar, [[255, 255]] * 2 + [[0, 0]] * 4, atol=1)


def test_weighted_gray_rounds_twice(run_op):
    assert run_op(ops.weighted_gray, np.uint8([[[1, 2, 4]]]), weights=(0.2, 0.1, 0.1)) == 0


def test_equalize_histogram_spreads_the_levels_evenly(run_op):
    assert run_op(ops.equalize_histogram, np.uint8([[5, 6, 7, 9]])).tolist() == [[0, 85, 170, 255]]


def test_subsampled_chroma_needs_even_sides(run_op):
    with pytest.raises(GraphError, match="even height"):
        run_op(ops.convert_color, RED[:1], to="i420")


def test_a_gray_image_taken_for_bgr_is_told_to_set_its_source(run_op):
    with pytest.raises(GraphError, match="Set source"):
        run_op(ops.convert_color, np.zeros((2, 4), np.uint8), to="rgb")
