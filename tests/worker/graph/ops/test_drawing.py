import numpy as np
import pytest
from numpy.testing import assert_array_equal

import skerry
from skerry import ops
from skerry.errors import GraphError
from tests.support.graphs import noise, run_op

BLACK = np.zeros((60, 90, 3), np.uint8)
SQUARE = {(x, y) for x in (1, 2, 3) for y in (2, 3, 4)}
CORNERS = [(1, 2), (3, 2), (3, 4), (1, 4)]


def painted(image):
    return {(x, y) for y, x in np.argwhere(image.any(axis=2)).tolist()}


@pytest.mark.parametrize("as_input", [False, True])
@pytest.mark.parametrize(
    ("drawing", "expected"),
    [
        ({"kind": "rect", "rect": (1, 2, 3, 3)}, SQUARE - {(2, 3)}),
        ({"kind": "rect", "rect": (1, 2, 3, 3), "filled": True}, SQUARE),
        ({"kind": "polygon", "points": CORNERS}, SQUARE - {(2, 3)}),
        ({"kind": "polygon", "points": CORNERS, "filled": True}, SQUARE),
        ({"kind": "polygon", "points": []}, set()),
        ({"kind": "line", "start": (-9, 1), "end": (1, 1)}, {(0, 1), (1, 1)}),
        ({"kind": "line", "start": (4, 4), "end": (8, 4), "shift": 2}, {(1, 1), (2, 1)}),
        ({"kind": "circle", "center": (2, 3), "radius": 1}, {(1, 3), (3, 3), (2, 2), (2, 4)}),
        ({"kind": "image", "origin": (89, -2), "pixels": noise(3, 2, 3)}, {(89, 0)}),
    ],
)
def test_a_drawing_covers_its_pixels(drawing, expected, as_input):
    drawings = (skerry.Array("shapes", of="drawing"), [drawing]) if as_input else [drawing]

    assert painted(run_op(ops.draw, BLACK, drawings)) == expected
    assert not BLACK.any()


def test_a_mosaic_averages_each_cell_even_a_partial_one():
    image = np.uint8([[0, 10, 20, 7], [10, 20, 40, 7]])[..., None].repeat(3, 2)

    result = run_op(ops.draw, image, [{"kind": "mosaic", "rect": (0, 0, 3, 9), "cell": 2}])

    assert result[..., 0].tolist() == [[10, 10, 30, 7]] * 2


def test_an_image_is_blended_by_its_alpha():
    logo = {"kind": "image", "origin": (0, 0), "pixels": [[(200, 0, 40)] * 2], "alpha": [[0.25, 1]]}

    result = run_op(ops.draw, BLACK + 100, [logo])

    assert result[0, :3].tolist() == [[125, 75, 85], [200, 0, 40], [100, 100, 100]]


@pytest.mark.parametrize("text", ["cat", "Кот", "猫 🐈", "a\0b\nc"])
def test_text_in_any_script_is_drawn(text):
    assert run_op(ops.draw, BLACK, [{"kind": "text", "text": text, "origin": (5, 30)}]).any()
    assert run_op(ops.draw_labels, BLACK, (skerry.Array("s", of="string"), [text + "\ud800"])).any()


@pytest.mark.parametrize(
    ("drawing", "message"),
    [
        ("rect", "must be a drawing such as"),
        ({"kind": "rct"}, "unknown kind.*rect"),
        ({"kind": "circle", "center": (1, 1)}, "radius"),
        ({"kind": "rect", "rect": (0, 0, 1, 1), "colour": (1, 2, 3)}, "colour"),
        ({"kind": "image", "origin": (0, 0), "pixels": noise(2, 2, 3), "alpha": [[1]]}, "alpha"),
    ],
)
def test_a_faulty_drawing_is_refused_while_building(drawing, message):
    with pytest.raises(GraphError, match=message):
        ops.draw(skerry.Image("image"), [drawing])


def test_boxes_without_labels_are_outlines():
    boxes = [(1, 2, 3, 3), (0, 0, 0, 0), (2**40, 0, 5, 5)]

    assert painted(run_op(ops.draw_boxes, BLACK, boxes, thickness=1)) == SQUARE - {(2, 3)}
    assert_array_equal(run_op(ops.draw_boxes, BLACK, [], [], []), BLACK)


@pytest.mark.parametrize("labels", [[3, 4, 3], ["cat", "dog", "cat"]])
def test_boxes_of_one_class_share_a_colour_and_have_a_caption_above(labels):
    boxes = [(x, 40, 10, 10) for x in (5, 35, 65)]

    result = run_op(ops.draw_boxes, BLACK, boxes, labels, [0.5, 0.25, 1.0])

    first, second, third = (result[49, x].tolist() for x in (5, 35, 65))
    assert first == third != second
    assert result[:35].any()


def test_boxes_need_one_label_each():
    with pytest.raises(GraphError, match="labels must be one for each of 1 boxes"):
        run_op(ops.draw_boxes, BLACK, [(0, 0, 4, 4)], [1, 2])


def test_a_mask_is_stretched_and_blended():
    result = run_op(ops.draw_mask, BLACK + 100, np.int32([[0, 256]]), color=(0, 0, 200))

    assert (result[:, :45] == 100).all()
    assert (result[:, 45:] == (50, 50, 150)).all()


def test_a_class_has_the_same_colour_in_masks_and_boxes():
    tinted = run_op(ops.draw_mask, BLACK, np.uint8([[7]]), opacity=1)
    boxed = run_op(ops.draw_boxes, BLACK, [(5, 40, 10, 10)], [7])

    assert tinted[0, 0].tolist() == boxed[49, 5].tolist() != [0, 0, 0]
