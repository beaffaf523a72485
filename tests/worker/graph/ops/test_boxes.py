"""Choosing, reshaping and cutting out boxes."""

import cv2
import numpy as np
import pytest

import skerry
from skerry import ops
from tests.support.graphs import reloaded

BOXES = [(0, 0, 10, 20), (5, 5, 30, 8), (1, 1, 4, 4)]
SCORES, CLASSES = [0.5, float(np.float32(0.7)), 0.9], [0, 1, 2]


def fed(boxes):
    return skerry.Array("boxes", of="rect"), boxes


@pytest.mark.parametrize("per_class", [False, True])
@pytest.mark.parametrize("overlap", [0.0, 0.3, 0.5])
def test_nms_agrees_with_opencv(run_op, per_class, overlap):
    random = np.random.default_rng(0)
    boxes = [tuple(box) for box in random.integers(1, 20, (300, 4)).tolist()]
    scores, classes = random.uniform(0.1, 1, 300).tolist(), random.integers(0, 3, 300).tolist()
    groups = classes if per_class else [0] * 300
    kept = cv2.dnn.NMSBoxesBatched(boxes, scores, groups, 0, overlap)

    found = run_op(ops.nms, fed(boxes), scores, classes, overlap=overlap, per_class=per_class)

    assert found == tuple([array[i] for i in kept] for array in (boxes, scores, classes))


def test_nms_stops_at_its_limit_and_keeps_no_empty_box_or_nan(run_op):
    boxes = fed([*BOXES, (3, 3, 0, 5), (50, 50, 5, 5)])
    scores = (skerry.Array("scores", of="float"), [*SCORES, 1, np.nan])

    assert run_op(ops.nms, boxes, scores, [0, 1, 2, 3, 4])[2] == [2, 1, 0]
    assert run_op(ops.nms, boxes, scores, [0, 1, 2, 3, 4], limit=2)[2] == [2, 1]


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({}, [0, 1, 2]),
        ({"threshold": 0.7}, [1, 2]),
        ({"only": [0, 2]}, [0, 2]),
        ({"min_size": 8}, [0, 1]),
        ({"max_size": (30, 8)}, [1, 2]),
        ({"threshold": 0.6, "only": [0, 1], "min_size": 9}, []),
    ],
)
def test_filter_boxes_keeps_the_three_arrays_in_step(run_op, options, kept):
    found = run_op(ops.filter_boxes, fed(BOXES), SCORES, CLASSES, **options)

    assert found == ([BOXES[i] for i in kept], [SCORES[i] for i in kept], kept)


@pytest.mark.parametrize("op", [ops.nms, ops.filter_boxes])
def test_no_boxes_give_no_boxes_and_unequal_arrays_are_refused(run_op, op):
    assert run_op(op, fed([]), [], []) == ([], [], [])
    with pytest.raises(skerry.GraphError, match=r"equally long, got \[3, 2, 3\]"):
        run_op(op, fed(BOXES), (skerry.Array("scores", of="float"), SCORES[:2]), CLASSES)


@pytest.mark.parametrize(
    ("options", "grown"),
    [
        ({"by": 0.2}, (-1, 8, 12, 24)),
        ({"by": -0.6}, (3, 16, 4, 8)),
        ({"by": 0.25, "square": True}, (-7, 8, 25, 25)),
    ],
)
def test_boxes_grow_about_their_centres_unless_empty(run_op, options, grown):
    boxes = fed([(0, 10, 10, 20), (4, 4, 0, 9)])

    assert run_op(ops.grow_boxes, boxes, **options) == [grown, (4, 4, 0, 9)]


def test_clip_boxes_keeps_the_place_of_a_box_outside(run_op):
    boxes = fed([(-2, 3, 50, 50), (30, 0, 5, 5), (5, 5, -2, -2)])

    assert run_op(ops.clip_boxes, boxes, (20, 10)) == [(0, 3, 20, 7), (0,) * 4, (0,) * 4]


def test_crops_are_clipped_and_an_empty_one_is_a_black_pixel(run_op):
    image = np.arange(1, 13, dtype=np.uint8).reshape(3, 4)

    crops = run_op(ops.crops, image, [(-1, 1, 3, 9), (-9, -9, 3, 3), (3, 0, 1, 1)])

    assert [crop.tolist() for crop in crops] == [[[5, 6], [9, 10]], [[0]], [[4]]]


def test_image_ops_run_on_each_crop_of_a_frame():
    frame = skerry.VideoFrame("frame")
    crops = ops.crops(frame, [(0, 0, 0, 0), (1, 1, 2, 3)])
    graph = skerry.Graph([frame], {"means": ops.mean(ops.resize(crops, size=(4, 4)))})

    outputs = skerry.compile(reloaded(graph))(skerry.Frame("GRAY", [np.full((6, 8), 9, np.uint8)]))

    assert outputs["means"] == [(0, 0, 0, 0), (9, 9, 9, 0)]
