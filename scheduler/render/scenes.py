"""What is drawn on a frame besides its own results: trails, lines, zones and running counts."""

from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from skerry.schema.clips import TRAIL_SECONDS, Place, TimedEvent
from skerry.schema.detections import Detection
from skerry.schema.places import Point, anchor_of

_LIT_SECONDS = 0.4  # For so long, a line or a zone shows that something has happened.
_MOST_STEPS = 256  # Of one trail.


@dataclass(frozen=True)
class Scene:
    """All in the source's pixels."""

    trails: dict[int, list[Point]]
    places: Sequence[Place]
    counts: dict[str, str]  # For each name of a line or a zone, in words.
    lit: frozenset[str]


class Scenes:
    """Follows one source. Its frames may be any of them, but come in their order."""

    def __init__(
        self,
        places: Sequence[Place],
        events: Iterator[TimedEvent],
        labels: Sequence[str],
    ) -> None:
        """With `labels`, only their events count."""
        self._events = (event for event in events if not labels or event["label"] in labels)
        self._coming = next(self._events, None)
        self._anchor = places[0].anchor if places else "center"
        self._is_zone = {place.name: len(place.points) > 2 for place in places}
        self._counts: Counter[tuple[str, str]] = Counter()
        self._latest: dict[str, float] = {}
        self._trails: dict[int, deque[tuple[float, Point]]] = {}

    def at(
        self, row: Mapping[str, Any], found: Sequence[Detection], places: Sequence[Place]
    ) -> Scene:
        now = row["time"] or 0
        while (event := self._coming) and event["frame"] <= row["frame"]:
            self._is_zone.setdefault(event["name"], event["kind"] in ("enter", "leave"))
            self._counts[event["name"], event["kind"]] += 1
            self._latest[event["name"]] = event["time"] or 0
            self._coming = next(self._events, None)
        lit = frozenset(name for name, then in self._latest.items() if now - then < _LIT_SECONDS)
        counts = {name: self._in_words(name) for name in self._is_zone}
        return Scene(self._trails_at(now, found), places, counts, lit)

    def _in_words(self, name: str) -> str:
        count = self._counts
        if not self._is_zone[name]:
            return f"{count[name, 'forward']:,} forward, {count[name, 'backward']:,} backward"
        entered = count[name, "enter"]
        return f"{entered - count[name, 'leave']:,} inside, {entered:,} entered"

    def _trails_at(self, now: float, found: Sequence[Detection]) -> dict[int, list[Point]]:
        """Of the tracks that the frame shows."""
        since = now - TRAIL_SECONDS
        self._trails = {n: trail for n, trail in self._trails.items() if trail[-1][0] >= since}
        shown = {}
        for each in found:
            if (track := each.get("track")) and each["box"]:
                trail = self._trails.setdefault(track, deque(maxlen=_MOST_STEPS))
                trail.append((now, anchor_of(each["box"], self._anchor)))
                shown[track] = [point for then, point in trail if then >= since]
        return shown
