"""The numbers of classes in COCO and YOLO, and items that have several classes."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import skerry
from skerry import ops
from skerry.analysis.diff.outputs import match
from skerry.schema.detections import detections
from skerry.storage.results.result_rows import NewResult
from tests.scheduler.exports.test_boxes import labels_in

BOX = [20, 10, 100, 50]
ROLES = {"boxes": "boxes", "labels": "labels"}


def detector(image, **options):
    padded, placement = ops.letterbox(image, size=(64, 64))
    boxes, _, classes = ops.nms(*ops.decode_yolo(placement, ops.infer("net", padded), **options))
    return boxes, classes


@pytest.fixture
def job_finding(job_of):
    def make(names, *found, numbers=True):
        boxes, classes = detector(image := skerry.Image("image"))
        made = {"boxes": boxes, "labels": ops.lookup(classes, labels=names)}
        outputs = {"boxes": [BOX] * len(found), "labels": [names[n] for n in found]}
        if numbers:
            made["classes"], outputs["classes"] = classes, list(found)
        row = NewResult("/a.jpg", 0, width=200, height=100, outputs=outputs)
        return job_of([row], ROLES, skerry.Graph([image], made))

    return make


def yolo(data):
    texts, names = labels_in(data)
    return [int(line.split()[0]) for line in texts["/a.jpg"].splitlines()], names


def coco(data):
    document = json.loads(data)
    names = {each["id"]: each["name"] for each in document["categories"]}
    return [each["category_id"] for each in document["annotations"]], names


@pytest.mark.parametrize("numbers", [True, False])
@pytest.mark.parametrize("read", [yolo, coco])
def test_classes_are_numbered_by_the_graphs_list(job_finding, export, read, numbers):
    job = job_finding(["person", "car", "bicycle", "unseen"], 2, 0, numbers=numbers)
    names = {0: "person", 1: "car", 2: "bicycle", 3: "unseen"}

    assert read(export(job, read.__name__)) == ([2, 0], names)
    assert read(export(job, read.__name__, label="bicycle")) == ([2], names)


@pytest.mark.parametrize("read", [yolo, coco])
def test_classes_of_one_name_stay_apart(job_finding, export, read):
    job = job_finding(["crane", "barge", "crane"], 2, 0)

    assert read(export(job, read.__name__)) == ([2, 0], {0: "crane", 1: "barge", 2: "crane"})


def test_namesakes_that_the_rows_cannot_tell_apart_are_refused(api, job_finding, export):
    names = ["crane", "barge", "crane"]
    job = job_finding(names, 2, numbers=False)

    answer = api.http.get(f"/v1/jobs/{job}/export?format=coco")

    assert (answer.status_code, "Add the class numbers" in answer.text) == (422, True)
    assert yolo(export(job_finding(names, 1, numbers=False), "yolo"))[0] == [1]


def test_names_that_look_like_numbers_are_names(job_finding, export):
    assert yolo(export(job_finding(["50", "30"], 1), "yolo")) == ([1], {0: "50", 1: "30"})


def test_the_classes_of_the_coco_dataset_get_its_ids(job_finding, export):
    from skerry.storage.export.coco import _COCO_CATEGORIES

    job = job_finding(list(_COCO_CATEGORIES.values()), 0, 11, 16, 79)

    found, names = coco(export(job, "coco"))

    expected = {1: "person", 13: "stop sign", 18: "dog", 90: "toothbrush"}
    assert {number: names[number] for number in found} == expected
    assert yolo(export(job, "yolo"))[0] == [0, 11, 16, 79]


def test_a_decoder_that_counts_its_classes_lists_them_all(job_of, export):
    boxes, classes = detector(image := skerry.Image("image"), class_count=3)
    row = NewResult("/a.jpg", 0, width=200, height=100, outputs={"boxes": [BOX], "labels": [1]})
    job = job_of([row], ROLES, skerry.Graph([image], {"boxes": boxes, "labels": classes}))

    assert yolo(export(job, "yolo")) == ([1], {0: "0", 1: "1", 2: "2"})


def test_the_list_of_a_second_detector_follows_the_first(job_of, export):
    image, made = skerry.Image("image"), {}
    for key, names in {"": ["van", "car"], "2": ["face", "eye"]}.items():
        made[f"boxes{key}"], classes = detector(image)
        made[f"labels{key}"] = ops.lookup(classes, labels=names)
    outputs = {"boxes": [BOX], "labels": ["van"], "boxes2": [BOX], "labels2": ["face"]}
    row = NewResult("/a.jpg", 0, width=200, height=100, outputs=outputs)
    job = job_of([row], {name: name.rstrip("2") for name in made}, skerry.Graph([image], made))

    assert yolo(export(job, "yolo")) == ([0, 2], {0: "van", 1: "car", 2: "face", 3: "eye"})


CLASSIFIER = {"names": "labels", "scores": "scores"}


def classified(scores):
    return {"names": ["cat", "dog", "owl"], "scores": scores}


def test_every_likely_class_is_found_counted_and_in_the_view(api, job_of):
    rows = [
        NewResult("/both.jpg", 0, outputs=classified([0.98, 0.95, 0.02])),
        NewResult("/softmax.jpg", 0, outputs=classified([0.5, 0.5, 0.0])),
        NewResult("/logits.jpg", 0, outputs=classified([7.0, 0.9, -1.0])),
    ]
    job = job_of(rows, CLASSIFIER)

    found = api.http.get(f"/v1/jobs/{job}/results?label=dog&min_score=0.9").json()["results"]
    counts = api.http.get(f"/v1/jobs/{job}/summary").json()["labels"]
    with api.database.read() as connection:
        query = "SELECT source, score FROM detections WHERE label = 'dog' AND job_id = ?"
        viewed = connection.exec_driver_sql(query, (job,)).all()

    assert [row["source"] for row in found] == ["/both.jpg"]
    assert counts == [{"label": "cat", "count": 3}, {"label": "dog", "count": 1}]
    assert viewed == [("/both.jpg", 0.95)]


@given(st.lists(st.floats(0, 1), min_size=3, max_size=3))
def test_an_item_or_a_box_has_its_best_class_and_each_that_is_more_likely_than_not(scores):
    outputs = classified(scores)
    first, *rest = sorted(zip(outputs["names"], scores, strict=True), key=lambda pair: -pair[1])
    boxed = {"boxes": [BOX], "names": [outputs["names"]], "scores": [scores]}

    for found in (
        detections(outputs, CLASSIFIER),
        detections(boxed, {"boxes": "boxes", **CLASSIFIER}),
    ):
        pairs = [(each["label"], each["score"]) for each in found]
        assert pairs == [first, *(pair for pair in rest if pair[1] > 0.5)]


def test_a_diff_pairs_classes_by_name_when_their_order_changes():
    a, b = (detections(classified(s), CLASSIFIER) for s in ([0.96, 0.95, 0], [0.95, 0.96, 0]))

    assert match(a, b, 0.5) == [(0, 1, 1.0), (1, 0, 1.0)]
