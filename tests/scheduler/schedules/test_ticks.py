"""Which ticks fire, on a simulated clock."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta

import pytest
from sqlalchemy import select

from skerry.scheduler.schedules.managing import Schedules
from skerry.schema.cron import Cron
from skerry.schema.records import JobState
from skerry.storage.jobs import jobs
from skerry.storage.schedules import schedules
from skerry.storage.tables import JobRow
from tests.support.schedules import firing, history, new_schedule, utc

# For policies, which are the same code on both databases.
sqlite_only = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def half_past_two_in_berlin(day):
    """Summer time in 2027 runs from 28 March to 31 October, and changes at 01:00 UTC."""
    if day == date(2027, 3, 28):
        return utc(f"{day} 01:00")  # There is no 02:30, and this is 03:00.
    summer = date(2027, 3, 28) < day <= date(2027, 10, 31)  # The first of the two 02:30s.
    return utc(f"{day} 00:30" if summer else f"{day} 01:30")


def inputs_of(database, run):
    return jobs.spec_of(database, run.job).inputs


def test_two_racing_schedulers_fire_each_tick_of_a_year_once(database, monkeypatch):
    new_schedule(database, "2027-01-01", cron="30 2 * * *", tz="Europe/Berlin", overlap="allow")
    days = [date(2027, 1, 1) + timedelta(days=count) for count in range(365)]
    barrier, look = threading.Barrier(2, timeout=60), schedules.needing_attention

    def look_together(*arguments):
        rows = look(*arguments)
        barrier.wait()  # Both have seen the tick as due before either fires it.
        return rows

    def live_through_the_year(scheduler):
        for day in days:
            changing = day in (date(2027, 3, 28), date(2027, 10, 31))
            for time in ("00:30", "00:59", "01:00", "01:30", "02:30") if changing else ("01:30",):
                scheduler.tick(utc(f"{day} {time}"))
                barrier.wait()

    monkeypatch.setattr(schedules, "needing_attention", look_together)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(live_through_the_year, [firing(database), firing(database)]))

    runs = history(database)
    assert [run.tick for run in runs] == [half_past_two_in_berlin(day) for day in days]
    with database.read() as connection:
        made = dict(connection.execute(select(JobRow.id, JobRow.spec)).all())
    assert len(made) == 365
    folders = [[f"/cams/{day - timedelta(days=1)}"] for day in days]
    assert [made[run.job]["inputs"] for run in runs] == folders


@pytest.mark.parametrize(
    ("cron", "since", "expected"),
    [
        ("15 30 2 * * *", "2027-03-27 12:00", ["2027-03-28 01:00", "2027-03-29 00:30:15"]),
        ("15 30 2 * * *", "2027-10-30 12:00", ["2027-10-31 00:30:15", "2027-11-01 01:30:15"]),
        ("30 2 * * *", "2027-10-31 01:10", ["2027-11-01 01:30"]),
        ("@hourly", "2027-10-30 23:30", [f"2027-10-31 0{hour}:00" for hour in range(4)]),
        ("0 * * * *", "2027-03-27 23:30", [f"2027-03-28 0{hour}:00" for hour in range(4)]),
    ],
)
def test_a_time_of_day_fires_once_and_an_interval_keeps_its_pace_when_clocks_change(
    cron, since, expected
):
    moment = utc(since)
    ticks = [moment := Cron(cron, "Europe/Berlin").after(moment) for _ in expected]

    assert ticks == [utc(tick) for tick in expected]


@pytest.mark.parametrize(
    ("missed", "entries"),
    [
        ("skip", "skipped 1, skipped 2, skipped 3, running 1, waiting 2, waiting 3, waiting 4"),
        ("latest", "skipped 1, skipped 2, running 1, waiting 2, waiting 3, skipped 4"),
        ("all", "running 1, waiting 2, waiting 3, skipped 4"),
    ],
)
@sqlite_only
def test_ticks_missed_in_downtime_follow_the_policy(database, missed, entries):
    new_schedule(database, "2027-05-02", missed=missed)

    firing(database).tick(utc("2027-05-04 09:00"))
    firing(database).tick(utc("2027-05-05 02:00"))

    runs = history(database)
    assert ", ".join(f"{run.state} {run.day.day}" for run in runs) == entries
    assert all(run.reason for run in runs if run.state == "skipped")
    assert [inputs_of(database, run) for run in runs if run.job] == [("/cams/2027-05-01",)]


@sqlite_only
def test_millions_of_missed_ticks_make_a_short_history(database):
    new_schedule(database, "2027-05-02", cron="* * * * * *")

    firing(database).tick(utc("2027-08-01 12:00:00.5"))

    runs = history(database)
    skipped, last = runs[:101], runs[-1]
    assert [run.state for run in skipped] == ["skipped"] * 101
    assert skipped[-1].reason == "missed, with all ticks up to 2027-08-01 11:59:59"
    assert (last.tick, last.day) == (utc("2027-08-01 12:00"), date(2027, 7, 31))
    assert [run.day for run in runs[101:]] == [date(2027, 5, 1) + timedelta(n) for n in range(92)]


@pytest.mark.parametrize(
    ("overlap", "second", "days"),
    [
        ("skip", "skipped", [[1], [2]]),
        ("queue", "waiting", [[1], [2]]),
        ("allow", "running", [[1], [2], [3]]),
    ],
)
def test_a_tick_during_a_run_follows_the_policy(database, overlap, second, days):
    new_schedule(database, "2027-05-02", overlap=overlap, inputs="/{date:%-d}")
    firing(database).tick(utc("2027-05-02 02:00"))
    firing(database).tick(utc("2027-05-03 02:00"))
    assert history(database)[1].state == second

    jobs.end(database, history(database)[0].job, JobState.CANCELLED)
    firing(database).tick(utc("2027-05-04 02:00"))

    covered = [inputs_of(database, run) for run in history(database) if run.job]
    assert covered == [tuple(f"/{day}" for day in some) for some in days]


@pytest.mark.parametrize(
    ("fields", "second_tick", "days"),
    [
        ({"cron": "0 2 * * MON-FRI"}, "2027-05-10 02:00", ["/07", "/08", "/09"]),
        ({"days_ago": 0}, "2027-05-08 02:00", ["/07", "/08"]),
    ],
)
@sqlite_only
def test_a_tick_covers_the_days_that_the_last_left_open(database, fields, second_tick, days):
    new_schedule(database, "2027-05-07", overlap="allow", inputs="/{date:%d}", **fields)

    firing(database).tick(utc("2027-05-07 02:00"))
    firing(database).tick(utc(second_tick))

    assert [inputs_of(database, run) for run in history(database)[1:]] == [(day,) for day in days]


def test_a_pause_fires_nothing_and_leaves_its_days_in_the_history(database, monkeypatch):
    new_schedule(database, "2027-05-02")
    Schedules(database).pause("cams")
    firing(database).tick(utc("2027-05-03 02:00"))

    monkeypatch.setattr("skerry.scheduler.schedules.managing.now", lambda: utc("2027-05-04 09:00"))
    Schedules(database).resume("cams")
    firing(database).tick(utc("2027-05-05 02:00"))

    pause, run = history(database)
    assert (pause.state, pause.first_day.day, pause.day.day) == ("skipped", 1, 3)
    assert inputs_of(database, run) == ("/cams/2027-05-04",)


@sqlite_only
def test_a_faulty_schedule_says_so_and_does_not_stop_the_others(database):
    new_schedule(database, "2027-05-02", "broken")
    new_schedule(database, "2027-05-02")
    with database.write() as connection:
        spec = schedules.find(connection, "broken").spec | {"tz": "Mars/Olympus"}
        schedules.change(connection, "broken", spec=spec)

    firing(database).tick(utc("2027-05-02 02:00"))

    broken, sound = Schedules(database).all()
    assert "Mars/Olympus" in broken.notice
    assert sound.last_run.state == "running"
