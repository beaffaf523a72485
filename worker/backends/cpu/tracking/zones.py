"""Counts the tracks that enter and leave a zone, and times their stay.

An object enters as soon as it is inside, however narrow the zone. It has left only once it is clear
of the zone, so jitter on an edge makes one visit.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

from skerry.schema.events import Event
from skerry.schema.places import Anchor, Point, leftness
from skerry.worker.backends.cpu.tracking.counting import Counter, Sighting


@dataclass(slots=True)
class _Visit:
    since: float
    until: float  # When it was last inside.
    outside: Sighting | None = None  # Its first sighting after that.
    missed_at: float | None = None  # The first frame since its last box that had none.


class ZoneCounter(Counter):
    def __init__(
        self, name: str, zone: Sequence[Point], anchor: Anchor, seconds: float, patience: float
    ) -> None:
        super().__init__(name, zone, anchor, seconds)
        self._patience = patience
        self._corners = np.array(zone, np.float32)
        self._visits: dict[int, _Visit] = {}

    def flush(self) -> list[list[Event] | None]:
        for track, visit in list(self._visits.items()):
            if visit.outside or visit.missed_at is not None:
                self._leave(self._last[track])
        return super().flush()

    def _observe(self, seen: dict[int, Sighting]) -> None:
        time = self._now.time
        for track, visit in list(self._visits.items()):
            if visit.missed_at is not None and time - visit.missed_at >= self._patience:
                self._leave(self._last.pop(track))
            elif track in seen:
                visit.missed_at = None
            elif visit.missed_at is None:
                visit.missed_at = time
        super()._observe(seen)

    def _fit(self, size: tuple[int, int] | None) -> None:
        super()._fit(size)
        self._corners = np.array(self._points, np.float32)

    def _move(self, before: Sighting | None, now: Sighting) -> None:
        depth = self._depth(now.point)
        for since, until in self._stays(before or now, now, depth):
            if now.track not in self._visits:
                self._report("enter", now)
                self._visits[now.track] = _Visit(since, until)
            visit = self._visits[now.track]
            visit.until, visit.outside = until, None
        if depth < 0 and now.track in self._visits:
            visit = self._visits[now.track]
            visit.outside = visit.outside or now
            if -depth >= now.margin:
                self._leave(now)

    def _stays(
        self, before: Sighting, now: Sighting, depth: float
    ) -> Iterator[tuple[float, float]]:
        """The times between two sightings in which the object was inside."""
        (x, y), time = before.point, before.frame.time
        across, down, seconds = now.point[0] - x, now.point[1] - y, now.frame.time - time
        if before is not now and math.hypot(across, down) < abs(depth):  # It met no edge.
            if depth > 0:
                yield time, now.frame.time
            return
        cuts = {0.0, 1.0}
        for start, end in pairwise([*self._points, self._points[0]]):
            first, last = leftness(start, end, before.point), leftness(start, end, now.point)
            if first * last < 0:
                cuts.add(first / (first - last))
        for first, last in pairwise(sorted(cuts)):
            middle = (first + last) / 2
            if self._depth((x + across * middle, y + down * middle)) >= 0:
                yield time + seconds * first, time + seconds * last
        if depth >= 0:
            yield now.frame.time, now.frame.time

    def _depth(self, point: Point) -> float:
        """How far it is from the nearest edge. Below 0 outside."""
        return float(cv2.pointPolygonTest(self._corners, point, True))

    def _leave(self, last: Sighting) -> None:
        visit = self._visits.pop(last.track)
        self._report("leave", visit.outside or last, round(max(visit.until - visit.since, 0), 3))

    def _forget(self, last: Sighting) -> None:
        if last.track in self._visits:
            self._leave(last)
