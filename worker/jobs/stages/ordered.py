"""The second step of the ordered stage: runs one source's frames in order, one at a time.

A batch could change a network's last digits with its size, and a replay must repeat every one.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from time import perf_counter

from skerry.errors import OpError
from skerry.worker.graph.execution.executor import Executable, Member
from skerry.worker.graph.execution.ordered import OrderedRun
from skerry.worker.graph.kernels import Stamp
from skerry.worker.jobs.chunk import Work, milliseconds
from skerry.worker.jobs.pictures import store_pictures
from skerry.worker.jobs.run import ItemRunner, add_columns


class OrderedRunner(ItemRunner):
    """For one chunk."""

    def run(self, stream: Iterable[Work], *, one_at_a_time: bool) -> Iterator[Work]:
        self._held: deque[tuple[Work, float]] = deque()  # With the seconds that each has taken.
        self._plan: Executable | None = None  # The last frame's.
        return store_pictures(self._in_order(stream), self._artifacts)

    def _in_order(self, stream: Iterable[Work]) -> Iterator[Work]:
        ordered = OrderedRun()
        for work in stream:
            chunk, row = work.chunk, work.row
            if row is None or row.frame < 0:
                # Frames that are held when it gives way have not seen all that they look ahead to.
                if not (chunk.unfinished or chunk.lost.is_set()):
                    yield from self._finished(ordered.flush())
                yield work
                continue
            started = perf_counter()
            member = self._admit(work)
            if self._plan is None:  # No frame has run yet, so none is held.
                self._held.append((work, 0.0))
                yield from self._finished([member])
                continue
            self._plan.advance([member], self._plan.main)
            finished = ordered.push([member])
            self._held.append((work, perf_counter() - started))
            yield from self._finished(finished)

    def _admit(self, work: Work) -> Member:
        """A frame that has failed goes along, so that nodes which look ahead see time pass."""
        assert work.row is not None
        if self._pipeline.inputs.columns:
            add_columns(work)
        member = self._pipeline.admit(work.item) if work.item else Member().fail(OpError())
        if work.item:  # From here on the member has the pixels, for as long as a node needs them.
            work.item = replace(work.item, image=None, frame=None, carried=None)
        if not member.error:
            self._plan = member.executable
        elif self._plan:
            row = work.row
            size = (row.width, row.height) if row.width and row.height else None
            stamp = Stamp(row.frame, row.time or row.shown_at, size)
            member = self._plan.admit({}, stamp).fail(member.error)
        return member

    def _finished(self, members: Sequence[Member]) -> Iterator[Work]:
        for member in members:
            work, seconds = self._held.popleft()
            assert work.row is not None
            outputs = member.error or member.executable.finish(member)  # A branch may keep state.
            if work.row.frame < work.chunk.lease.next_frame:  # It was only replayed.
                continue
            if work.item:
                self._fill(work, work.row, outputs, milliseconds(seconds))
                work.item = None
            yield work
