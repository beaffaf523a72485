"""The ops that find, read and order lines of text."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose

import skerry
from skerry import ops
from skerry.errors import GraphError
from tests.support.graphs import noise, run_op

PAGE = np.zeros((2000, 2000), np.uint8)


def quad(x, y, width, height=20):
    return [(x, y), (x + width, y), (x + width, y + height), (x, y + height)]


def arranged(lines, again=(), **params):
    """Each line is a polygon, a text and a score."""
    arrays = [
        (skerry.Array(f"{kind}{n}", of=kind), [line[column] for line in readings])
        for n, readings in enumerate((lines, again))
        for column, kind in enumerate(("polygon", "string", "float"))
    ]
    return run_op(ops.arrange_text, PAGE, *arrays, **params)


def order_of(layout, degrees=0):
    turn = cv2.getRotationMatrix2D((1000, 1000), degrees, 1)
    lines = [
        (cv2.transform(np.float64([quad(*place)]) + 600, turn)[0].tolist(), text, 1.0)
        for text, place in layout.items()
    ]
    return arranged([lines[n] for n in np.random.default_rng(0).permutation(len(lines))])[2]


def steps(*classes, count=5):
    return np.float32([[np.eye(count)[best] * 0.5 + 0.1 for best in classes]])


@pytest.mark.parametrize(
    ("size", "fitted"),
    [
        ((1280, 720), (1312, 736)),
        ((100, 30), (288, 96)),
        ((1, 1), (32, 32)),
        ((4096, 4096), (2048, 2048)),
        ((800, 4000), (800, 4000)),
    ],
)
def test_a_page_is_fitted_to_multiples_of_32(size, fitted):
    assert run_op(ops.fit_page, np.zeros(size[::-1], np.uint8)).shape == fitted[::-1]


def test_a_line_keeps_its_proportions_and_is_padded_in_grey():
    line = run_op(ops.fit_text_line, np.full((24, 50, 3), 9, np.uint8))

    assert line.shape == (48, 320, 3)
    assert (line[:, :100] == 9).all()
    assert (line[:, 100:] == 128).all()


def test_a_patch_grows_by_its_area_over_its_perimeter_and_lands_in_the_source():
    scores = np.zeros((1, 1, 100, 200), np.float32)
    scores[..., 20:31, 40:131] = 0.9  # 90 x 10 between its pixels' centres: it grows by 6.75.
    scores[..., 60:71, 40:131] = 0.4  # Too faint.
    scores[..., 80:82, 40:131] = 0.9  # Too thin.

    boxes, polygons, means = run_op(ops.decode_text_map, noise(200, 400), scores)

    assert_allclose(polygons, [quad(67.5, 27.5, 207, 47)], atol=0.01)
    assert_allclose(boxes, [(68, 28, 207, 47)], atol=1)
    assert means == pytest.approx([0.9])


def test_a_tall_patch_reads_downwards():
    scores = np.zeros((1, 1, 100, 200), np.float32)
    scores[..., 10:71, 50:61] = 1

    _, polygons, _ = run_op(ops.decode_text_map, noise(100, 200), scores, unclip=0)

    assert_allclose(polygons, [[(60.5, 10.5), (60.5, 70.5), (50.5, 70.5), (50.5, 10.5)]], atol=0.01)


@pytest.mark.parametrize(
    ("classes", "text"),
    [((1, 1, 0, 1, 2, 2), "aab"), ((4, 3, 4, 4, 1, 4), "字 a"), ((0, 0), ""), ((4,), "")],
)
def test_ctc_drops_blanks_and_repeats(classes, text):
    found = run_op(ops.decode_ctc, (skerry.Tensor("steps"), steps(*classes)), alphabet=list("ab字"))

    assert found == (text, pytest.approx(0.6 if text else 0))


def test_another_models_alphabet_is_refused():
    with pytest.raises(GraphError, match="each of the 2 characters, got 5 classes"):
        run_op(ops.decode_ctc, (skerry.Tensor("steps"), steps(1)), alphabet=["a", "b"])


@pytest.mark.parametrize("degrees", [0, 4, -20, 90, 180])
def test_columns_of_prose_are_read_one_after_another_however_the_page_lies(degrees):
    layout = {"title": (100, 0, 500)}
    layout |= {f"left {n}": (0, 50 + 25 * n, 340 - 200 * (n == 4)) for n in range(6)}
    layout |= {f"right {n}": (360, 58 + 25 * n, 340) for n in range(4)}
    layout |= {"foot": (0, 300, 700)}

    assert order_of(layout, degrees) == list(layout)


def test_three_columns_are_read_one_after_another():
    layout = {f"{x} {n}": (250 * x, 25 * n, 230) for x in range(3) for n in range(4)}

    assert order_of(layout) == list(layout)


def test_a_table_is_read_across():
    layout = {}
    for n in range(5):
        layout |= {f"item {n}": (0, 25 * n, 300), f"price {n}": (500, 25 * n - 3, 60)}

    assert order_of(layout, 3) == list(layout)


def test_lines_that_are_empty_or_unsure_go_and_the_rest_are_clipped():
    lines = [(quad(-5, 0, 50), "in", 0.6), (quad(0, 50, 50), "", 1), (quad(0, 90, 50), "no", 0.4)]

    assert arranged(lines) == ([(0, 0, 45, 20)], [tuple(quad(0, 0, 45))], ["in"], [0.6])


@pytest.mark.parametrize(("score", "text"), [(0.99, "turned"), (0.8, "first")])
def test_a_turned_reading_wins_only_if_it_convinces(score, text):
    corners = quad(10, 10, 200)

    [turned] = run_op(ops.turn_lines, [corners, quad(10, 50, 200)], [0.6, 0.99])

    assert list(turned) == corners[2:] + corners[:2]
    assert arranged([(corners, "first", 0.6)], [(turned, "turned", score)])[2] == [text]


def test_a_lone_narrow_character_is_read_standing():
    standing = quad(10, 10, 10, 20)
    lying = standing[1:] + standing[:1]

    [turned] = run_op(ops.turn_lines, [lying], [0.99])

    assert list(turned) == standing
    assert arranged([(lying, "-", 0.99)], [(turned, "1", 0.97)])[2] == ["1"]
