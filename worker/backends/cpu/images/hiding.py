from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import cv2
import numpy as np

from skerry.worker.backends.cpu import rects
from skerry.worker.backends.cpu.flags import Mat
from skerry.worker.backends.cpu.rects import Rect
from skerry.worker.graph.kernels import Stamp, kernel
from skerry.worker.graph.ops.images import hiding as ops

# The averages that remain along a region's shorter side.
CELLS = {"blur": 3, "pixelate": 4}
_SAME = 0.2  # The least overlap of two boxes of one thing, in frames that follow each other.
_REACH = 4  # A thing may move by so many times its size while it is missed.
_TRUST = 5  # A motion goes on for at most so many times as long as it was seen. Boxes jitter.
_HAIR = 1e-6  # Seconds, against the rounding of floats.


@kernel(ops.hide_boxes)
def hide_boxes(image: Mat, boxes: list[Rect], *, style: str, margin: float) -> Mat:
    hidden, corners = image.copy(), rects.corners_of(boxes)
    corners = corners[rects.filled(corners)]
    spare = np.ceil(rects.sizes_of(corners) * margin)
    for box in rects.rects_of(corners + np.hstack([-spare, spare])):
        if (region := rects.region(hidden, box)) is None:
            continue
        if style == "fill":
            region[...] = 0
            np.atleast_3d(region)[..., 3:] = np.iinfo(image.dtype).max
        else:
            region[...] = _coarse(region, min(box[2:]) / CELLS[style], style).reshape(region.shape)
    return hidden


def _coarse(region: Mat, cell: float, style: str) -> Mat:
    height, width = region.shape[:2]
    cells = [max(1, round(side / max(cell, 3))) for side in (width, height)]
    averages = cv2.resize(region, cells, interpolation=cv2.INTER_AREA)
    if style == "pixelate":
        return cv2.resize(averages, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
    fine = cv2.resize(averages, None, fx=8, fy=8, interpolation=cv2.INTER_NEAREST)
    return cv2.resize(cv2.GaussianBlur(fine, (0, 0), 4), (width, height))


class _Frame(NamedTuple):
    stamp: Stamp
    boxes: list[Rect] | None
    corners: Mat


@dataclass
class _Missed:
    """A thing in the frames on one side of a frame that lacks it. Times are away from that one."""

    nearest: Mat
    time: float
    way: Mat  # By how much it moved towards that frame,
    watched: float = 0  # in so many seconds.

    def reach(self) -> Mat:
        onward = self.way * min(self.time / self.watched, _TRUST) if self.watched else self.way
        return _around(self.nearest, self.nearest + np.tile(onward, 2))


@kernel(ops.bridge_boxes)
class BridgeBoxes:
    """It follows no identities, so that no mistake about who is who can leave someone uncovered."""

    def __init__(self, *, seconds: float) -> None:
        self._seconds = seconds
        self._past: deque[_Frame] = deque()
        self._waiting: deque[_Frame] = deque()

    def __call__(self, *found: list[Rect] | None, stamp: Stamp) -> list[list[Rect] | None]:
        done = []
        if self._waiting and stamp.time <= self._waiting[-1].stamp.time:
            done = self.flush()  # Pages have no times, and nothing to do with each other.
        seen = [each for each in found if each is not None]
        boxes = list(chain(*seen)) if len(seen) == len(found) else None
        corners = rects.corners_of(list(chain(*seen)))
        self._waiting.append(_Frame(stamp, boxes, corners[rects.filled(corners)]))
        while self._waiting and stamp.time - self._waiting[0].stamp.time > self._window - _HAIR:
            done.append(self._finish())
        return done

    def flush(self) -> list[list[Rect] | None]:
        done = [self._finish() for _ in range(len(self._waiting))]
        self._past.clear()
        return done

    @property
    def _window(self) -> float:
        return 2 * self._seconds

    def _finish(self) -> list[Rect] | None:
        frame = self._waiting.popleft()
        while self._past and frame.stamp.time - self._past[0].stamp.time > self._window + _HAIR:
            self._past.popleft()
        boxes = None if frame.boxes is None else frame.boxes + self._bridges(frame)
        self._past.append(frame)
        return boxes

    def _bridges(self, frame: _Frame) -> list[Rect]:
        before = _missed(frame, reversed(self._past), self._window)
        after = _missed(frame, self._waiting, self._window)
        covers = []
        for earlier in before:
            later = min(after, key=lambda each: _apart(earlier, each), default=None)
            pair = [earlier]
            if later and _apart(earlier, later) <= _REACH:
                after = [each for each in after if each is not later]
                pair.append(later)
            if near := self._near(pair):
                covers.append(_around(*near, *(each.nearest for each in pair)))
        corners = np.reshape(covers + self._near(after), (-1, 4))
        corners = rects.clipped(corners, frame.stamp.size) if frame.stamp.size else corners
        return rects.rects_of(corners[rects.filled(corners)])

    def _near(self, things: list[_Missed]) -> list[Mat]:
        return [each.reach() for each in things if each.time <= self._seconds + _HAIR]


def _missed(frame: _Frame, others: Iterable[_Frame], seconds: float) -> list[_Missed]:
    """Follows the frame's boxes away from it. What does not go on from one of them is missed."""
    latest, missed = frame.corners.copy(), list[_Missed]()
    for other in others:
        time = abs(other.stamp.time - frame.stamp.time)
        if not 0 < time <= seconds + _HAIR:
            break
        if not len(other.corners):
            continue
        new = np.ones(len(other.corners), bool)
        for old, box in _pairs(latest, other.corners):
            latest[old], new[box] = other.corners[box], False
            if old >= len(frame.corners):
                thing = missed[old - len(frame.corners)]
                if time - thing.time <= seconds / 4 or not thing.watched:
                    # As far as both its edges went: a box that only grows has not moved.
                    edges = (thing.nearest - other.corners[box]).reshape(2, 2)
                    thing.way = np.clip(0, edges.min(axis=0), edges.max(axis=0))
                    thing.watched = time - thing.time
        if new.any():
            missed += [_Missed(box, time, np.zeros(2)) for box in other.corners[new]]
            latest = np.vstack([latest, other.corners[new]])
    return missed


def _pairs(some: Mat, others: Mat) -> Iterable[tuple[int, int]]:
    """Boxes that overlap each other more than either does any other."""
    if not len(some):
        return ()
    low = np.maximum(some[:, None, :2], others[:, :2])
    shared = (np.minimum(some[:, None, 2:], others[:, 2:]) - low).clip(0).prod(axis=2)
    overlaps = shared / (rects.areas_of(some)[:, None] + rects.areas_of(others) - shared)
    best, back = overlaps.argmax(axis=1).tolist(), overlaps.argmax(axis=0).tolist()
    return [(n, m) for n, m in enumerate(best) if back[m] == n and overlaps[n, m] >= _SAME]


def _center(corners: Mat) -> Mat:
    return (corners[:2] + corners[2:]) / 2


def _apart(one: _Missed, other: _Missed) -> float:
    """In sizes of the smaller. Things of very different sizes are not the same."""
    size, larger = sorted((each.nearest[2:] - each.nearest[:2]).max() for each in (one, other))
    if larger > 2 * size:
        return np.inf
    return float(np.hypot(*(_center(one.nearest) - _center(other.nearest))) / size)


def _around(*boxes: Mat) -> Mat:
    return np.hstack([np.min(boxes, axis=0)[:2], np.max(boxes, axis=0)[2:]])
