"""What a job says of its time and of what holds it up, and how it is found by name."""

from datetime import timedelta

import pytest
from sqlalchemy import update

from skerry.cli.tables.job_tables import show_job
from skerry.schema.records import JobFilter, Worker
from skerry.storage.db.database import now
from skerry.storage.jobs import jobs, workers
from skerry.storage.monitoring import health
from skerry.storage.queue import control
from skerry.storage.tables import BeatRow
from tests.support.queue import claim, commit, names, new_job


def let_it_have_run(database, job, seconds):
    end = now()
    with database.write() as connection:
        jobs.change(connection, job, started_at=end - timedelta(seconds=seconds), finished_at=end)


def test_the_time_and_the_rate_cover_every_try(database, capsys):
    job = new_job(database, names(40))
    for seconds in (10, 6):
        claim(database)
        control.cancel(database, job)
        let_it_have_run(database, job, seconds)
        waiting = control.retry(database, job)
    while lease := claim(database):
        commit(database, lease)
    let_it_have_run(database, job, 4)

    show_job(jobs.get(database, job))

    assert waiting.seconds == pytest.approx(16, abs=0.01)
    printed = capsys.readouterr().out
    assert "20.0 s" in printed
    assert "2.0 items a second" in printed


def test_a_stalled_beat_is_named_until_it_is_back(database):
    facts = {"device": "cpu", "hardware": "", "cores": "0", "processes": 1, "version": "1"}
    workers.report(database, Worker(name="one", started_at=now(), **facts), "cpu")
    job = new_job(database, [], last=False)
    health.note_beat(database, "host")
    with database.write() as connection:
        connection.execute(update(BeatRow).values(seen=BeatRow.seen - 60))

    assert "skerry beat" in jobs.get(database, job).notice
    assert "skerry beat" in workers.beat_trouble(database)
    health.note_beat(database, "host")
    assert (jobs.get(database, job).notice, workers.beat_trouble(database)) == (None, None)


def test_a_part_of_a_name_is_plain_text_in_any_case(database):
    for name in ("Zürich north", "100% (a.b)", "100 axb"):
        new_job(database, names(1), name=name)

    def found(part):
        return [job.name for job in jobs.latest(database, 9, JobFilter(name_contains=part))]

    assert found("üRICH N") == ["Zürich north"]
    assert found("a.b") == found("0% (") == ["100% (a.b)"]
    assert found("\\") == found("_") == found("\0") == []
