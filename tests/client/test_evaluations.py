"""Scoring through each door: the API, the client, a local `Job`, and the commands."""

import json
import shutil

import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import skerry
from tests.support import processes
from tests.support.scored import LEFT, RIGHT, coco, stored_job, write
from tests.support.truth import truth as shared

CAT, DOG = ("cat", LEFT, 0.9), ("dog", RIGHT, 0.8)
PETS = {"a.jpg": [("cat", LEFT), ("dog", RIGHT)], "b.jpg": [("cat", LEFT)]}


@pytest.fixture
def old(resources):
    found = {"/a.jpg": [CAT, ("cat", RIGHT, 0.95)], "/b.jpg": [CAT], "/z.jpg": [("fox", LEFT, 0.5)]}
    return stored_job(resources.database, found)


@pytest.fixture
def new(resources):
    return stored_job(resources.database, {"/a.jpg": [CAT, DOG], "/b.jpg": [CAT]})


@pytest.fixture
def private(tmp_path):
    """A truth that the service may not read."""
    return coco(tmp_path / "private/pets.json", PETS)


def by_pycocotools(truth, export):
    theirs = COCO(truth)
    theirs.dataset["info"] = {}
    run = COCOeval(theirs, theirs.loadRes(json.loads(export)["annotations"]), "bbox")
    run.evaluate(), run.accumulate(), run.summarize()
    return run.stats[:3]


def test_a_truth_of_this_machine_is_scored_here_and_gives_an_export_its_ids(
    client, old, new, private, tmp_path
):
    for job in (client.job(old), skerry.load_job(old)):
        job.export(out := tmp_path / "out.json", format="coco", truth=private)

        assert job.evaluate(private).classes == pytest.approx({"cat": 2 / 3, "dog": 0})
        assert by_pycocotools(private, out.read_text())[0] == pytest.approx(1 / 3)
        assert job.compare(new, private).better == "b"
        with pytest.raises(skerry.UsageError, match="it is the truth"):
            job.export(private, format="coco", truth=private)


@pytest.mark.slow
def test_the_api_reads_only_a_truth_that_is_allowed_or_uploaded(
    http, client, old, private, tmp_path
):
    files = {"data.yaml": "val: images\nnames: [cat]", "images/a.jpg": ""}
    linked = write(tmp_path / "shared", files)
    (linked / "labels").symlink_to(write(tmp_path / "private", {"a.txt": "0 .15 .45 .2 .5"}))
    for truth in (private, linked):
        refusal = http.get(f"/v1/jobs/{old}/evaluation", params={"truth": str(truth)})
        assert (refusal.status_code, refusal.json()["code"]) == (403, "out_of_reach")

    upload = http.put("/v1/media/pets.json", content=private.read_bytes()).json()["source"]

    def items(**cell):
        page = http.get(f"/v1/jobs/{old}/evaluation/items", params={"truth": upload, **cell}).json()
        return page["total"], [item["source"] for item in page["items"]]

    assert client.evaluate(old, upload).ap == pytest.approx(1 / 3)
    assert items() == items(true="dog", found="cat") == items(involving="dog") == (1, ["/a.jpg"])
    assert items(true="cat", found="cat", offset=1) == (2, ["/b.jpg"])
    assert items(true="dog") == (0, [])


@pytest.mark.slow
def test_the_api_compares_jobs_and_exports_with_the_truths_ids(http, old, new, private, tmp_path):
    truth = shutil.copy(private, tmp_path / "shared")

    def get(what, **params):
        return http.get(f"/v1/jobs/{old}/{what}", params=params)

    assert get("comparison", other=new, truth=truth).json()["changes"]["ap"] == pytest.approx(2 / 3)
    assert get("diff", other=new).json()["kinds"] == {"label": 1, "only_a": 1}
    export = get("export", format="coco", truth=truth).text
    assert by_pycocotools(truth, export)[0] == pytest.approx(1 / 3)
    assert "/z.jpg" in json.loads(export)["info"]["notes"][0]
    assert get("export", format="csv", truth=truth).status_code == 422


def test_the_commands_gate_on_a_minimum(old, new, private):
    low = processes.skerry("eval", old, "--truth", private, "--min", "ap=0.4", status=4)
    compared = processes.skerry("diff", old, new, "--truth", private, "--min", "ap=1")

    assert "AP 0.333" in low.stdout
    assert "ap is 0.333333, which is below 0.4" in low.stderr
    assert "/z.jpg" in low.stderr
    assert f"B ({new}) is better: AP 1.000 against 0.333" in compared.stdout


@pytest.mark.big
def test_real_photos_score_alike_against_yolo_and_coco_and_in_pycocotools(resources, tmp_path):
    """The rows are those that transformers' own DETR gives, so no model has to run."""
    folder = shared("coco")
    truth = COCO(folder / "instances.json")
    sources = {n: folder / "images" / image["file_name"] for n, image in truth.imgs.items()}
    found = {source: [] for source in sources.values()}
    for one in json.loads((folder / "detr.json").read_text()):
        label = truth.cats[one["category_id"]]["name"]
        found[sources[one["image_id"]]].append((label, one["bbox"], one["score"]))
    sizes = {sources[n]: (image["width"], image["height"]) for n, image in truth.imgs.items()}
    job = skerry.load_job(stored_job(resources.database, found, sizes=sizes))

    job.export(out := tmp_path / "out.json", format="coco", truth=folder / "instances.json")

    theirs = by_pycocotools(folder / "instances.json", out.read_text())
    assert round(theirs[0], 3) == 0.523
    for name in ("data.yaml", "instances.json"):
        ours = job.evaluate(folder / name)
        assert [ours.ap, ours.ap50, ours.ap75] == pytest.approx(theirs)
