"""A released schedule gains a revision, and its days their answers."""

from contextlib import closing
from datetime import date

from sqlalchemy import text

from skerry.scheduler.schedules.managing import Schedules
from skerry.storage.db.database import Database
from tests.storage.migrations.test_result_sets import Old
from tests.support.queue import DIGEST
from tests.support.schedules import firing, history, utc

SETTINGS = {"cron": "0 2 * * *", "tz": "UTC", "dataset": None, "days_ago": 1}
SETTINGS |= {"missed": "latest", "overlap": "skip", "settle_seconds": 60}


def may(number):
    return date(2026, 5, number)


def released(old, name, inputs, runs):
    spec = SETTINGS | {"name": name, "job": {"graph": DIGEST, "inputs": [inputs]}}
    ticks = {"next_run": utc("2099-01-01 02:00"), "next_day": may(20)}
    old.add("schedules", name=name, spec=spec, graph_digest=DIGEST, **ticks)
    for job, first, last, state, more in runs:
        if job:
            old.job(job, [(f"/cams/{last}/a.jpg", 0)])
        span = {"first_day": may(first), "day": may(last)}
        old.add("runs", schedule=name, trigger="cron", job=job, state=state, ok=1, **span, **more)


def test_each_day_gets_its_last_good_run_unless_that_has_files_of_other_days(database_url):
    with closing(Database(database_url, prepare=False)) as raw, raw.write() as connection:
        old = Old(connection, "0015")
        nights = [
            ("first", 1, 1, "succeeded", {}),
            ("again", 1, 1, "succeeded", {}),
            ("broke", 1, 1, "failed", {}),
            ("left", 2, 2, "succeeded", {"deferred": 1}),
            ("took", 3, 3, "succeeded", {}),
            ("both", 4, 5, "succeeded", {}),
            (None, 6, 7, "waiting", {}),
        ]
        released(old, "cams", "/cams/{date}", nights)
        whole = [("older", 1, 1, "succeeded", {}), ("newer", 2, 3, "succeeded", {})]
        released(old, "whole", "/cams", whole)

    with closing(Database(database_url)) as database:
        with database.read() as connection:
            rows = connection.execute(text("SELECT schedule, job_id FROM current_items")).all()
        days = Schedules(database).days("cams")
        firing(database).tick(utc("2098-12-31 12:00"))

        assert sorted(rows) == [("cams", "again"), ("cams", "left"), ("whole", "newer")]
        assert [day.job for day in days] == ["again", "left", None, None, None]
        assert all("backfill" in day.reason for day in days[2:])
        last = [(run.first_day.day, run.day.day, run.state) for run in history(database)[-2:]]
        assert last == [(7, 7, "running"), (6, 6, "waiting")]
        assert [each.number for each in Schedules(database).history("cams")] == [1]
