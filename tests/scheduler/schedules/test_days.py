"""Each day has one current answer, whatever happens to its files."""

import os
import shutil
from collections import Counter
from datetime import timedelta

import pytest

from skerry.access.projects import Actor, acting
from skerry.scheduler.jobs.planner import plan
from skerry.scheduler.schedules.retention import ClockWatch, Retention
from skerry.storage.jobs import days, jobs
from skerry.storage.monitoring import schedule_health
from tests.support.nights import Nights, day, tick_of, write_photo
from tests.support.processes import wait_until
from tests.support.schedules import history


def once(*lines):
    return Counter(lines)


def test_late_corrected_and_deleted_files_reach_their_own_day(tmp_path, database_url, monkeypatch):
    monkeypatch.setenv("SKERRY_DATABASE_URL", database_url)
    nights = Nights(tmp_path)
    nights.add(job={"expect": {"each": "camera", "max_change": 5}})
    nights.add("second", after="cams", label="2")
    nights.photo(1), nights.photo(2)
    doomed = nights.photo(1, "north/b")
    nights.night(1), nights.night(2)

    nights.photo(1, "north/late", 1), nights.photo(2, channel=2), nights.photo(3), doomed.unlink()
    nights.night(3)
    nights.schedules.backfill("cams", day(1), day(3))
    nights.settle()

    assert nights.current() == once("1 north/a 0", "1 north/late 1", "2 north/a 2", "3 north/a 0")
    assert nights.current("second") == once("2 north/a 2")
    assert schedule_health.of_all(nights.database, tick_of(3))[0].days == {"succeeded": 3}
    nights.database.close()


def test_an_unchanged_day_costs_no_job_and_an_old_one_no_look(nights):
    nights.add(lookback="2d")
    for number in (1, 3, 4):
        nights.photo(number)
    assert [nights.night(n) for n in (1, 2, 3)] == [["succeeded 1"], ["empty 2"], ["succeeded 3"]]

    nights.photo(1, "north/too-late"), nights.photo(2)

    assert nights.night(4) == ["succeeded 4", "succeeded 2"]
    assert nights.jobs() == 5


def test_a_failed_day_is_tried_again_and_keeps_its_last_good_answer(nights):
    nights.add()
    for number in (1, 2, 3, 4):
        nights.photo(number)
    nights.night(1)

    nights.photo(1, channel=None)
    assert nights.night(2) == ["succeeded 2", "failed 1"]
    assert nights.night(3) == ["succeeded 3", "failed 1"]
    assert nights.current()["1 north/a 0"] == 1
    nights.photo(1, channel=1)
    assert nights.night(4) == ["succeeded 4", "succeeded 1"]
    assert [each for each in nights.current() if each[0] == "1"] == ["1 north/a 1"]


@pytest.mark.parametrize("leaves_a_folder", [False, True])
def test_a_lost_mount_fails_its_nights_and_loses_nothing(nights, leaves_a_folder):
    nights.add(lookback=1)
    for number in range(1, 6):
        nights.photo(number)
    nights.night(1)

    nights.cams.rename(nights.folder / "away")
    if leaves_a_folder:
        nights.cams.mkdir()
    assert [nights.night(n) for n in (2, 3, 4)] == [["failed 2"], ["failed 3"], ["failed 4"]]
    assert "Is its volume mounted?" in nights.messages[0]["data"]["reason"]
    assert nights.current() == once("1 north/a 0")

    (nights.folder / "away").rename(nights.cams)
    nights.night(5)
    assert nights.current() == once(*(f"{n} north/a 0" for n in range(1, 6)))


def test_one_cameras_lost_mount_takes_nothing_from_earlier_days(nights):
    nights.add(job={"expect": {"each": "camera"}})
    nights.photo(1), nights.photo(1, "south/a"), nights.photo(2)
    nights.night(1)
    (nights.cams / "south").rename(nights.folder / "away")
    (nights.cams / "south").mkdir()

    assert nights.night(2) == ["warning 2"]
    nights.schedules.run_now("cams", day(1))
    assert nights.settle() == ["failed 1"]
    assert nights.current() == once("1 north/a 0", "1 south/a 0", "2 north/a 0")


def test_an_emptied_day_loses_its_answer_and_an_archived_one_does_not(nights):
    nights.add(job={"export": f"{nights.folder}/lake/{{date}}"})
    emptied, archived, _ = (nights.photo(number) for number in (1, 2, 3))
    nights.night(1), nights.night(2)

    emptied.unlink(), shutil.rmtree(archived.parent)

    assert nights.night(3) == ["succeeded 3", "empty 1", "empty 2"]
    assert nights.current() == once("2 north/a 0", "3 north/a 0")
    delivered = sorted(path.parent.name for path in nights.folder.glob("lake/*/*.jsonl"))
    assert delivered == [str(day(2)), str(day(3))]


def test_a_deferred_file_goes_to_its_own_day_even_with_no_lookback(nights):
    nights.add(lookback=0, settle_seconds=3600)
    nights.photo(1), nights.photo(2), nights.photo(3)
    late = nights.photo(1, "north/late", settled=False)
    nights.night(1)
    assert history(nights.database)[0].counts.deferred == 1

    assert nights.night(2) == ["succeeded 2"]
    os.utime(late, (1e9, 1e9))
    assert nights.night(3) == ["succeeded 3", "succeeded 1"]
    assert nights.current() == once("1 north/a 0", "1 north/late 0", "2 north/a 0", "3 north/a 0")


def test_inputs_with_no_date_have_one_answer_in_all(nights):
    nights.photo(1)
    nights.add(job={"inputs": nights.cams})
    nights.add("second", after="cams")

    nights.night(1), nights.night(2)

    assert nights.current() == nights.current("second") == once("2 north/a 0")


def test_an_older_run_that_ends_last_does_not_take_the_day_back(nights):
    nights.add(overlap="allow")
    nights.photo(1)
    older, newer = (nights.schedules.run_now("cams", day(1)) for _ in range(2))
    nights.firing.tick(nights.moment)

    for run in (newer, older):
        job = nights.schedules.run("cams", run.id).job
        plan(nights.database, job, jobs.spec_of(nights.database, job), 60)
        while nights.runner.run_next(queue="skerry.cpu"):
            pass

    assert [run.state for run in history(nights.database)] == ["succeeded"] * 2
    assert nights.schedules.days("cams")[0].job == nights.schedules.run("cams", newer.id).job


def test_a_pause_holds_a_backfill_and_cancel_drops_it(nights):
    nights.add()
    nights.schedules.backfill("cams", day(-5), day(-4))
    nights.schedules.pause("cams")
    assert nights.settle() == []
    nights.schedules.resume("cams")
    assert nights.settle() == ["empty -5", "empty -4"]

    nights.schedules.backfill("cams", day(-3), day(-2))
    nights.schedules.cancel("cams")
    assert nights.settle() == []


def test_a_clock_that_jumps_a_month_ahead_costs_no_night(nights):
    nights.add()
    nights.photo(1)
    nights.night(1)
    nights.moment = tick_of(32)
    nights.step(), nights.step()
    assert schedule_health.of_all(nights.database, tick_of(1))[0].is_ahead

    nights.night(1)
    nights.photo(2), nights.photo(3)

    assert (nights.night(2), nights.night(3)) == (["succeeded 2"], ["succeeded 3"])
    assert [each.day for each in nights.schedules.days("cams")] == [day(1), day(2), day(3)]


def test_a_clock_that_jumps_back_drops_no_answer(nights):
    nights.add()
    for number in (1, 2, 3, 4):
        nights.photo(number)
    nights.night(1), nights.night(2), nights.night(3)

    assert nights.night(-400) == []
    assert nights.night(4) == ["succeeded 4"]
    assert nights.current() == once(*(f"{n} north/a 0" for n in (1, 2, 3, 4)))


def test_retention_leaves_an_answer_whose_files_a_later_day_has_too(nights):
    (nights.folder / "lists").mkdir()
    for number in (1, 2):
        (nights.folder / f"lists/{day(number)}.txt").write_text(str(nights.cams / "a/b/c.png"))
    write_photo(nights.cams / "a/b/c.png", 0)
    nights.add(job={"inputs": f"{nights.folder}/lists/{{date}}.txt"}, keep=1)
    nights.schedules.run_now("cams", day(1))
    nights.night(1), nights.night(2)

    Retention(nights.database).apply(tick_of(2))

    assert (nights.jobs(), nights.current()) == (2, once("1 a/c 0", "2 a/c 0"))


def test_retention_waits_for_an_hour_after_the_clock_jumps():
    watch, start = ClockWatch(), tick_of(1)
    readings = [(0, 0), (5, 5), (30 * 86_400, 10), (15, 15), (3600, 3600), (3700, 3700)]

    trusted = [watch.trusts(start + timedelta(seconds=wall), steady) for wall, steady in readings]

    assert trusted == [True, True, False, False, False, True]


def test_beats_threads_look_back_within_each_project(nights):
    def night(number):
        for actor in actors:
            with acting(actor):
                nights.firing.tick(tick_of(number))
                nights.lookback.start_due()
        wait_until(lambda: not any(map(unlooked, actors)), "the lookback")
        for _ in range(2):
            nights.list(), nights.work()
            for actor in actors:
                with acting(actor):
                    nights.firing.tick(tick_of(number))

    def unlooked(actor):
        with acting(actor), nights.database.read() as connection:
            return days.schedules_to_look_at(connection)

    actors = [Actor("default"), Actor("retail")]
    for actor in actors:
        with acting(actor):
            nights.add()
    with acting(actors[1]):
        nights.add("second", after="cams")
    nights.photo(1), nights.photo(2)
    night(1)
    nights.photo(1, "north/late")
    night(2), night(2)

    whole = once("1 north/a 0", "1 north/late 0", "2 north/a 0")
    assert [nights.current(name) for name in ("cams", "retail/cams", "retail/second")] == [
        whole
    ] * 3
    assert {message["data"]["schedule"] for message in nights.news()} == {"cams", "second"}
