"""A schedule that runs on another's days."""

from collections import Counter

import pytest

from skerry.errors import ConflictError, NotFoundError, UsageError
from skerry.schema.schedules import ScheduleChanges
from tests.support.nights import day


def test_a_day_that_changes_upstream_runs_again_and_an_empty_selection_succeeds(nights):
    nights.add(job={"webhook": None})
    nights.add("second", after="cams", label="1", where="camera=north")
    nights.photo(1, channel=1), nights.photo(1, "south/a", 1), nights.photo(2), nights.photo(3)
    assert (nights.night(1), nights.night(2)) == (["succeeded 1"], ["succeeded 2"])
    assert nights.current("second") == Counter(["1 north/a 1"])

    nights.photo(1, channel=2), nights.photo(2, "north/late", 1)

    assert sorted(nights.night(3)) == ["succeeded 1", "succeeded 2", "succeeded 3"]
    assert nights.current("second") == Counter(["2 north/late 1"])


def test_earlier_days_wait_for_a_backfill_and_a_pause_loses_none(nights):
    nights.add(job={"webhook": None})
    nights.photo(1), nights.photo(2)
    nights.night(1)
    nights.add("second", after="cams")
    nights.schedules.pause("second")
    assert nights.night(2) == []
    nights.schedules.resume("second")
    assert nights.settle() == ["succeeded 2"]

    nights.schedules.backfill("second", day(1), day(3))

    assert nights.settle() == ["succeeded 1", "succeeded 2"]
    assert nights.reason("second") == f"cams has no answer for {day(3)}"


def test_circles_and_loose_ends_are_refused(nights):
    nights.add()
    nights.add("second", after="cams")

    with pytest.raises(UsageError, match="circle: cams after second after cams"):
        nights.schedules.revise("cams", ScheduleChanges(after="second"))
    with pytest.raises(UsageError, match="circle: me after me"):
        nights.add("me", after="me")
    with pytest.raises(NotFoundError, match="after: there is no schedule"):
        nights.add("third", after="none")
    with pytest.raises(UsageError, match=r"where: no input has the field \{site\}"):
        nights.add("third", after="second", where="site=a")
    with pytest.raises(UsageError, match="one day would replace"):
        nights.add("third", {"export": str(nights.folder / "lake")}, after="second")
    with pytest.raises(ConflictError, match="second runs after cams"):
        nights.schedules.remove("cams")
