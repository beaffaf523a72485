import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import skerry
from skerry import ops
from skerry.errors import GraphError
from tests.support.graphs import noise, run_op

TWO_GROUPS = [(0, 0), (0, 2), (10, 0), (10, 2)]


def block():
    image = np.zeros((20, 30), np.uint8)
    image[5:12, 8:20] = 255
    return image


@pytest.mark.parametrize("method", ["shi_tomasi", "harris"])
def test_good_features_are_the_corners_of_a_block(method):
    corners = run_op(ops.good_features, block(), quality=0.5, min_distance=3, method=method)

    assert sorted(corners) == [(8, 5), (8, 11), (19, 5), (19, 11)]


def test_good_features_stay_inside_the_mask():
    mask = np.zeros((20, 30), np.uint8)
    assert run_op(ops.good_features, block(), mask) == []

    mask[:8, :15] = 1
    assert run_op(ops.good_features, block(), mask, max_corners=1) == [(8, 5)]


@pytest.mark.parametrize(
    ("points", "expected"),
    [
        (block(), (8, 5, 12, 7)),
        (np.zeros((3, 4), np.uint8), (0, 0, 0, 0)),
        ([(1, 2), (4, -3)], (1, -3, 4, 6)),
        ([(-0.5, 2.5), (4.9, 3.0)], (-1, 2, 6, 2)),
        (np.int32([[[1, 2]], [[4, -3]]]), (1, -3, 4, 6)),
        ([], (0, 0, 0, 0)),
    ],
)
def test_bounding_rect_encloses_a_mask_or_points(points, expected):
    assert run_op(ops.bounding_rect, points) == expected


def test_contours_are_moved_by_the_offset():
    contours, _ = run_op(ops.find_contours, block(), (100, -5))

    assert contours == [[(108, 0), (108, 6), (119, 6), (119, 0)]]


def test_a_hole_is_the_child_of_its_outline():
    image = block()
    image[7:9, 10:14] = 0

    _, hierarchy = run_op(ops.find_contours, image, mode="tree")

    assert hierarchy.tolist() == [[-1, -1, 1, -1], [-1, -1, -1, 0]]


def test_a_blank_image_has_no_contours():
    contours, hierarchy = run_op(ops.find_contours, np.zeros((4, 5), np.uint8))

    assert (contours, hierarchy.shape) == ([], (0, 4))


def test_point_ops_apply_to_each_contour():
    image = block()
    image[15, 2] = 1

    rects = run_op(lambda x: ops.bounding_rect(ops.find_contours(x)[0]), image)

    assert sorted(rects) == [(2, 15, 1, 1), (8, 5, 12, 7)]


@pytest.mark.parametrize("form", [list, np.float64])
@pytest.mark.parametrize(
    ("points", "expected"),
    [
        ([(0, 1), (3, 5), (6, 9)], [0.6, 0.8, 3, 5]),
        ([(0, 0, 1), (1, 2, 3), (2, 4, 5)], [1 / 3, 2 / 3, 2 / 3, 1, 2, 3]),
        ([(1, 1)], []),
    ],
)
def test_fit_line_gives_the_direction_and_the_mean(form, points, expected):
    assert_allclose(np.abs(run_op(ops.fit_line, form(points))), expected, atol=1e-5)


def test_kmeans_improves_on_the_given_labels_and_leaves_them_alone():
    given = np.int32([1, 1, 1, 0])

    compactness, labels, centers = run_op(ops.kmeans, TWO_GROUPS, given, k=2)

    assert (compactness, labels, centers.tolist()) == (4, [1, 1, 0, 0], [[10, 1], [0, 1]])
    assert given.tolist() == [1, 1, 1, 0]


def test_kmeans_depends_on_the_seed_alone():
    first, other, again = (run_op(ops.kmeans, noise(60, 5), k=6, seed=s)[2] for s in (1, 2, 1))

    assert_array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize(
    ("op", "arguments", "params", "message"),
    [
        (ops.kmeans, [(skerry.Array("p", of="point"), [])], {"k": 2}, "at least k=2"),
        (ops.kmeans, [TWO_GROUPS, [0, 1]], {"k": 2}, "one for each of 4 points"),
        (ops.kmeans, [TWO_GROUPS, [0, 1, 2, 0]], {"k": 2}, "from 0 to 1"),
        (ops.fit_line, [[(0, 0), (np.nan, 1)]], {}, "must be finite"),
        (ops.fit_line, [np.ones((3, 4))], {}, "2-D or 3-D"),
        (ops.good_features, [block(), noise(2, 2)], {}, "mask must have the size"),
    ],
)
def test_unfit_input_is_refused(op, arguments, params, message):
    with pytest.raises(GraphError, match=message):
        run_op(op, *arguments, **params)
