"""What lines and zones share: they hold frames back, so that an event lands where it happened."""

import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from skerry.schema.events import Event, Kind
from skerry.schema.places import Anchor, Point, anchor_of, are_fractions, in_pixels
from skerry.worker.backends.cpu.rects import Rect
from skerry.worker.graph.kernels import Stamp

Label = int | str | None

_MARGIN = 1 / 3  # Of a box's size: further than a detector's boxes jitter.
_REMEMBERED = 5000  # Tracks that are out of sight. No tracker says which of them have ended.


def time_of(stamp: Stamp) -> float:
    """The pages of a TIFF have no times, so they pass as the frames of a film."""
    return stamp.time or stamp.number / 25


def in_step(
    boxes: Sequence[Rect], numbers: Sequence[float], labels: Sequence[Label] | None
) -> Sequence[Label]:
    """A label for each box. The lengths of what a function returns are known only now."""
    labels = [None] * len(boxes) if labels is None else labels
    if not len(boxes) == len(numbers) == len(labels):
        lengths = sorted({len(boxes), len(numbers), len(labels)})
        raise ValueError(f"its arrays must be equally long, got {lengths}")
    return labels


@dataclass(slots=True)
class Frame:
    time: float
    events: list[Event] | None  # None if it was not observed.
    held: bool = True


class Sighting(NamedTuple):
    track: int
    label: Label
    point: Point
    margin: float  # How far from a line or an edge it must be to be clearly on its side.
    frame: Frame


class Counter(ABC):
    """A kernel that looks ahead by `seconds`."""

    def __init__(self, name: str, points: Sequence[Point], anchor: Anchor, seconds: float) -> None:
        self._name, self._given, self._anchor, self._seconds = name, points, anchor, seconds
        self._size: tuple[int, int] | None = None
        self._points = list(points)  # In pixels.
        self._held: deque[Frame] = deque()
        self._now = Frame(0, [])  # The latest that was observed.
        self._last: dict[int, Sighting] = {}  # By track, the latest last.

    def __call__(
        self,
        boxes: Sequence[Rect] | None,
        tracks: Sequence[int] | None,
        labels: Sequence[Label] | None = None,
        *,
        stamp: Stamp,
    ) -> list[list[Event] | None]:
        time = time_of(stamp)
        if boxes is None or tracks is None:
            self._held.append(Frame(time, None))
        else:
            if stamp.size is None or stamp.size != self._size:
                self._fit(stamp.size)
            self._now = Frame(time, [])
            self._held.append(self._now)
            found = zip(boxes, tracks, in_step(boxes, tracks, labels), strict=True)
            self._observe(
                {
                    track: self._sighting(box, track, label)
                    for box, track, label in found
                    if track > 0 and min(box[2:]) > 0
                }
            )
        finished = []
        while time - self._held[0].time > self._seconds:
            finished.append(self._release())
        return finished

    def flush(self) -> list[list[Event] | None]:
        return [self._release() for _ in range(len(self._held))]

    def _fit(self, size: tuple[int, int] | None) -> None:
        if size is None and are_fractions(self._given):
            raise ValueError(
                "its points are fractions of an image, but the graph takes none. Give pixels"
            )
        if size is None:
            return
        points = in_pixels(self._given, size)
        along_axes = zip(zip(*points, strict=True), size, strict=True)
        if any(max(numbers) < 0 or min(numbers) > side for numbers, side in along_axes):
            raise ValueError(
                f"{self._name} lies outside the image, which is {size[0]} x {size[1]}, so it would "
                "count nothing. Give points in those pixels, or fractions from 0 to 1"
            )
        self._size, self._points = size, points

    def _sighting(self, box: Rect, track: int, label: Label) -> Sighting:
        margin = _MARGIN * math.sqrt(box[2] * box[3])
        return Sighting(track, label, anchor_of(box, self._anchor), margin, self._now)

    def _observe(self, seen: dict[int, Sighting]) -> None:
        for track, now in seen.items():
            self._move(self._last.pop(track, None), now)
            self._last[track] = now
        while len(self._last) > _REMEMBERED + len(seen):
            self._forget(self._last.pop(next(iter(self._last))))

    def _release(self) -> list[Event] | None:
        frame = self._held.popleft()
        frame.held = False
        return frame.events and sorted(frame.events, key=lambda event: event["track"])

    def _report(self, kind: Kind, seen: Sighting, dwell: float | None = None) -> None:
        """On the frame of the sighting or, if that has gone, on the latest."""
        events = (seen.frame if seen.frame.held else self._now).events
        assert events is not None
        label = None if seen.label in (None, "") else str(seen.label)
        events.append(Event(name=self._name, track=seen.track, label=label, kind=kind, dwell=dwell))

    @abstractmethod
    def _move(self, before: Sighting | None, now: Sighting) -> None:
        """A track is seen. It is taken to have come straight from where it was `before`."""

    @abstractmethod
    def _forget(self, last: Sighting) -> None:
        """Drop what is kept for its track."""
