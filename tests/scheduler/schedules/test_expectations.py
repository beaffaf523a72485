"""Which nights raise an alarm."""

from datetime import timedelta

import pytest

from skerry.errors import UsageError
from skerry.scheduler.monitoring.metrics import Metrics
from skerry.storage.monitoring import schedule_health
from tests.support.nights import day, tick_of


def test_a_silent_camera_warns_each_night_until_its_files_come(nights):
    nights.add(job={"expect": {"each": "camera"}})
    for number in (1, 2, 3, 4):
        nights.photo(number)
    nights.photo(1, "south/a")
    assert [nights.night(n) for n in (1, 2, 3)] == [["succeeded 1"], ["warning 2"], ["warning 3"]]
    (message,) = nights.messages
    assert (message["type"], message["data"]["day"]) == ("run.warning", str(day(3)))
    assert message["data"]["reason"] == "camera south has no files, of at least 1"
    assert nights.current()["3 north/a 0"] == 1

    nights.photo(2, "south/a"), nights.photo(4, "south/a"), nights.photo(4, "new/a")
    assert nights.night(4) == ["succeeded 4", "succeeded 2"]


@pytest.mark.parametrize(
    ("expect", "reason"),
    [
        ({"each": "camera"}, "camera mute has no files, of at least 1"),
        ({"each": "camera", "values": ["north", 7]}, "camera 7 has no files, of at least 1"),
        ({"min_files": 4}, "3 files, of at least 4"),
        ({"max_failure_rate": 0.3}, "1 of 3 items failed, over 30%"),
        (None, None),
    ],
)
def test_a_first_night_is_held_to_what_is_expected(nights, expect, reason):
    nights.add(job={"expect": expect})
    nights.photo(1), nights.photo(1, "north/b"), nights.photo(1, "north/c", None)
    (nights.cams / "mute").mkdir()

    assert nights.night(1) == ["warning 1" if reason else "succeeded 1"]
    assert nights.reason() == reason


def test_a_night_in_which_most_items_fail_is_no_success(nights):
    nights.add()
    nights.photo(1), nights.photo(1, "north/b", None), nights.photo(1, "north/c", None)

    assert nights.night(1) == ["warning 1"]
    assert nights.schedules.get("cams").last_success is None
    samples = [each for family in Metrics(nights.database).collect() for each in family.samples]
    state = {s.labels["state"]: s.value for s in samples if s.name.endswith("last_day_state")}
    assert state == {"succeeded": 0, "warning": 1, "empty": 0, "failed": 0}


def test_a_count_far_from_recent_nights_warns(nights):
    nights.add(job={"expect": {"max_change": 0.5}})
    for number, files in enumerate([4, 1, 4, 5, 1], 1):
        for index in range(files):
            nights.photo(number, f"north/{index}")

    states = [nights.night(number)[0].split()[0] for number in range(1, 6)]

    assert states == ["succeeded"] * 4 + ["warning"]
    assert "1 detections, where recent days had about 4" in nights.reason()


def test_a_night_that_never_started_shows(nights):
    def hours(moment):
        return schedule_health.of_all(nights.database, moment)[0].unstarted_seconds / 3600

    nights.add(missed="skip")
    late = tick_of(1) + timedelta(hours=2)
    assert (hours(tick_of(0)), hours(late)) == (0, 2)
    nights.firing.tick(late)  # It skips the tick.
    assert hours(late) == 2
    nights.night(2)
    assert hours(tick_of(2)) == 0


@pytest.mark.parametrize(
    ("job", "settings", "words"),
    [
        ({"expect": {"each": "camrea"}}, {}, "no input has the field {camrea}.*camera"),
        ({"expect": {"min_file": 1}}, {}, "min_files"),
        ({"export": "cams/north/{date}/out"}, {}, "among the job's inputs"),
        ({"export": "model.onnx/{date}"}, {}, "export"),
        ({}, {"lookback": "7h"}, "such as 7d"),
        ({}, {"label": "car"}, "go with `after`"),
    ],
)
def test_a_mistake_is_refused_when_the_schedule_is_added(nights, monkeypatch, job, settings, words):
    monkeypatch.chdir(nights.folder)
    with pytest.raises(UsageError, match=words):
        nights.add(job=job, **settings)
