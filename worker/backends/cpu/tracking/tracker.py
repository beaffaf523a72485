"""Gives each object's boxes one number, from frame to frame.

As in ByteTrack, sure boxes are matched first, and doubtful ones may only continue a track. As in
OC-SORT, a track that its motion has misled is looked for where it was last seen. Unlike either, a
match is scored by its likelihood and not by overlap, since at a few frames a second an object's
boxes do not overlap.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from skerry._internal.assignment import best_pairs
from skerry.worker.backends.cpu import rects
from skerry.worker.backends.cpu.flags import Mat
from skerry.worker.backends.cpu.tracking.motion import Box, Motion

# A match must be likelier than a new object. These are logarithms of densities, in box sizes.
_NEW_OBJECT = -8.0
_AFTER_A_TURN = -6.0
_STRAY_BOX = -1.0  # A doubtful box is far more often nothing at all.
# What a track loses against its rivals.
_MISSED, _MOST_MISSED = 2.0, 4.0  # For each second that it has been missing, and in all.
_UNCONFIRMED = 3.0
_TAILS = 40.0  # Student's degrees of freedom: detectors err widely more often than Gauss allows.
_GATE = 5.0  # The most standard deviations from which a missing track is taken up again.
_SAME_PLACE = 0.6  # Boxes that overlap so much show one object.
_GLIMPSE = 0.15  # Frames that are more seconds apart are too few to wait for a second look.
_RIVALS = 16  # The most boxes that one track considers.
_BLOCK = 256  # Tracks are compared in blocks, so that a crowd takes no square of memory.


@dataclass(slots=True, eq=False)
class _Track:
    motion: Motion
    number: int = 0  # Until it is confirmed.
    missed_at: float | None = None  # The first frame since its last box that had none.

    def doubt(self, time: float) -> float:
        missing = 0 if self.missed_at is None else time - self.missed_at
        return min(_MISSED * missing, _MOST_MISSED) + (0 if self.number else _UNCONFIRMED)


class Tracker:
    """One source's. `update` takes the frames that were observed, in order."""

    def __init__(self, *, threshold: float, patience: float) -> None:
        # A model's 0.7 is a float32, which is below Python's 0.7.
        self._threshold = min(threshold, float(np.float32(threshold)))
        self._patience = patience
        self._tracks: dict[Hashable, list[_Track]] = {}  # By class.
        self._count = 0
        self._time = -math.inf

    def update(
        self,
        boxes: Sequence[Sequence[float]],
        scores: Sequence[float],
        classes: Sequence[Hashable],
        time: float,
    ) -> list[int]:
        """The number of each box's track, or 0. Boxes are x, y, width and height."""
        time = max(time, self._time)
        at_once, self._time = time - self._time > _GLIMPSE, time
        by_class: dict[Hashable, dict[int, Box]] = {each: {} for each in self._tracks}
        for n, (x, y, width, height) in enumerate(boxes):
            if width > 0 and height > 0 and not math.isnan(scores[n]):
                box = (x + width / 2, y + height / 2, width, height)
                by_class.setdefault(classes[n], {})[n] = box
        confirmed: dict[int, _Track] = {}
        for each, found in by_class.items():
            tracks = list(filter(self._lasts, self._tracks.pop(each, [])))
            seen = self._match(tracks, found, scores)
            new = self._start(seen, found, scores)
            confirmed |= seen | new if at_once else seen
            if tracks := [*tracks, *new.values()]:
                self._tracks[each] = tracks
        numbers = [0] * len(boxes)
        for n, track in sorted(confirmed.items()):
            if not track.number:
                track.number = self._count = self._count + 1
            numbers[n] = track.number
        return numbers

    def _match(
        self, tracks: list[_Track], found: dict[int, Box], scores: Sequence[float]
    ) -> dict[int, _Track]:
        """Move the tracks on to their boxes, and give each by the index of its box."""
        sure = [n for n in found if scores[n] >= self._threshold]
        doubtful = [n for n in found if scores[n] < self._threshold]
        seen: dict[int, _Track] = {}

        def pair(
            gains: Callable[[Sequence[_Track], Mat], Mat],
            indices: list[int],
            *,
            numbered: bool = False,
        ) -> dict[int, _Track]:
            taken = set(seen.values())
            left = [t for t in tracks if t not in taken and (t.number or not numbered)]
            return _pairs(gains, left, {n: found[n] for n in indices if n not in seen})

        seen |= pair(partial(_as_moving, self._time, _NEW_OBJECT), sure)
        misled = pair(partial(_as_turned, self._time), sure)
        seen |= misled
        seen |= pair(partial(_as_moving, self._time, _STRAY_BOX), doubtful, numbered=True)
        for track in tracks:
            track.missed_at = self._time if track.missed_at is None else track.missed_at
        for n, track in seen.items():
            if n in misled:
                track.motion = Motion(track.motion.box, track.motion.time)
            track.motion.correct(found[n], self._time)
            track.missed_at = None
        return seen

    def _start(
        self, seen: dict[int, _Track], found: dict[int, Box], scores: Sequence[float]
    ) -> dict[int, _Track]:
        """A track for each sure box that is left, unless it is a second box on a tracked object."""
        left = [n for n in found if n not in seen and scores[n] >= self._threshold]
        if left and seen:
            tracked = np.array([found[n] for n in seen])
            left = [n for n in left if _overlaps(np.array([found[n]]), tracked).max() < _SAME_PLACE]
        return {n: _Track(Motion(found[n], self._time)) for n in left}

    def _lasts(self, track: _Track) -> bool:
        if track.missed_at is None:
            return True
        patience = self._patience if track.number else min(_GLIMPSE, self._patience)
        return self._time - track.missed_at < patience


def _pairs(
    gains_of: Callable[[Sequence[_Track], Mat], Mat], tracks: list[_Track], found: dict[int, Box]
) -> dict[int, _Track]:
    if not (tracks and found):
        return {}
    indices, boxes = list(found), np.array(list(found.values()), np.float64)
    possible: dict[int, dict[int, float]] = {}
    for first in range(0, len(tracks), _BLOCK):
        gains = gains_of(tracks[first : first + _BLOCK], boxes)
        if len(boxes) > _RIVALS:
            gains[gains < np.partition(gains, -_RIVALS)[:, -_RIVALS, None]] = 0
        rows, columns = np.nonzero(gains > 0)
        for row, column, gain in zip(
            rows.tolist(), columns.tolist(), gains[rows, columns].tolist(), strict=True
        ):
            # Rounded, so that the last bits of a machine's logarithms decide no tie.
            possible.setdefault(first + row, {})[column] = round(gain, 6)
    return {indices[column]: tracks[row] for row, column in best_pairs(possible).items()}


def _as_moving(time: float, least: float, tracks: Sequence[_Track], boxes: Mat) -> Mat:
    """By how much each box's likelihood exceeds `least`, if each track has kept its course."""
    likelihoods, distances = _likelihoods([track.motion.expect(time) for track in tracks], boxes)
    doubts = np.array([[track.doubt(time)] for track in tracks])
    return np.where(_missing(tracks) & (distances > _GATE**2), 0, likelihoods - doubts - least)


def _as_turned(time: float, tracks: Sequence[_Track], boxes: Mat) -> Mat:
    """The same if it has not. One that has gone missing must then be where it was last seen."""
    likelihoods, _ = _likelihoods([track.motion.expect_turned(time) for track in tracks], boxes)
    doubts = np.array([[track.doubt(time)] for track in tracks])
    overlaps = _overlaps(np.array([track.motion.box for track in tracks]), boxes)
    return np.where(_missing(tracks), overlaps - _SAME_PLACE, likelihoods - doubts - _AFTER_A_TURN)


def _missing(tracks: Sequence[_Track]) -> Mat:
    return np.array([[track.missed_at is not None] for track in tracks])


def _likelihoods(expected: list[list[float]], boxes: Mat) -> tuple[Mat, Mat]:
    """The logarithm of each box's likelihood for each track, and its squared distance from it."""
    table = np.array(expected)
    means, variances = table[:, :4], table[:, 4:]
    measured = np.hstack([boxes[:, :2], np.log(boxes[:, 2:])])
    distances = ((measured - means[:, None]) ** 2 / variances[:, None]).sum(axis=2)
    peaks = means[:, 2:].sum(axis=1) - np.log(2 * np.pi * variances).sum(axis=1) / 2
    return peaks[:, None] - (_TAILS + 4) / 2 * np.log1p(distances / _TAILS), distances


def _overlaps(some: Mat, others: Mat) -> Mat:
    """The intersection over union of each with each."""
    a, b = (rects.around(boxes[:, :2], boxes[:, 2:]) for boxes in (some, others))
    sides = np.minimum(a[:, None, 2:], b[:, 2:]) - np.maximum(a[:, None, :2], b[:, :2])
    shared = sides.clip(0).prod(axis=2)
    return shared / (rects.areas_of(a)[:, None] + rects.areas_of(b) - shared)
