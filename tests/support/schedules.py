"""Schedules made straight in the database, on a clock that the test sets."""

from datetime import UTC, datetime

from skerry.access.policy import AccessPolicy
from skerry.scheduler.schedules.firing import Firing
from skerry.scheduler.schedules.managing import Schedules
from skerry.scheduler.schedules.ticks import Timetable
from skerry.schema.schedules import ScheduleSpec
from skerry.storage.schedules import schedules
from tests.support.queue import DIGEST


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def new_schedule(database, since, name="cams", *, inputs="/cams/{date}", policy=None, **fields):
    job = {"graph": DIGEST, "inputs": inputs}
    spec = ScheduleSpec.parse(name=name, job=job, **{"cron": "0 2 * * *", **fields})
    table = Timetable.starting(spec, utc(since))
    start = table.next_run, table.next_day
    with database.write() as connection:
        schedules.save(connection, schedules.Checked(spec, "{}", {}, policy), start)
        schedules.change(connection, name, ticked_at=utc(since))


def under(*roots):
    return AccessPolicy(roots=tuple(map(str, roots)), hidden=(), hosts=())


def firing(database, *roots):
    return Firing(database, under(*roots))


def history(database, name="cams"):
    """Oldest first."""
    return Schedules(database).runs(name, 1000)[::-1]
