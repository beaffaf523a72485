"""The CSV of a task has a row for each detection."""

import csv
import io

import pytest

from tests.support.models import channel_means
from tests.support.tasks import BOXES


@pytest.fixture
def table(callers):
    def run(job, **query):
        job_id = callers.guest.post("/v1/jobs", json={"inputs": "photos", **job}).json()["id"]
        callers.finish(job_id)
        answer = callers.guest.get(f"/v1/jobs/{job_id}/export", params={"format": "csv", **query})
        rows = csv.DictReader(io.StringIO(answer.raise_for_status().content.decode("utf-8-sig")))
        return [row | {"source": row["source"].rpartition("/")[2]} for row in rows]

    return run


DETECT = {"task": "detect", "model": "best.onnx"}


def test_each_detection_has_a_row_and_no_image_is_lost(folder, table):
    (folder / "photos/broken.jpg").write_text("no image")

    rows = table(DETECT)

    assert [(row["source"], row["label"], row["status"]) for row in rows] == [
        ("black.png", "", "ok"),
        ("broken.jpg", "", "failed"),
        ("red.png", "red", "ok"),
        ("yellow.png", "red", "ok"),
        ("yellow.png", "green", "ok"),
    ]
    assert [int(rows[-1][key]) for key in ("x", "y", "width", "height")] == BOXES["green"]
    assert (float(rows[-1]["score"]), rows[-1]["image_width"]) == (pytest.approx(0.6, 1e-4), "64")
    assert not {"detections", "boxes", "labels", "scores"} & set(rows[0])


def test_a_filter_chooses_among_the_detections_of_an_image(table):
    assert [row["label"] for row in table(DETECT, label="green")] == ["green"]


def test_a_manifests_column_gives_way(folder, table):
    (folder / "list.csv").write_text("path,Label,camera\nphotos/red.png,ruby,north\n")

    [row] = table(DETECT | {"inputs": "list.csv"})

    assert (row["label"], row["columns.Label"], row["camera"]) == ("red", "ruby", "north")


def test_a_classifier_has_its_best_label_and_keeps_the_others(folder, table):
    channel_means(folder / "means.onnx")
    options = {"labels": "r,g,b", "top": 2}

    *_, row = table({"task": "classify", "model": "means.onnx", "options": options})

    assert (row["source"], row["label"], row["labels"]) == ("yellow.png", "r", '["r","g"]')
    assert "x" not in row
