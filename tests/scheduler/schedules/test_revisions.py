"""Changing a schedule, and going back."""

import json
from collections import Counter

import pytest
from typer.testing import CliRunner

from skerry.cli import app
from skerry.errors import ConflictError, JobError
from skerry.schema.schedules import ScheduleChanges
from skerry.storage.blobs import files
from skerry.storage.blobs.artifacts import ArtifactStore
from skerry.storage.gc import collection
from tests.support.nights import swapping_model


def command(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False).stdout


def test_a_rollback_restores_the_pinned_model_and_the_days_of_the_new_one(nights, monkeypatch):
    monkeypatch.chdir(nights.folder)
    first = nights.add(tz="UTC", lookback=1)
    for number in (1, 2, 3, 4):
        nights.photo(number)
    nights.night(1)
    swapping_model(nights.folder / "model.onnx")  # In the old one's place.
    command("schedule update cams --net net=model.onnx")
    nights.night(2), nights.night(3), nights.night(4)
    assert nights.current() == Counter(["1 north/a 0", "2 north/a 2", "3 north/a 2", "4 north/a 2"])
    monkeypatch.setattr(files, "GRACE_SECONDS", -60)
    collection.collect(nights.database, ArtifactStore("artifacts"), None, dry_run=False)

    shown = command("schedule rollback cams")

    assert f"model.onnx ({first.model_digests['net'][:19]})" in shown
    assert nights.settle() == ["succeeded 2", "succeeded 3", "succeeded 4"]
    assert nights.current() == Counter(f"{n} north/a 0" for n in (1, 2, 3, 4))
    back, update, _ = json.loads(command("schedule history cams --json"))
    assert (back["restores"], update["changes"][0].split(":")[0]) == (1, "networks.net.model")
    assert [each["revision"] for each in json.loads(command("schedule days cams --json"))] == [
        *(1, 3, 3, 3)
    ]
    with pytest.raises(ConflictError, match="as it was added"):
        command("schedule rollback cams")


def test_what_is_not_named_stays(nights, monkeypatch):
    monkeypatch.chdir(nights.folder)
    first = nights.add(tz="Asia/Tokyo", days_ago=0, keep="30d", lookback="2w")

    command("schedule add cams graph.json --net net=model.onnx --replace")
    swapping_model(nights.folder / "model.onnx")
    command("schedule update cams --overlap queue --keep all")
    changes = ScheduleChanges.of({"expect": {"each": "camera"}})
    last = nights.schedules.revise("cams", changes)

    same = {"tz", "days_ago", "lookback", "cron", "inputs", "model_digests"}
    assert last.model_dump(include=same) == first.model_dump(include=same)
    assert (last.revision, last.keep, last.expect) == (4, None, {"each": "camera"})
    assert nights.schedules.history("cams")[1].changes == [
        *("keep: 30d -> none", "overlap: skip -> queue")
    ]
    with pytest.raises(JobError, match="no longer the one that the schedule pinned"):
        command("schedule update cams --every 2")
