"""ultralytics_results.json is what Ultralytics 8.4.190 predicts with the same files and photo.

It ran with `retina_masks=True` and, for the dynamic export, with that export's `imgsz`.
"""

import json
from pathlib import Path

import cv2
import numpy as np
import openvino
import pytest
import yaml
from numpy.testing import assert_allclose
from pycocotools import mask as coco

import skerry
from skerry.errors import GraphError, ModelError
from skerry.worker.models.families import open_model, reading
from tests.support.families import compiled
from tests.support.in_process import LocalJobs
from tests.support.ultralytics import CASES, NAMES, export, photo

EXPECTED = json.loads(Path(__file__).with_name("ultralytics_results.json").read_text())


@pytest.fixture
def local_jobs(tmp_path):
    made = LocalJobs(tmp_path)
    yield made
    made.database.close()


def assert_agrees(found, expected):
    if "probabilities" in expected:
        assert_allclose(found["probabilities"], expected["probabilities"], atol=1e-5)
        return
    height, width = photo().shape[:2]
    corners = np.array(expected["corners"]).clip(0, (width, height) * 2)
    boxes = [(x, y, x + across, y + down) for x, y, across, down in found["boxes"]]
    assert set(found) == {*expected, "boxes"} - {"corners"}
    assert found["classes"] == expected["classes"]
    assert_allclose(found["scores"], expected["scores"], atol=1e-4)
    assert_allclose(boxes, corners, atol=0.65)
    for name, tolerance in {"keypoints": 0.02, "polygons": 0.15}.items():
        assert_allclose(found.get(name, []), expected.get(name, []), atol=tolerance)
    for mask, counts in zip(found.get("masks", []), expected.get("masks", []), strict=True):
        assert coco.iou([mask], [{"size": [height, width], "counts": counts}], [0]) > 0.97


@pytest.mark.parametrize("case", CASES)
def test_an_export_gives_what_the_library_predicts(tmp_path, case):
    run = compiled(export(tmp_path / "best.onnx", **CASES[case]))

    assert_agrees(run(photo()), EXPECTED[case])


@pytest.mark.parametrize("name", ["", "best.xml"])
def test_an_openvino_export_is_read_with_the_metadata_beside_it(tmp_path, name):
    folder = tmp_path / "best_openvino_model"
    model = openvino.Core().read_model(export(tmp_path / "a.onnx", "pose", metadata=False))
    openvino.save_model(model, folder / "best.xml", compress_to_fp16=False)
    said = {"task": "pose", "stride": 32, "imgsz": [64, 96], "names": NAMES, "kpt_shape": [2, 3]}
    (folder / "metadata.yaml").write_text(yaml.safe_dump(said))

    assert open_model(str(folder / name)).labels == ("cat", "traffic light", "no")
    assert_agrees(compiled(folder / name)(photo()), EXPECTED["pose"])


def test_an_export_with_nms_inside_is_end_to_end(tmp_path):
    path = export(tmp_path / "a.onnx", "obb", end_to_end=True, end2end=False, args={"nms": True})

    assert_agrees(compiled(path)(photo()), EXPECTED["obb_end_to_end"])


@pytest.mark.parametrize("case", ["detect", "segment", "detect_end_to_end", "segment_end_to_end"])
def test_an_export_that_lost_its_metadata_is_known_by_its_shapes(tmp_path, case):
    path = export(tmp_path / "best.onnx", metadata=False, **CASES[case])

    assert open_model(str(path)).labels == ()
    assert_agrees(compiled(path)(photo()), EXPECTED[case])


def test_key_points_are_not_taken_for_classes_without_metadata(tmp_path):
    run = compiled(export(tmp_path / "best.onnx", "pose", metadata=False))

    with pytest.raises(GraphError, match="other numbers after its classes"):
        run(photo())


@pytest.mark.parametrize("task", ["detect", "segment", "pose", "obb"])
def test_the_threshold_keeps_the_surest_or_none(tmp_path, task):
    path = export(tmp_path / "best.onnx", task)
    kept = {key: values[:3] for key, values in EXPECTED[task].items()}

    assert_agrees(compiled(path, threshold=kept["scores"][2] - 1e-4)(photo()), kept)
    assert not any(compiled(path, threshold=1)(photo()).values())


@pytest.mark.parametrize(
    ("said", "message"),
    [({"names": "{0: "}, "its metadata has names"), ({"channels": 10}, "takes 10 channels")],
)
def test_metadata_that_no_task_can_follow_is_refused(tmp_path, said, message):
    path = export(tmp_path / "best.onnx", "detect", **said)

    with pytest.raises(ModelError, match=message), reading(open_model(str(path)).repository):
        compiled(path)


@pytest.mark.parametrize("role", ["masks", "keypoints", "polygons"])
def test_a_job_that_keeps_one_class_keeps_its_shapes(local_jobs, tmp_path, role):
    task, key = {
        "masks": ("segment", "mask"),
        "keypoints": ("pose", "keypoints"),
        "polygons": ("obb", "polygon"),
    }[role]
    cv2.imwrite(str(tmp_path / "a.png"), photo())
    image, path = skerry.Image("image"), export(tmp_path / "best.onnx", task)
    found = skerry.tasks.detect(image, model=path, only=["no"])
    outputs = {name: getattr(found, name) for name in ("boxes", "labels", "scores", role)}

    job = local_jobs.finish(
        local_jobs.listed(skerry.Graph([image], outputs), inputs=tmp_path / "a.png")
    )

    [row] = local_jobs.rows(job)
    kept = [n for n, number in enumerate(EXPECTED[task]["classes"]) if number == 2]
    columns = {"boxes": "box", "scores": "score", role: key}
    found = {name: [one[key] for one in row["detections"]] for name, key in columns.items()}
    assert {one["label"] for one in row["detections"]} == {"no"}
    assert_agrees(
        found | {"classes": [2] * len(kept)},
        {name: [values[n] for n in kept] for name, values in EXPECTED[task].items()},
    )
