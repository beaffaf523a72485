"""What a schedule's `keep` deletes and spares, with the test in the place of the workers."""

import shutil
from datetime import timedelta

import pytest

from skerry.errors import UsageError
from skerry.scheduler.jobs.planner import plan
from skerry.scheduler.schedules.retention import Retention
from skerry.schema.records import JobState
from skerry.schema.schedules import ScheduleSpec
from skerry.storage.db.database import now
from skerry.storage.gc import deletion
from skerry.storage.jobs import jobs
from skerry.storage.queue import commits
from skerry.storage.results.result_rows import NewResult
from skerry.storage.schedules import expiry
from tests.support.queue import DIGEST, PROVENANCE, claim
from tests.support.schedules import firing, history, new_schedule, utc


@pytest.fixture
def cams(tmp_path):
    return tmp_path / "cams"


def schedule(database, inputs, *photos, **fields):
    for path in photos:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"photo")
    new_schedule(database, "2027-05-02", inputs=str(inputs), settle_seconds=0, **fields)


def night(database, *, failing=(), cancelled=False):
    firing(database).tick(utc("2027-05-02 02:00") + timedelta(days=len(history(database))))
    job = history(database)[-1].job
    plan(database, job, jobs.spec_of(database, job), 60)
    if cancelled:
        jobs.end(database, job, JobState.CANCELLED, None)
    while lease := claim(database, queue="skerry.cpu"):
        rows = [
            NewResult(s, 0, error="unreadable") if s in failing else NewResult(s, 0, outputs={})
            for s in lease.sources
        ]
        commits.commit(database, lease, commits.Outcome(rows, PROVENANCE, len(rows), 0.001))


def left(database, days_later=0, retention=None):
    """The nights, from 1, whose jobs remain after a round of retention."""
    (retention or Retention(database)).apply(now() + timedelta(days=days_later))
    with database.read() as connection:
        there = set(connection.exec_driver_sql("SELECT id FROM jobs").scalars())
    return [number for number, run in enumerate(history(database), 1) if run.job in there]


def test_nothing_goes_unless_asked_for(database, cams):
    schedule(database, cams, cams / "a.jpg")
    night(database), night(database)

    assert left(database, 9000) == [1, 2]


def test_old_jobs_go_but_the_last_result_of_a_file_and_the_history_stay(database, cams):
    schedule(database, cams, cams / "a.jpg", keep="30d")
    night(database), night(database), night(database)

    assert left(database, 29) == [1, 2, 3]
    assert left(database, 31) == [3]
    assert [run.kept_for for run in history(database)] == [None, None, str(cams / "a.jpg")]
    assert [run.counts.ok for run in history(database)] == [1, 1, 1]


def test_failures_do_not_push_out_the_good_runs(database, cams):
    schedule(database, cams, cams / "a.jpg", keep=2, keep_strictly=True)
    for cancelled in (False, False, False, True, True, True):
        night(database, cancelled=cancelled)

    assert left(database) == [2, 3, 5, 6]


def test_a_failed_row_does_not_stand_in_for_a_good_one(database, cams, monkeypatch):
    monkeypatch.setattr(expiry, "SETS_AT_ONCE", 1)
    schedule(database, cams, cams / "a.jpg", cams / "b.jpg", keep=1)
    night(database)
    night(database, failing=[str(cams / "b.jpg")])
    night(database, failing=[str(cams / "b.jpg")])
    assert left(database) == [1, 3]

    night(database)
    assert left(database) == [4]


def test_a_day_stays_until_its_files_are_gone_and_not_just_unmounted(database, cams):
    schedule(database, cams / "{date}", *(cams / f"2027-05-0{d}/a.jpg" for d in (1, 2, 3)), keep=1)
    night(database), night(database), night(database)
    retention = Retention(database)
    assert left(database, 0, retention) == [1, 2, 3]

    away = cams.rename(cams.with_name("away"))
    assert left(database, 1, retention) == [1, 2, 3]
    cams.mkdir()
    assert left(database, 2, retention) == [1, 2, 3]

    away.replace(cams)
    shutil.rmtree(cams / "2027-05-02")
    assert left(database, 3, retention) == [1, 3]
    assert history(database)[1].kept_for is None


def test_a_file_is_forgotten_with_its_last_result(database, cams):
    schedule(database, cams, cams / "a.jpg", cams / "b.jpg", keep=1)
    night(database)
    away = (cams / "b.jpg").rename(cams.with_name("b.jpg"))
    night(database)
    assert left(database) == [2]

    away.rename(cams / "b.jpg")
    night(database)

    counts = history(database)[-1].counts
    assert (counts.new, counts.unchanged) == (1, 1)


def test_strictly_even_an_only_result_goes(database, cams):
    schedule(database, cams, cams / "a.jpg", keep="1d", keep_strictly=True)
    night(database)

    assert left(database, 2) == []


def test_the_next_beat_finishes_a_deletion_that_was_cut_short(database, cams, monkeypatch):
    schedule(database, cams, cams / "a.jpg", keep=1)
    night(database), night(database)
    with monkeypatch.context() as dying:
        dying.setattr(deletion, "_remove_sources", lambda *_: 1 / 0)
        assert left(database) == [1, 2]

    assert left(database) == [2]


@pytest.mark.parametrize("keep", [0, "0", "0d", -1, 1.5, True, "", "30 days", "1y"])
def test_a_retention_that_keeps_nothing_or_means_nothing_is_refused(keep):
    with pytest.raises(UsageError, match="keep: must be a number of runs"):
        ScheduleSpec.parse(
            name="a", job={"graph": DIGEST, "inputs": "/a"}, cron="@daily", keep=keep
        )
