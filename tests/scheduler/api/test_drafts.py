"""What helps to write a job: folders, trials, a frame, and the job as text."""

import base64
import json
import os
import shlex
from datetime import date, timedelta
from pathlib import Path

import cv2
import numpy as np
import pytest
import yaml

from tests.support.processes import skerry
from tests.support.tasks import color_detector, write_colors
from tests.support.teams import Teams
from tests.support.videos import write_video


@pytest.fixture
def root(tmp_path, monkeypatch):
    (root := tmp_path / "root").mkdir()
    monkeypatch.setenv("SKERRY_MEDIA_ROOTS", str(root))
    monkeypatch.setenv("SKERRY_HOME", str(root / "state"))
    write_colors(root / "colors")
    return root


@pytest.fixture
def teams(root):
    made = Teams()
    with made.owner:
        yield made
    made.database.close()


def test_a_folder_shows_only_what_a_job_could_read(teams, root):
    for name in (
        "b.JPG",
        "A.mp4",
        "list.csv",
        "notes.doc",
        ".hidden.png",
        os.fsdecode(b"\xff.png"),
    ):
        (root / name).touch()
    (root / "@eaDir").mkdir()
    (root / "outside").symlink_to(root.parent)

    def listed(**query):
        return teams.guest.get("/v1/folders", params=query)

    assert [each["path"] for each in listed().json()["entries"]] == [str(root)]
    found = listed(path=str(root)).json()
    assert [(each["name"], each["kind"]) for each in found["entries"]] == [
        *[("colors", "folder"), ("A.mp4", "video"), ("b.JPG", "image")],
        *[("list.csv", "list"), ("\ufffd.png", "image")],
    ]
    assert found["entries"][-1]["path"] == f"file://{root}/%FF.png"
    assert found["parent"] is None
    some = listed(path=f"{root}/colors", containing="L", limit=1).json()
    assert (some["entries"][0]["name"], some["total"], some["parent"]) == (
        "black.png",
        2,
        str(root),
    )
    for closed in ("outside", "..", "state", "../missing"):
        assert listed(path=f"{root}/{closed}").status_code == 403, closed
    assert listed(path=f"{root}/missing").status_code == 404


def test_a_trial_takes_the_first_sources_and_the_start_of_a_video(teams, root):
    write_video(root / "colors" / "a.mp4", frames=200)
    job = {"graph": teams.graph, "inputs": [str(root / "colors")], "name": "shelves"}

    started = teams.guest.post("/v1/jobs", params={"trial": 2}, json=job).json()

    rows = teams.finish(started["id"])
    assert started["name"] == "shelves (trial)"
    assert {Path(row["source"]).name for row in rows} == {"a.mp4", "black.png"}
    times = sorted(row["time"] for row in rows if row["time"] is not None)
    assert times == pytest.approx([0, 0.5, 1, 1.5, 2, 2.5], abs=0.05)
    outside = teams.guest.post("/v1/jobs?trial=2", json=job | {"inputs": [str(root.parent)]})
    assert outside.status_code == 403


def test_the_frame_to_draw_on_is_a_videos_if_there_is_one(teams, root):
    def frame(*inputs):
        job = {"task": "detect", "inputs": list(map(str, inputs))}
        return teams.owner.post("/v1/drafts/frame", json={"job": job})

    image = base64.b64decode(frame(root / "colors/red.png").json()["image"].partition(",")[2])
    pixels = cv2.imdecode(np.frombuffer(image, np.uint8), cv2.IMREAD_COLOR)
    assert pixels.shape == (64, 64, 3)
    assert pixels[9, 9].tolist() == pytest.approx([0, 0, 255], abs=3)
    write_video(clip := root / "colors" / "z.mp4", frames=3)
    assert frame(root / "colors").json()["source"] == str(clip)
    assert frame(root.parent).status_code == 403


def test_a_schedules_job_is_tried_and_drawn_on_its_latest_day(teams, root):
    (root / "north").mkdir()
    latest, _ = (write_colors(root / "north" / str(date.today() - timedelta(n))) for n in (3, 4))
    (root / "north" / str(date.today())).mkdir()
    job = {"graph": teams.graph, "inputs": [f"{root}/{{camera}}/{{date}}/"]}

    frame = teams.guest.post("/v1/drafts/frame", json={"job": job}).json()
    started = teams.guest.post("/v1/jobs?trial=6", json=job).json()

    assert frame["source"] == str(latest / "black.png")
    assert [Path(row["source"]).parent for row in teams.finish(started["id"])] == [latest] * 3
    idle = teams.guest.post("/v1/jobs?trial=6", json=job | {"inputs": [f"{root}/south/{{date}}"]})
    assert "for the last 31 days" in idle.json()["detail"]


def test_no_frame_or_trial_reaches_past_the_roots_by_a_list_or_a_link(teams, root):
    secret = write_colors(root.parent / "closed") / "red.png"
    (root / "list.txt").write_text(str(secret))
    (root / "link.png").symlink_to(secret)
    theirs = teams.upload(teams.member("farms"), 1)["source"]

    for name, status in [(root / "list.txt", 403), (root / "link.png", 403), (theirs, 422)]:
        job = {"graph": teams.graph, "inputs": [str(name)]}
        assert teams.guest.post("/v1/drafts/frame", json={"job": job}).status_code == status, name
        assert teams.guest.post("/v1/jobs?trial=1", json=job).status_code == status, name


def test_the_command_and_the_job_file_run_the_job_that_they_describe(teams, root):
    model = color_detector(root / "it's $here.onnx", names=("red, dark", "green", "no"))
    options = {"threshold": 0.5, "only": ["red, dark", "no"]}
    job = {"task": "detect", "model": model, "inputs": [str(root / "colors")], "options": options}

    text = teams.guest.post("/v1/drafts/text", json={"job": job}).json()

    assert yaml.safe_load(text["job_file"]) == job
    program, verb, *arguments = shlex.split(text["command"])
    assert (program, verb) == ("skerry", "submit")
    rows = map(json.loads, skerry("run", *arguments, "--out", "-").stdout.splitlines())
    assert [row["outputs"]["labels"] for row in rows] == [[], ["red, dark"], ["red, dark"]]


def test_a_job_that_flags_cannot_say_is_named_as_a_file(teams):
    job = {"task": "detect", "inputs": ["/cams/{date}/"], "video": {"start": 5}}
    schedule = {"name": "nightly", "cron": "0 2 * * *", "keep": "90d"}

    text = teams.guest.post("/v1/drafts/text", json={"job": job, "schedule": schedule}).json()

    assert text["command"] == "skerry schedule add nightly job.yaml --cron '0 2 * * *' --keep 90d"


def test_a_jobs_draft_gives_the_same_job_again(teams, root):
    job = {"task": "detect", "model": color_detector(root / "net.onnx"), "name": "first"}
    job |= {"inputs": [str(root / "colors")], "options": {"only": ["red"]}}
    job |= {"networks": {"detector": {"backend": "onnxruntime"}}}
    teams.finish(first := teams.guest.post("/v1/jobs", json=job).json()["id"])

    draft = teams.guest.get(f"/v1/jobs/{first}/draft").json()

    assert draft == job
    teams.finish(second := teams.guest.post("/v1/jobs", json=draft).json()["id"])
    assert teams.guest.get(f"/v1/jobs/{second}").json()["counts"]["reused"] == 3
