"""Masks, key points, polygons and parents stay in step with their boxes."""

import numpy as np
import pytest

import skerry
from skerry import ops
from skerry.errors import GraphError, JobError
from skerry.schema.detections import detections
from skerry.worker.graph.builder import load_graph
from skerry.worker.graph.ir.values import Floats, Image, Ints, Keypoints, Rects
from tests.worker.graph.test_roles import CROPPED, IMAGE, detect, roles

BOXES = [(0, 0, 10, 10), (1, 0, 10, 10), (30, 0, 5, 5)]
POINTS = [[(1, 2, 0.5)], [(3, 4, 0.5)], [(5, 6, 1)]]
MASKS = [{"size": [2, 3], "counts": counts} for counts in ("6", "15", "123")]


@skerry.op("extras.poses", roles=("boxes", "scores", "labels", "keypoints"))
def poses(image: Image) -> tuple[Rects, Floats, Ints, Keypoints]:
    return tuple(skerry.Array(of=of) for of in ("rect", "float", "int", "keypoints"))


@skerry.op("extras.parts", roles=("boxes", "parent"))
def parts(image: Image, boxes: Rects) -> tuple[Rects, Ints]:
    return skerry.Array(of="rect"), skerry.Array(of="int")


@pytest.mark.parametrize(
    ("select", "kept"),
    [(ops.nms, [1, 2]), (lambda *a: ops.filter_boxes(*a, only=[1]), [2])],
)
def test_selecting_boxes_selects_their_extras(select, kept):
    boxes = skerry.Array("boxes", of="rect")
    points = skerry.constant(POINTS, skerry.Array(of="keypoints"))
    masks = skerry.constant(MASKS, skerry.Array(of="mask"))
    *_, points, masks = select(boxes, [0.5, 0.9, 0.7], [0, 0, 1], points, masks)
    saved = skerry.Graph([boxes], {"points": points, "masks": masks}).to_json()

    found = skerry.compile(load_graph(saved.encode()))(BOXES)

    assert np.array_equal(found["points"], [POINTS[n] for n in kept])
    assert found["masks"] == [MASKS[n] for n in kept]


def test_extras_of_another_length_are_refused():
    boxes = skerry.Array("boxes", of="rect")
    graph = skerry.Graph([boxes], {"more": ops.nms(boxes, [0.5], [0], [1, 2])[3]})

    with pytest.raises(GraphError, match="equally long"):
        skerry.compile(graph)(BOXES[:1])


def test_key_points_have_a_role_only_in_step_with_the_boxes():
    found = poses(IMAGE)
    boxes, _, _, points = ops.nms(*found)

    assert roles({"all": found[3], "points": points, "boxes": boxes}) == [
        ("boxes", "boxes"),
        ("points", "keypoints"),
    ]


def test_key_points_of_a_crop_are_not_taken_for_the_sources():
    small, placement = ops.letterbox(CROPPED, size=(64, 64))
    found = ops.decode_ultralytics_pose(placement, ops.infer("pose", small), class_count=1)
    outputs = {"points": found[3], "plugins": poses(CROPPED)[3], "boxes": detect()[0]}

    assert roles(outputs) == [("boxes", "boxes")]
    assert ("plugins", "keypoints") in roles(outputs, plugins="keypoints")
    with pytest.raises(JobError, match="these keypoints were found on a resized or cropped"):
        roles(outputs, points="keypoints")
    with pytest.raises(JobError, match="masks must be an array of mask"):
        roles(outputs, points="masks")


def test_boxes_within_others_follow_them_as_a_set_of_their_own():
    cars = detect()[0]
    plates, car = parts(IMAGE, cars)

    assert roles({"plates": plates, "car": car, "cars": cars}) == [
        ("cars", "boxes"),
        ("plates", "boxes"),
        ("car", "parent"),
    ]


def test_each_detection_of_a_job_has_the_same_keys():
    outputs = {"cars": BOXES[:1], "plates": BOXES[1:], "car": [0, 0], "masks": [MASKS[0], 3]}
    kinds = {"cars": "boxes", "plates": "boxes", "car": "parent", "masks": "masks"}
    plain = {"label": None, "score": None}

    assert detections(outputs, kinds) == [
        {**plain, "box": [0, 0, 10, 10], "mask": None, "parent": None},
        {**plain, "box": [1, 0, 10, 10], "mask": MASKS[0], "parent": 0},
        {**plain, "box": [30, 0, 5, 5], "mask": None, "parent": 0},
    ]
