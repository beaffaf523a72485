"""A job's `export` is replaced whole, in order, and through faults."""

import json
import shutil
from datetime import date

import pyarrow.parquet as pq
import pytest
from sqlalchemy import update

from skerry._internal.zip_streams import zipped
from skerry.errors import JobError, PolicyError, UsageError
from skerry.scheduler.exports.delivering import deliver, deliver_due
from skerry.scheduler.jobs.export_checks import check_export
from skerry.scheduler.jobs.planner import plan
from skerry.scheduler.jobs.submission import submit
from skerry.schema.export_formats import Destination
from skerry.schema.job import JobSpec
from skerry.schema.settings import Settings
from skerry.storage.jobs import exports, jobs
from skerry.storage.queue import control
from skerry.storage.tables import ExportPlaceRow, JobRow
from tests.support.in_process import LocalJobs
from tests.support.photos import mean_graph
from tests.support.s3 import s3  # noqa: F401


class Exporting:
    def __init__(self, local_jobs):
        self.jobs, self.database = local_jobs, local_jobs.database
        self.settings = Settings.load()
        mean_graph().save(local_jobs.folder / "graph.json")

    def spec(self, export, **keys):
        graph = self.jobs.folder / "graph.json"
        keys = {"graph": graph, "inputs": self.jobs.photos, "export": export} | keys
        return JobSpec.parse(keys).anchored(self.jobs.folder)

    def computed(self, export, *, policy=None, **keys):
        """A job that lacks only its delivery. It counts as the service's."""
        spec = self.spec(export, **keys)
        job_id = submit(self.database, spec, queue=None, policy=policy).id
        plan(self.database, job_id, spec, 60)
        while self.jobs.runner.run_next(job_id=job_id):
            pass
        self.change(update(JobRow).where(JobRow.id == job_id).values(queue="cpu"))
        return job_id

    def change(self, statement):
        with self.database.write() as connection:
            connection.execute(statement)

    def attempted(self, job_id):
        """After one more attempt, made without the pause before it."""
        self.change(update(JobRow).where(JobRow.export_due.is_not(None)).values(export_due=0))
        if attempt := exports.claim(self.database, 60, job_id):
            deliver(self.settings, self.database, attempt)
        return jobs.get(self.database, job_id)

    def run(self, export, **keys):
        return self.attempted(self.computed(export, **keys))


@pytest.fixture
def local_jobs(tmp_path):
    made = LocalJobs(tmp_path)
    yield made
    made.database.close()


@pytest.fixture
def exporting(local_jobs):
    return Exporting(local_jobs)


def jobs_in(path):
    return [json.loads(line)["job"] for line in path.read_text().splitlines()]


def test_a_job_succeeds_only_once_its_rows_are_there(exporting, tmp_path):
    export = {"to": "lake/found/day={date}/", "format": "parquet"}
    job_id = exporting.computed(export, day="2026-03-01")
    waiting = jobs.get(exporting.database, job_id)
    assert (waiting.state, waiting.exported.state) == ("running", "pending")

    deliver_due(exporting.settings, exporting.database)

    job = jobs.get(exporting.database, job_id)
    assert (job.state, job.exported.state, job.day) == ("succeeded", "delivered", date(2026, 3, 1))
    table = pq.read_table(tmp_path / "lake/found").to_pydict()
    assert table["source"] == sorted(map(str, exporting.jobs.photos.iterdir()))
    assert (table["day"], table["job"]) == (["2026-03-01"] * 5, [job_id] * 5)


def test_an_older_job_never_replaces_a_newer_one_even_once_that_is_deleted(exporting, tmp_path):
    older, newer = exporting.computed("out"), exporting.computed("out")
    exporting.attempted(newer)
    exporting.change(update(JobRow).where(JobRow.id == newer).values(deleted=True))

    job = exporting.attempted(older)

    assert (job.state, job.exported.state) == ("succeeded", "superseded")
    assert jobs_in(tmp_path / "out/results.jsonl") == [newer] * 5


def test_an_attempt_that_was_killed_is_made_again_and_cannot_come_back(exporting, tmp_path):
    older, newer = exporting.computed("out"), exporting.computed("out")
    stalled = exports.claim(exporting.database, 60, older)
    assert exporting.attempted(newer).exported.attempts == 0  # The place is taken.
    exporting.change(update(ExportPlaceRow).values(expires=0))
    assert exporting.attempted(newer).state == "succeeded"

    deliver(exporting.settings, exporting.database, stalled)

    assert [path.name for path in (tmp_path / "out").iterdir()] == ["results.jsonl"]
    assert jobs_in(tmp_path / "out/results.jsonl") == [newer] * 5
    assert exporting.attempted(older).exported.state == "superseded"


def test_a_write_that_outlasted_its_lease_has_the_newest_job_delivered_again(exporting, tmp_path):
    older, newer = exporting.computed("out"), exporting.computed("out")
    stalled = exports.claim(exporting.database, 60, older)
    assert exports.begin(exporting.database, stalled)
    exporting.change(update(ExportPlaceRow).values(expires=0))
    exporting.attempted(newer)
    (file := tmp_path / "out/results.jsonl").write_text(json.dumps({"job": older}))

    assert not exports.note_written(exporting.database, stalled, str(file))
    exporting.attempted(newer)

    assert jobs_in(file) == [newer] * 5


@pytest.mark.parametrize("to", ["mount/day={date}/", "mount/found/{date}/", "mount/latest.csv"])
def test_a_night_is_not_delivered_under_a_bare_mount_point(exporting, tmp_path, to):
    first, second = (exporting.computed(to, day=f"2026-03-0{n}") for n in (1, 2))
    exporting.change(update(JobRow).values(schedule="nightly"))
    assert exporting.attempted(first).exported.state == "delivered"
    (mount := tmp_path / "mount").rename(tmp_path / "volume")
    mount.mkdir()

    job = exporting.attempted(second)

    assert (job.state, list(mount.iterdir())) == ("running", [])
    assert "Mount its volume" in job.exported.error
    (tmp_path / "volume").replace(mount)
    assert exporting.attempted(second).exported.state == "delivered"


def test_a_long_outage_fails_the_job_and_its_end_mends_it(exporting, tmp_path):
    job_id = exporting.computed("mount/out")
    (tmp_path / "mount").write_text("in the way")

    states = [exporting.attempted(job_id) for _ in range(len(exports.PAUSES) + 1)]

    assert {job.state for job in states[:-1]} == {"running"}
    assert states[0].notice.startswith("not delivered yet: cannot write")
    assert (states[-1].state, states[-1].exported.state) == ("failed", "failed")
    (tmp_path / "mount").unlink()
    job = exporting.attempted(job_id)
    assert (job.state, job.error, job.exported.state) == ("succeeded", None, "delivered")


def test_a_cancelled_job_delivers_nothing_until_it_is_retried(exporting, tmp_path):
    job_id = exporting.computed("out.csv")
    control.cancel(exporting.database, job_id)
    assert exporting.attempted(job_id).exported.state == "skipped"
    assert not (tmp_path / "out.csv").exists()

    control.retry(exporting.database, job_id)

    assert exporting.attempted(job_id).state == "succeeded"
    assert len((tmp_path / "out.csv").read_text().splitlines()) == 6


def test_a_failed_job_leaves_the_earlier_export(exporting, tmp_path):
    good = exporting.run("out")
    for photo in exporting.jobs.photos.iterdir():
        photo.write_bytes(b"corrupt")

    bad = exporting.run("out")

    assert (bad.state, bad.exported.state) == ("failed", "skipped")
    assert jobs_in(tmp_path / "out/results.jsonl") == [good.id] * 5


def test_a_folder_of_many_files_is_replaced_whole(tmp_path):
    destination = Destination.partition(str(tmp_path / "a/labels"), "yolo")
    destination.save(zipped([("old.txt", b"1")]))

    def ready():
        assert sorted(path.name for path in destination.path.glob("*.txt")) == ["old.txt"]

    destination.save(zipped([("new.txt", b"2")]), ready)

    assert [path.name for path in destination.path.glob("*.txt")] == ["new.txt"]
    assert [path.name for path in (tmp_path / "a").iterdir()] == ["labels"]


@pytest.mark.external
def test_a_bucket_gets_the_export_after_an_outage(exporting, s3, monkeypatch):  # noqa: F811
    monkeypatch.setattr("skerry.access.urls.ATTEMPTS", 1)
    job_id = exporting.computed(f"s3://{s3.bucket}/found/")
    s3.failures["PUT"] = 1000
    assert exporting.attempted(job_id).exported.error

    s3.failures.clear()

    assert exporting.attempted(job_id).state == "succeeded"
    listed = s3.client.list_objects_v2(Bucket=s3.bucket)["Contents"]
    assert [each["Key"] for each in listed] == ["found/results.jsonl"]
    assert s3.get("found/results.jsonl").count(b"\n") == 5
    Destination.checked(f"s3://{s3.bucket}/a/b.csv").save([b"x"])
    assert s3.get("a/b.csv") == b"x"
    with pytest.raises(UsageError, match="cannot write s3://absent/"):
        Destination.checked("s3://absent/b.csv")


@pytest.mark.parametrize(
    ("export", "problem"),
    [
        ("photos/out", "lies among the job's inputs"),
        ("link/out.csv", "lies among the job's inputs"),
        ({"to": ".", "format": "images"}, "holds the input"),
        ({"to": "full", "format": "images"}, "not empty"),
        ("graph.json/out", "not a folder that is writable"),
        ("out/{camera}", "no field of a destination"),
        ("out/{date}", "the job has no day"),
        ("https://example.invalid/out", "s3:// or gs://"),
        ({"to": "out.csv", "format": "parquet"}, "should end in .parquet"),
        ({"to": "out", "format": "coco"}, "role boxes"),
        ({"to": "out", "where": {"camra": "north"}}, "no input has the field"),
    ],
)
def test_what_could_not_be_delivered_is_refused_at_once(exporting, tmp_path, export, problem):
    (tmp_path / "link").symlink_to(exporting.jobs.photos)
    shutil.copytree(exporting.jobs.photos, tmp_path / "full")

    with pytest.raises(JobError, match=problem):
        submit(exporting.database, exporting.spec(export), queue=None)


@pytest.mark.parametrize(
    ("to", "problem"),
    [
        ("photos/found/day={date}", "lies among"),
        ("out", "would replace another"),
        ("out/{date:%Y-%m}", "would replace another"),
        ("out/{date:%m-%d}", "would replace another"),
    ],
)
def test_the_export_of_a_schedule_is_checked_with_its_templates(exporting, to, problem):
    job = exporting.spec(to, inputs="photos/{camera}/{date}")

    with pytest.raises(JobError, match=problem):
        check_export(job, {}, None, scheduled=True)


def test_through_the_api_an_export_stays_under_the_roots(exporting, tmp_path):
    (lake := tmp_path / "lake").mkdir()
    (lake / "link").symlink_to(tmp_path)

    def policy(*roots):
        return Settings(media_roots=(str(tmp_path),), export_roots=roots).policy()

    for to, roots in [
        ("lake/out", ()),
        ("lake2/out", (str(lake),)),
        ("lake/link/out", (str(lake),)),
        ("s3://lake/found2/", ("s3://lake/found",)),
        ("s3://lake/found/../other/", ("s3://lake/found",)),
    ]:
        limits = policy(*roots)
        assert limits.export_refusal(exporting.spec(to).export.to)
    with pytest.raises(PolicyError, match="SKERRY_EXPORT_ROOTS"):
        exporting.computed("lake/out", policy=policy())
    job_id = exporting.computed("lake/out", policy=policy(str(lake)))
    (lake / "out").symlink_to(tmp_path)

    job = exporting.attempted(job_id)

    assert (job.state, "SKERRY_EXPORT_ROOTS" in job.error) == ("failed", True)
    assert not (tmp_path / "results.jsonl").exists()


def test_rows_that_can_never_be_exported_fail_the_job_at_once(exporting, tmp_path):
    (tmp_path / "m.csv").write_text(f"path,side\n{min(exporting.jobs.photos.iterdir())},left")

    job = exporting.run({"to": "out", "where": {"sid": "left"}}, inputs=tmp_path / "m.csv")

    assert (job.state, "has no column" in job.error) == ("failed", True)
    assert exporting.attempted(job.id).exported.attempts == 1
