import io
import json
import zipfile
from dataclasses import dataclass
from pathlib import Path

import cv2
import httpx
import numpy as np
import pytest
import yaml

from tests.promises.stored import RELEASES, answers_of, api, differences, restore
from tests.promises.surface import surface
from tests.support.processes import json_lines, skerry

CHANGELOG = Path(__file__).parents[2] / "CHANGELOG.md"
EACH_RELEASE = sorted(RELEASES.iterdir())


@dataclass
class Upgraded:
    release: Path
    root: Path
    database_url: str
    recorded: dict
    http: httpx.Client

    def job(self, name):
        """The first job of that name, and its rows, as the release gave them."""
        job = next(job for job in reversed(self.recorded["/v1/jobs"]) if job["name"] == name)
        return job, self.recorded[f"/v1/jobs/{job['id']}/results"]


@pytest.fixture(
    scope="module",
    params=[(release, kind) for release in EACH_RELEASE for kind in ("sqlite", "postgresql")],
    ids=lambda param: f"{param[0].name}-{param[1]}",
)
def upgraded(request, tmp_path_factory):
    """Today's API, on what a release stored."""
    release, kind = request.param
    root = tmp_path_factory.mktemp("release")
    url = f"sqlite:///{root}/home/skerry.db"
    if kind == "postgresql":
        url = request.getfixturevalue("postgres").new_database()
    record = restore(release, root, url)
    with api(root, url, record["token"]) as http:
        yield Upgraded(release, root, url, record["answers"], http)


def test_every_name_flag_route_and_field_of_a_release_still_exists(upgraded):
    released = set((upgraded.release / "surface.txt").read_text().splitlines())

    gone = released - surface(upgraded.http)

    # A name may go only with its upgrade step, which spells it as the record does.
    assert sorted(name for name in gone if f"`{name}`" not in CHANGELOG.read_text()) == []


def test_jobs_rows_artifacts_schedules_and_views_read_as_they_did(upgraded):
    found = answers_of(upgraded.http, upgraded.database_url)

    assert list(differences(upgraded.recorded, found)) == []


def test_a_released_token_and_its_jobs_are_in_the_project_default(upgraded):
    service = upgraded.http.get("/v1/service").json()

    assert (service["project"], service["role"]) == ("default", "admin")
    assert {job["project"] for job in upgraded.http.get("/v1/jobs").json()} == {"default"}


def test_the_pictures_of_stored_rows_still_show(upgraded):
    job, rows = upgraded.job("detect")
    for row in (row for row in rows if row["status"] == "ok"):
        query = {"source": row["source"], "frame": row["frame"]}

        answer = upgraded.http.get(f"/v1/jobs/{job['id']}/picture", params=query)

        assert answer.status_code == 200, answer.text
        image = cv2.imdecode(np.frombuffer(answer.content, np.uint8), cv2.IMREAD_COLOR)
        assert image.shape == (row["height"], row["width"], 3)


def test_a_stored_job_still_exports_its_boxes(upgraded):
    job, rows = upgraded.job("detect")
    boxes = [(found["label"], found["box"]) for row in rows for found in row["detections"]]

    coco, yolo = (
        upgraded.http.get(f"/v1/jobs/{job['id']}/export", params={"format": format})
        for format in ("coco", "yolo")
    )

    names = {category["id"]: category["name"] for category in coco.json()["categories"]}
    assert boxes
    assert [(names[box["category_id"]], box["bbox"]) for box in coco.json()["annotations"]] == boxes
    with zipfile.ZipFile(io.BytesIO(yolo.content)) as archive:
        assert yaml.safe_load(archive.read("data.yaml"))["names"] == {0: "ant", 1: "bee"}


def test_gc_finds_nothing_to_remove_of_what_stored_jobs_need(upgraded, monkeypatch):
    monkeypatch.setenv("SKERRY_HOME", str(upgraded.root / "home"))
    monkeypatch.setenv("SKERRY_DATABASE_URL", upgraded.database_url)

    removed = json.loads(skerry("gc", "--dry-run", "--json").stdout)

    assert (removed["jobs"], removed["artifacts"], removed["uploads"]) == (0, 0, 0)


@pytest.mark.parametrize("release", EACH_RELEASE, ids=lambda release: release.name)
def test_a_command_may_be_the_first_to_open_what_a_release_stored(
    release, database_url, tmp_path, monkeypatch
):
    recorded = restore(release, tmp_path / "release", database_url)["answers"]
    monkeypatch.setenv("SKERRY_DATABASE_URL", database_url)

    listed = skerry("jobs", "--json").stdout

    assert {job["id"] for job in json.loads(listed)} == {job["id"] for job in recorded["/v1/jobs"]}


def _meaning(value):
    """A row without what differs from run to run. An artifact's name is its content's digest."""
    if isinstance(value, dict):
        kept = {key: _meaning(inner) for key, inner in value.items() if key != "metadata"}
        return kept | ({"artifact": Path(kept["artifact"]).name} if "artifact" in kept else {})
    if isinstance(value, list):
        return list(map(_meaning, value))
    return round(value, 4) if isinstance(value, float) else value


@pytest.mark.parametrize("name", ["classify", "detect", "filters"])
@pytest.mark.parametrize("release", EACH_RELEASE, ids=lambda release: release.name)
def test_a_stored_job_file_and_its_graph_compute_what_they_did(release, name, tmp_path):
    root = tmp_path / "release"
    recorded = restore(release, root, f"sqlite:///{tmp_path}/unused.db")["answers"]
    job, rows = Upgraded(release, root, "", recorded, None).job(name)
    out = tmp_path / "rows.jsonl"

    skerry("run", root / "files" / f"{name}.yaml", "--out", out, status=3 * job["counts"]["failed"])

    exported = [{key: row[key] for key in rows[0]} for row in json_lines(out.read_text())]
    assert list(differences(_meaning(rows), _meaning(exported))) == []
