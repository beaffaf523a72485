"""One of several volumes is away, for longer than the lookback."""

import shutil
from collections import Counter

import pytest

from tests.support.nights import day, tick_of, write_photo


def whole(*numbers):
    return Counter(f"{n} {camera}/a 0" for n in numbers for camera in ("north", "south"))


@pytest.mark.parametrize("leaves", ["nothing", "an empty folder", "a dangling link"])
def test_a_cameras_lost_volume_warns_each_night_and_costs_no_row(nights, leaves):
    south, away = nights.cams / "south", nights.folder / "away"
    nights.add(lookback=1)
    for number in range(1, 6):
        nights.photo(number), nights.photo(number, "south/a")
    nights.night(1)

    south.rename(away)
    if leaves == "an empty folder":
        south.mkdir()
    elif leaves == "a dangling link":
        south.symlink_to(nights.folder / "mnt/footage")
    assert [nights.night(n) for n in (2, 3, 4)] == [["warning 2"], ["warning 3"], ["warning 4"]]
    assert str(south) in nights.reason()
    assert "Is its volume mounted?" in nights.reason()
    assert not whole(1) - nights.current()

    if leaves == "a dangling link":
        south.unlink()
    away.rename(south)
    nights.night(5)
    assert nights.current() == whole(1, 2, 3, 4, 5)


def test_the_days_of_a_lost_input_are_mended_however_old(nights):
    south, away = nights.folder / "other/south", nights.folder / "away"
    for number in range(1, 6):
        nights.photo(number), write_photo(south / f"{day(number)}/a.png", 0)
    nights.add(job={"inputs": [f"{nights.cams}/north/{{date}}", f"{south}/{{date}}"]}, lookback=1)

    south.rename(away)
    assert [nights.night(n) for n in (1, 2, 3)] == [["warning 1"], ["warning 2"], ["warning 3"]]
    away.rename(south)
    nights.night(4)

    assert nights.current() == whole(1, 2, 3, 4)


def test_a_camera_that_is_gone_for_good_is_let_go_as_the_message_says(nights):
    nights.add()
    nights.photo(1), nights.photo(1, "south/a"), nights.photo(2), nights.photo(3)
    nights.night(1)
    shutil.rmtree(nights.cams / "south")
    assert nights.night(2) == ["warning 2"]
    assert ".keep" in nights.reason()

    (nights.cams / "south").mkdir(), (nights.cams / "south/.keep").touch()

    assert nights.night(3) == ["succeeded 3", "succeeded 1"]
    assert nights.current() == Counter(f"{n} north/a 0" for n in (1, 2, 3))


def test_files_that_went_away_during_a_run_are_read_the_next_night(nights):
    nights.add()
    for number in (1, 2):
        nights.photo(number), nights.photo(number, "south/a")
    nights.moment = tick_of(1)
    nights.fire(), nights.list()
    (nights.cams / "south").rename(nights.folder / "away")
    nights.settle()
    (nights.folder / "away").rename(nights.cams / "south")

    assert nights.night(2) == ["succeeded 2", "succeeded 1"]
    assert nights.current() == whole(1, 2)


@pytest.mark.parametrize(("name", "more_runs"), [("corrupt", 0), ("missing", 1)])
def test_a_file_that_fails_for_good_is_not_tried_every_night(nights, name, more_runs):
    good = nights.photo(1)
    nights.photo(1, "north/corrupt", None)
    (nights.cams / f"{day(1)}.txt").write_text(f"{good}\n{good.with_stem(name)}\n")
    nights.add(job={"inputs": f"{nights.cams}/{{date}}.txt"})

    events = [event for number in (1, 2, 3, 4) for event in nights.night(number)]

    assert events.count("succeeded 1") == 1 + more_runs
