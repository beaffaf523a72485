"""Masks, key points and polygons in rows, tables, COCO and YOLO."""

import io
import json
import zipfile

import cv2
import numpy as np
import pandas
import pyarrow.parquet
import pytest
import yaml
from numpy.testing import assert_allclose, assert_array_equal
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from skerry.storage.results.result_rows import NewResult

RING = np.zeros((100, 200), np.uint8)
RING[10:60, 20:90], RING[20:40, 40:60], RING[15:30, 100:120] = 1, 0, 1  # A hole, and an island.
MASK = {"size": [100, 200], "counts": coco_masks.encode(np.asfortranarray(RING))["counts"].decode()}
POINTS = [[20.0 + n, 10.0 + 2 * n, 0.9 if n else 0.2] for n in range(17)]
DIAMOND = [[70.0, -10.0], [120.0, 35.0], [70.0, 60.0], [20.0, 35.0]]
SHAPES = {"masks": MASK, "keypoints": POINTS, "polygons": DIAMOND}
KEYS = {"masks": "mask", "keypoints": "keypoints", "polygons": "polygon"}


@pytest.fixture
def job_with(job_of):
    def make(role, others=0):
        outputs = {"boxes": [[20, 10, 100, 50]] * (1 + others), "labels": ["person"] * (1 + others)}
        outputs[role] = [None] * others + [SHAPES[role]]
        row = NewResult("/a.jpg", 0, width=200, height=100, outputs=outputs)
        return job_of([row, NewResult("/b.jpg", -1, error="broken")], {n: n for n in outputs})

    return make


def yolo(data):
    archive = zipfile.ZipFile(io.BytesIO(data))
    [name] = pandas.read_csv(archive.open("sources.csv")).labels
    return np.loadtxt(archive.open(name), ndmin=2), yaml.safe_load(archive.read("data.yaml"))


@pytest.mark.parametrize("role", SHAPES)
def test_rows_and_tables_have_the_shape_in_each_detection(job_with, export, role):
    job = job_with(role)
    found = [{"label": "person", "score": None, "box": [20, 10, 100, 50], KEYS[role]: SHAPES[role]}]

    table = pyarrow.parquet.read_table(io.BytesIO(export(job, "parquet")))
    sheet = pandas.read_csv(io.BytesIO(export(job, "csv")))

    assert json.loads(export(job, "jsonl").splitlines()[0])["detections"] == found
    assert table["detections"][0].as_py() == json.loads(sheet.detections[0]) == found


@pytest.mark.parametrize(
    ("role", "kind", "area"),
    [("masks", "segm", 3400), ("polygons", "segm", 3500), ("keypoints", "keypoints", 5000)],
)
def test_pycocotools_scores_the_shapes(job_with, export, tmp_path, role, kind, area):
    (tmp_path / "all.json").write_bytes(data := export(job_with(role), "coco"))
    truth, [annotation] = COCO(tmp_path / "all.json"), json.loads(data)["annotations"]
    assert annotation["area"] == area

    evaluation = COCOeval(truth, truth.loadRes([annotation]), kind)
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()

    assert evaluation.stats[0] == pytest.approx(1)
    if role == "masks":
        assert_array_equal(truth.annToMask(annotation), RING)
    if role == "keypoints":
        assert annotation["keypoints"][:6] == [20, 10, 0, 21, 12, 2]
        assert annotation["num_keypoints"] == 16
        assert truth.dataset["categories"][0]["keypoints"][:3] == ["nose", "left_eye", "right_eye"]


def test_a_yolo_outline_fills_to_the_mask_with_its_hole_and_island(job_with, export):
    [line], _ = yolo(export(job_with("masks"), "yolo"))

    ring = (line[1:].reshape(-1, 2) * (200, 100)).astype(np.int32)
    filled = cv2.fillPoly(np.zeros_like(RING), [ring], 1)

    assert (filled >= RING).all()
    assert (filled > RING).sum() < 20  # The cut to the island.


def test_yolo_poses_all_have_as_many_points(job_with, export):
    (without, line), data = yolo(export(job_with("keypoints", others=1), "yolo"))

    assert_allclose(line[:11], [0, 0.35, 0.35, 0.5, 0.5, 0, 0, 0, 0.105, 0.12, 2])
    assert not without[5:].any()
    assert (data["kpt_shape"], data["flip_idx"][:5]) == ([17, 3], [0, 2, 1, 4, 3])


def test_yolo_rotated_boxes_are_four_corners_inside_the_image(job_with, export):
    (upright, line), _ = yolo(export(job_with("polygons", others=1), "yolo"))

    assert_allclose(line, [0, 0.35, 0, 0.6, 0.35, 0.35, 0.6, 0.1, 0.35])
    assert_allclose(upright, [0, 0.1, 0.1, 0.6, 0.1, 0.6, 0.6, 0.1, 0.6])
