"""Ranks scored items, and folds a video's neighbouring frames into moments."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

GAP_SECONDS = 1.0  # A moment outlasts a shorter dip, and no other one is so near to it.
LEAST_DROP = 0.02  # Less than this between two scores is noise, even in a video of one scene.
_FIRST_BATCH = 256


class Moment(NamedTuple):
    position: int  # Of its best frame.
    score: float
    start: float | None = None
    end: float | None = None


def best_first(scores: Any) -> Iterator[int]:
    """The positions of the finite scores. It sorts only as many as are asked for."""
    count, below = _FIRST_BATCH, math.inf
    while len(scores) and below > -math.inf:
        least = np.partition(scores, -count)[-count] if count < len(scores) else -math.inf
        batch = np.flatnonzero(scores >= least if least > -math.inf else scores > least)
        batch = batch[scores[batch] < below]
        yield from batch[np.argsort(-scores[batch], kind="stable")].tolist()
        count, below = count * 16, least


def moments(scores: Any, records: Any, of_set: Callable[[int], Any]) -> Iterator[Moment]:
    """Best first, with each item at most once.

    Args:
        scores: One for each vector, or minus infinity to leave it out.
        records: For each vector its `row`, the `set` of its source, and its `time` or NaN.
        of_set: The positions of a source's vectors, by frame.
    """
    seen: set[int] = set()
    videos: dict[int, _Video] = {}
    rows, sets, times = records["row"], records["set"], records["time"]
    for position in best_first(scores):
        if (row := rows[position]) in seen:
            continue
        seen.add(row)
        if math.isnan(time := float(times[position])):
            yield Moment(position, float(scores[position]))
            continue
        if (set_id := sets[position]) not in videos:
            frames = of_set(set_id)
            videos[set_id] = _Video(times[frames], scores[frames])
        if span := videos[set_id].moment_at(time):
            yield Moment(position, float(scores[position]), *span)


class _Video:
    def __init__(self, times: Any, scores: Any) -> None:
        self._times, frames = np.unique(times, return_inverse=True)
        self._scores = np.full(len(self._times), -np.inf)
        np.maximum.at(self._scores, frames, scores)
        self._lowest = self._scores[np.isfinite(self._scores)].min()
        self._least_drop = max((self._scores.max() - self._lowest) / 4, LEAST_DROP)
        self._taken = np.zeros(len(self._times), bool)

    def moment_at(self, time: float) -> tuple[float, float] | None:
        """It lasts while the score is nearer to its peak than to the video's lowest."""
        times, peak = self._times, int(self._times.searchsorted(time))
        if self._taken[peak]:
            return None
        least = self._scores[peak] - max((self._scores[peak] - self._lowest) / 2, self._least_drop)
        start, end = (float(times[self._edge(peak, step, least)]) for step in (-1, 1))
        near = (
            times.searchsorted(start - GAP_SECONDS, "right"),
            times.searchsorted(end + GAP_SECONDS),
        )
        self._taken[slice(*near)] = True
        return start, end

    def _edge(self, peak: int, step: int, least: float) -> int:
        edge, at = peak, peak + step
        while 0 <= at < len(self._times) and not self._taken[at]:
            if at != edge + step and abs(self._times[at] - self._times[edge]) > GAP_SECONDS:
                break
            if self._scores[at] >= least:
                edge = at
            at += step
        return edge
