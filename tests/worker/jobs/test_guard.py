"""The guard names what a process is about to do, and refuses what has killed too many."""

import pytest

from skerry.errors import MediaError, UnavailableError
from skerry.storage.queue import leases, recovery
from skerry.storage.queue.leases import Lease, LeasedJob, Suspect
from skerry.worker.jobs.chunk import Guard


def guard_of(notes=None, **history):
    lease = Lease("job", 1, 1, LeasedJob(None), numbers=[7], sources=["/a.mp4"], **history)
    notes = [] if notes is None else notes
    return Guard(lease, lambda *note: notes.append(note), timeout=30)


def test_each_step_is_noted_with_its_time_limit():
    guard = guard_of(notes := [])

    guard.opening(7)
    guard.decoding(7, 2)
    guard.running(7, 2)
    guard.between_items()
    guard.committing(overlapped=True)
    guard.committing(overlapped=False)

    items = [("7:-1", 30), ("7:-5", 30), ("7:2", 30)]
    assert notes == [*items, ("writing", 30), ("writing", 600), ("writing", 0)]


def test_only_what_two_deaths_point_to_is_refused():
    twice, once = Suspect(2, "crashed"), Suspect(1, "crashed")
    guard = guard_of(suspects={"7:2": twice, "7:3": once, "7:-7": twice})

    guard.opening(7)
    guard.decoding(7, 2)
    assert guard.running(7, 2) == "the process crashed, in 2 tries"
    assert guard.running(7, 3) is None
    with pytest.raises(MediaError, match="in 2 tries"):
        guard.decoding(7, 4)


def test_a_source_fails_after_sixteen_expired_leases():
    guard_of(expiries=15).opening(7)

    with pytest.raises(MediaError, match="16 workers fell silent"):
        guard_of(expiries=2 * leases.EXPIRIES_TO_SPLIT).opening(7)


@pytest.mark.parametrize(
    ("history", "one_at_a_time", "may_read_ahead"),
    [
        ({}, False, True),
        ({"attempts": 3}, False, True),
        ({"expiries": 1}, False, False),
        ({"suspects": {recovery.LOADING: Suspect(1, "crashed")}}, True, False),
    ],
)
def test_a_chunk_that_has_met_trouble_goes_carefully(history, one_at_a_time, may_read_ahead):
    guard = guard_of(**history)

    assert (guard.one_at_a_time, guard.may_read_ahead) == (one_at_a_time, may_read_ahead)


def test_a_failing_server_puts_a_chunk_off_four_times():
    error = MediaError("503")
    error.transient = True

    guard_of().unreadable(MediaError("not an image"))
    guard_of(attempts=4).unreadable(error)
    with pytest.raises(UnavailableError, match="503"):
        guard_of(attempts=3).unreadable(error)
