"""Skerry on a real file system that fills up or turns read-only. `test_disks.py` runs these."""

import json
import logging
import os
import shutil
import subprocess
from contextlib import closing, suppress

import pytest

from skerry.errors import DiskFullError
from skerry.scheduler.service import doctor
from skerry.schema.records import JobState
from skerry.schema.settings import Settings
from skerry.storage.db.database import Database
from skerry.storage.jobs import jobs
from tests.support import queue
from tests.support.api import open_api
from tests.support.in_process import LocalJobs
from tests.support.photos import mean_graph, write_images
from tests.support.processes import json_lines, skerry

MB = 2**20


class Disk:
    """64 MB, of which a quarter must stay free."""

    def __init__(self, folder):
        self.folder, self._filler = folder, folder / "filler"
        folder.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", folder], check=True)

    def fill(self, leaving=0):
        with self._filler.open("ab", buffering=0) as file, suppress(OSError):
            while shutil.disk_usage(self.folder).free > leaving:
                file.write(bytes(1 << 16))
        assert shutil.disk_usage(self.folder).free <= leaving

    def empty(self):
        self._filler.unlink()

    def make_read_only(self):
        subprocess.run(["mount", "--bind", "-o", "ro", self.folder, self.folder], check=True)
        assert not os.access(self.folder, os.W_OK)


@pytest.fixture
def disk(home, monkeypatch):
    monkeypatch.delenv("SKERRY_MIN_FREE_MB")
    return Disk(home)


@pytest.fixture
def local(disk, tmp_path):
    return LocalJobs(tmp_path)


@pytest.mark.parametrize("leaving", [0, 10 * MB], ids=["full", "nearly full"])
def test_work_pauses_says_why_and_goes_on_when_there_is_room(disk, local, leaving):
    job = local.listed()
    disk.fill(leaving)

    assert local.runner.run_next(job_id=job) is None

    paused = jobs.get(local.database, job)
    assert paused.counts.ok == 0
    assert paused.notice.startswith(f"paused: the disk of {disk.folder}")
    assert "skerry gc" in paused.notice
    disk.empty()
    assert jobs.get(local.database, job).notice is None
    assert local.finish(job).counts.ok == 5


def test_a_full_store_of_artifacts_pauses_work_too(disk, tmp_path, monkeypatch):
    monkeypatch.setenv("SKERRY_HOME", str(tmp_path / "roomy"))
    monkeypatch.setenv("SKERRY_ARTIFACTS", str(disk.folder / "artifacts"))
    local = LocalJobs(tmp_path)
    job = local.listed()
    disk.fill()

    assert local.runner.run_next(job_id=job) is None

    assert f"paused: the disk of {disk.folder}/artifacts" in jobs.get(local.database, job).notice
    disk.empty()
    assert local.finish(job).counts.ok == 5


def test_status_blames_the_disk_and_not_the_workers(disk, local):
    local.run()
    job = queue.new_job(local.database, queue.names(3))
    local.database.close()
    disk.fill()

    shown = " ".join(skerry("status", job).stdout.split())

    assert "paused: the disk of" in shown
    assert "no cpu worker" not in shown


@pytest.mark.parametrize("remedy", ["cancel", "delete", "gc"])
def test_the_remedies_work_with_not_a_byte_free(disk, local, remedy):
    ended, waiting = local.run().id, queue.new_job(local.database, queue.names(3))
    local.database.close()
    disk.fill()

    skerry(remedy, *{"cancel": [waiting], "delete": [ended], "gc": ["--older-than", "0s"]}[remedy])

    states = {job.id: job.state for job in jobs.latest(local.database, 10)}
    if remedy == "cancel":
        assert states == {ended: "succeeded", waiting: "cancelled"}
    else:
        assert list(states) == [waiting]


def test_deleting_a_job_far_larger_than_the_reserve_lets_work_go_on(disk, local):
    local.run()
    large = queue.new_job(local.database, queue.names(300))
    while lease := queue.claim(local.database):
        queue.commit(local.database, lease, text="x" * 100_000)
    waiting = local.listed(force=True)
    local.database.close()
    disk.fill()

    skerry("delete", large)
    skerry("gc")

    assert local.finish(waiting).counts.ok == 5


def test_an_end_that_was_not_stored_is_not_logged(disk, caplog):
    with closing(Database(Settings.load().database())) as database:  # It has no reserve yet.
        job = queue.new_job(database, queue.names(3))
        with database.read() as connection:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
        disk.fill()

        with caplog.at_level(logging.INFO):
            with pytest.raises(DiskFullError, match="is full"):
                jobs.end(database, job, JobState.CANCELLED)
            assert "job ended" not in caplog.text
            disk.empty()
            jobs.end(database, job, JobState.CANCELLED)
            assert "job ended" in caplog.text


def test_the_api_is_not_ready_takes_no_more_and_still_cancels(disk, tmp_path):
    with open_api(tmp_path) as api:
        mean_graph().save(api.media / "graph.json")
        write_images(api.media / "photos", 1)
        spec = {"graph": str(api.media / "graph.json"), "inputs": str(api.media / "photos")}
        job = api.http.post("/v1/jobs", json=spec).json()["id"]
        disk.fill()

        ready = api.http.get("/readyz")
        refusals = api.http.post("/v1/jobs", json=spec), api.http.post("/v1/media", content=b"x")

        assert (ready.status_code, "full disk" in ready.text) == (503, True)
        assert {(r.status_code, r.json()["code"]) for r in refusals} == {(507, "disk_full")}
        assert api.http.post(f"/v1/jobs/{job}/cancel").json()["state"] == "cancelled"
        assert api.http.delete(f"/v1/jobs/{job}").status_code == 204
        disk.empty()
        assert api.http.get("/readyz").status_code == 200


def test_an_upload_stops_before_it_fills_the_disk(disk, tmp_path):
    with open_api(tmp_path) as api:
        answer = api.http.post("/v1/media", content=bytes(70 * MB))

        assert (answer.status_code, answer.json()["code"]) == (507, "disk_full")
        assert api.http.get("/readyz").status_code == 200


def test_doctor_names_the_disk_and_shows_where_the_space_is(disk, local, monkeypatch):
    monkeypatch.setattr(doctor, "_devices", lambda _: [])
    local.run()
    (disk.folder / "cache" / "files" / "a").mkdir(parents=True)
    (disk.folder / "cache" / "files" / "a" / "model.onnx").write_bytes(bytes(20_000_000))
    disk.fill()

    found = doctor.examine(Settings.load())

    failed = {finding.check: finding.detail for finding in found if finding.status == "failed"}
    assert failed.keys() == {"database", "state", "artifacts"}
    assert all("work is paused" in detail for detail in failed.values())
    (space,) = (finding.detail for finding in found if finding.check == "space")
    assert space.startswith("model copies 20.0 MB, reserve 8.4 MB, database ")


@pytest.mark.parametrize("in_use", [False, True], ids=["closed", "with a log"])
def test_a_read_only_state_folder_can_be_read(disk, local, tmp_path, in_use):
    job = local.run().id
    if not in_use:
        local.database.close()
    disk.make_read_only()

    assert len(json_lines(skerry("results", job, "--json").stdout)) == 5
    assert json.loads(skerry("status", job, "--json").stdout)["state"] == "succeeded"
    skerry("results", job, "--out", tmp_path / "rows.csv")
    assert "read-only" in skerry("delete", job, status=1).stderr


def test_up_and_run_refuse_a_read_only_state_folder(disk, local, tmp_path):
    local.run()
    disk.make_read_only()

    assert "is read-only" in skerry("up", "--port", 0, status=1).stderr
    assert "read-only" in skerry("run", tmp_path / "graph.json", local.photos, status=1).stderr
