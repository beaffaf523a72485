"""COCO and YOLO."""

import io
import json
import re
import zipfile

import pandas
import pytest
import yaml
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from skerry.storage.results.result_rows import NewResult

ROLES = {"boxes": "boxes", "labels": "labels", "scores": "scores"}


def picture(source, *found, frame=0):
    outputs = {name: [one[at] for one in found] for at, name in enumerate(ROLES)}
    return NewResult(source, frame, width=200, height=100, outputs=outputs)


@pytest.fixture
def pets(job_of):
    both = picture("/a.jpg", ([20, 10, 100, 50], "dog", 0.9), ([150, 50, 100, 50], "cat", 0.4))
    return job_of([both, picture("/b.jpg"), NewResult("/c.jpg", -1, error="broken")], ROLES)


def test_pycocotools_scores_a_filtered_export_against_the_whole(pets, export, tmp_path):
    (tmp_path / "all.json").write_bytes(export(pets, "coco"))
    truth = COCO(tmp_path / "all.json")
    sure = json.loads(export(pets, "coco", min_score=0.5))["annotations"]

    evaluation = COCOeval(truth, truth.loadRes(sure), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()

    assert [image["file_name"] for image in truth.imgs.values()] == ["/a.jpg", "/b.jpg"]
    assert [(truth.cats[a["category_id"]]["name"], a["bbox"]) for a in sure] == [
        ("dog", [20, 10, 100, 50])
    ]
    assert evaluation.stats[0] == pytest.approx(0.5)  # Every dog, and no cat.


def labels_in(data):
    archive = zipfile.ZipFile(io.BytesIO(data))
    index = pandas.read_csv(archive.open("sources.csv"))
    texts = {row.source: archive.read(row.labels).decode() for row in index.itertuples()}
    return texts, yaml.safe_load(archive.read("data.yaml"))["names"]


def test_yolo_boxes_are_clipped_centres_and_keep_their_class_under_a_filter(pets, export):
    dog, cat = "1 0.350000 0.350000 0.500000 0.500000\n", "0 0.875000 0.750000 0.250000 0.500000\n"
    names = {0: "cat", 1: "dog"}

    assert labels_in(export(pets, "yolo")) == ({"/a.jpg": dog + cat, "/b.jpg": ""}, names)
    assert labels_in(export(pets, "yolo", label="dog")) == ({"/a.jpg": dog}, names)


def test_a_models_class_numbers_are_kept(job_of, export):
    job = job_of([picture("/a.jpg", ([0, 0, 200, 100], 2, 0.5))], ROLES)

    texts, names = labels_in(export(job, "yolo"))

    assert (texts["/a.jpg"][0], names) == ("2", {0: "0", 1: "1", 2: "2"})


def test_yolo_names_neither_collide_nor_leave_the_folder(job_of, export):
    sources = [
        "/a/x.jpg",
        "/b/x.jpg",
        "/a/X.jpg",
        "/a/x.png",
        "/a.zip/../../x.jpg",
        "/..",
        "/é" * 400,
    ]
    rows = [*map(picture, sources), picture("https://example.org/x.jpg?a=/..\\", frame=3)]

    names = zipfile.ZipFile(io.BytesIO(export(job_of(rows, ROLES), "yolo"))).namelist()

    assert len({n.casefold() for n in names if re.fullmatch(r"labels/[\w-]{1,200}\.txt", n)}) == 8


@pytest.mark.parametrize("route", ["export?format=coco", "export-link?format=yolo"])
def test_a_job_with_no_boxes_is_refused_with_the_way_to_set_roles(api, job_of, route):
    answer = api.http.get(f"/v1/jobs/{job_of([picture('/a.jpg')])}/{route}")

    assert (answer.status_code, "roles: {NAME: boxes}" in answer.text) == (422, True)
