"""What passes between the steps: a stream of `Work`, each of which belongs to a `Chunk`."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from skerry.errors import MediaError, UnavailableError
from skerry.storage.queue import recovery
from skerry.storage.queue.leases import Lease, Segment
from skerry.storage.results.result_rows import NewResult
from skerry.worker.jobs.reuse import ReusePlan
from skerry.worker.media.items import Coding, Item


class Guard:
    """Applies the recovery policy to one chunk, so that the steps need not know it.

    They say what they are about to do. The guard writes that in the crash record, which also sets
    the time limit, and refuses what has killed too many processes.
    """

    def __init__(self, lease: Lease, note: Callable[[str, float], None], timeout: float) -> None:
        self._lease, self._note, self._timeout = lease, note, timeout
        # After a death the items go one at a time, so that the next shows which is to blame.
        self.one_at_a_time = bool(lease.suspects)
        # After an expiry too, nothing is read ahead: neither a file, nor the next chunk.
        self.may_read_ahead = not (lease.suspects or lease.expiries)

    def reading(self, number: int) -> None:
        self._note(recovery.item_key(number, -1), self._timeout)

    def opening(self, number: int) -> None:
        """Raises MediaError if the source must not be tried again."""
        self.reading(number)
        lease = self._lease
        if reason := recovery.crash_reason(lease, number, -1) or recovery.expiry_reason(lease):
            raise MediaError(reason)

    def decoding(self, number: int, index: int) -> None:
        """A decoder's crash is held against this one frame or page, and not the whole file."""
        if reason := self.running(number, recovery.decoding(index)):
            raise MediaError(reason)

    def running(self, number: int, index: int) -> str | None:
        """Returns the reason if the item must not be tried again."""
        if self.one_at_a_time and (reason := recovery.crash_reason(self._lease, number, index)):
            return reason
        self._note(recovery.item_key(number, index), self._timeout)
        return None

    def unreadable(self, error: MediaError) -> None:
        """Raises UnavailableError if the chunk should be put off, rather than the file fail."""
        if error.transient and recovery.waits_for_servers(self._lease):
            raise UnavailableError(str(error)) from None

    def between_items(self) -> None:
        self._note(recovery.WRITING, self._timeout)

    def committing(self, *, overlapped: bool) -> None:
        """A commit may wait for long, but the next chunk's items must keep a limit."""
        self._note(recovery.WRITING, max(self._timeout, 600) if overlapped else 0)


@dataclass(eq=False)
class Chunk:
    """A leased chunk, and what the steps have found out about it."""

    lease: Lease
    lost: threading.Event  # Set once the lease is void.
    guard: Guard
    reuse: ReusePlan
    started: float
    must_stop: Callable[[], bool] = lambda: False  # The worker is drained, or told to stop.
    is_outranked: Callable[[], bool] = lambda: False
    gave_way: bool = False
    followed: float | None = None  # When the next chunk began. From then on, time is that one's.
    full: bool = False  # Whether its rows are as many as one transaction should take.
    # The read step fills these in.
    sources_read: int = 0
    splits: dict[int, list[Segment]] = field(default_factory=dict)  # By the source's number.
    skipped: dict[str, str] = field(default_factory=dict)  # With the reason.
    after_reading: dict[str, str] = field(default_factory=dict)  # Preloaded files' fingerprints.
    unfinished: bool = False  # Of a segment that gave way before its last frame.

    def gives_way(self, *, to_jobs: bool = True) -> bool:
        """Whether to hand back what is left of it. Ask between items."""
        self.gave_way = self.gave_way or self.must_stop() or (to_jobs and self.is_outranked())
        return self.gave_way


@dataclass(slots=True)
class Work:
    """One item on its way. `read` starts its row, `run` completes it, and `commit` stores it."""

    chunk: Chunk
    row: NewResult | None  # None marks the chunk's end.
    item: Item | None = None  # None once the row is complete.
    # A frame's outputs of the role `picture`, until `store_pictures` has encoded them.
    pictures: dict[str, Any] | None = None
    coding: Coding | None = None
    earlier: NewResult | None = None  # The frame's record from the stage before, with its times.
    is_midway: bool = False  # Whether the next row belongs to the same piece of video.


def milliseconds(seconds: float) -> float:
    return int(seconds * 1e6) / 1000  # Quicker than `round`.
