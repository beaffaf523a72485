"""Counts the tracks that cross a line.

A crossing stands once the object is clear of the line on the far side, and is dropped if it gets
clear on the side that it came from. One that is still open when its frame must go stands too, and
the object then has to get clear before it can count again.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from skerry.schema.events import Event
from skerry.schema.places import Anchor, Point, leftness
from skerry.worker.backends.cpu.tracking.counting import Counter, Sighting


@dataclass(slots=True)
class _Passer:
    is_left: bool  # Where it was last seen.
    counts_as_left: bool
    was_clear: bool = False  # Since it was first seen or last counted.
    # Its first sighting after it last went over the line. None if it went beside an end.
    across: Sighting | None = None


class LineCounter(Counter):
    def __init__(self, name: str, line: Sequence[Point], anchor: Anchor, seconds: float) -> None:
        super().__init__(name, line, anchor, seconds)
        self._passers: dict[int, _Passer] = {}
        self._open: dict[int, Sighting] = {}  # By track, crossings that it may yet take back.

    def _move(self, before: Sighting | None, now: Sighting) -> None:
        start, end = self._points
        distance = leftness(start, end, now.point) / math.dist(start, end)
        if not distance:  # It is on neither side yet, or still on the one that it came from.
            return
        is_left = distance > 0
        passer = self._passers.setdefault(now.track, _Passer(is_left, is_left))
        if before and is_left != passer.is_left:
            ends = leftness(before.point, now.point, start) * leftness(before.point, now.point, end)
            passer.is_left, passer.across = is_left, now if ends <= 0 else None
            if passer.across is None:
                self._open.pop(now.track, None)
            elif passer.was_clear and is_left != passer.counts_as_left:
                self._open[now.track] = now
        if abs(distance) >= now.margin:
            if passer.across and is_left != passer.counts_as_left:
                self._report("backward" if is_left else "forward", passer.across)
            passer.counts_as_left, passer.was_clear = is_left, True
            self._open.pop(now.track, None)

    def _release(self) -> list[Event] | None:
        frame = self._held[0]
        for seen in [seen for seen in self._open.values() if seen.frame is frame]:
            del self._open[seen.track]
            passer = self._passers[seen.track]
            self._report("forward" if passer.counts_as_left else "backward", seen)
            passer.counts_as_left, passer.was_clear = not passer.counts_as_left, False
        return super()._release()

    def _forget(self, last: Sighting) -> None:
        self._passers.pop(last.track, None)
        self._open.pop(last.track, None)
