"""Finds the vectors that are nearly the same. Every pair counts, a tile at a time."""

from typing import Any

import numpy as np

TILE = 2048
SLACK = 1e-5  # Rounding must not part equal vectors at a threshold of 1.
_DEVIATIONS = 4  # By so many a sketch should rule out an unrelated pair.


class _Comparer:
    """Products of unit vectors, exact wherever they reach the threshold.

    A sketch is a vector's main components and the length of the rest. The product of two sketches
    is never below that of their vectors and costs a fraction of it, so it rules most pairs out.
    """

    def __init__(self, sample: Any, threshold: float) -> None:
        self.least = threshold - SLACK
        self._axes = np.zeros((sample.shape[1], 0), np.float32)
        if len(sample) > TILE:
            sample = sample[:: len(sample) // TILE]
            fit, test = sample[::2].astype(np.float64), sample[1::2]
            axes = np.linalg.eigh(fit.T @ fit)[1][:, ::-1].astype(np.float32)
            parts = test @ axes[:, : len(axes) // 2]  # A longer sketch would gain too little.
            rests = np.sqrt(np.maximum(1 - np.cumsum(parts**2, axis=1), 0))
            others = np.roll(np.arange(len(parts)), len(parts) // 2)
            bounds = np.cumsum(parts * parts[others], axis=1) + rests * rests[others]
            high = bounds.mean(axis=0) + _DEVIATIONS * bounds.std(axis=0)
            enough = np.flatnonzero(high <= threshold)
            self._axes = np.ascontiguousarray(axes[:, : enough[0] + 1 if len(enough) else 0])

    def sketch(self, vectors: Any) -> Any:
        main = vectors @ self._axes
        rest = np.sqrt(np.maximum(1 - np.einsum("ij,ij->i", main, main), 0) + 10 * SLACK)
        return np.column_stack([main, rest])

    def nearest(self, ours: Any, vectors: Any, among: Any, sketches: Any) -> Any:
        """For each of ours, the most alike of `vectors[among]`, or -1 if none is alike enough."""
        own = self.sketch(ours)
        best, found = np.full(len(ours), self.least, np.float32), np.full(len(ours), -1)
        for start in range(0, len(among), TILE):
            some = among[start : start + TILE]
            rows = np.arange(len(ours))
            if self._axes.size:
                bounds = own @ sketches[start : start + len(some)].T
                if not len(rows := np.flatnonzero(bounds.max(axis=1) >= best)):
                    continue
                some = some[(bounds[rows] >= best[rows, None]).any(axis=0)]
            products = ours[rows] @ vectors[some].T
            columns = products.argmax(axis=1)
            highest = products[np.arange(len(rows)), columns]
            better = highest > best[rows]
            best[rows[better]], found[rows[better]] = highest[better], some[columns[better]]
        return found


def originals(vectors: Any, order: Any, threshold: float) -> Any:
    """For each vector the one of which it is a copy, or else itself.

    They are taken in `order`, the best first. Each is compared with earlier originals only, never
    with a copy, so a chain of slightly similar images cannot grow into one group.
    """
    comparer = _Comparer(vectors, threshold)
    leaders, kept, count = np.arange(len(vectors)), np.empty(len(vectors), int), 0
    sketches = np.empty((len(vectors), comparer.sketch(vectors[:0]).shape[1]), np.float32)
    for start in range(0, len(order), TILE):
        some = order[start : start + TILE]
        found = comparer.nearest(vectors[some], vectors, kept[:count], sketches)
        leaders[some[found >= 0]] = found[found >= 0]
        some = some[found < 0]
        products = np.tril((ours := vectors[some]) @ ours.T, -1)
        is_original = np.ones(len(some), bool)
        for at in np.flatnonzero((products > comparer.least).any(axis=1)):
            nearest = (row := np.where(is_original, products[at], -1)).argmax()
            if row[nearest] > comparer.least:
                is_original[at], leaders[some[at]] = False, some[nearest]
        new = slice(count, count := count + is_original.sum())
        kept[new], sketches[new] = some[is_original], comparer.sketch(ours[is_original])
    return leaders


def partners(ours: Any, theirs: Any, threshold: float) -> Any:
    """For each of ours, the most alike of theirs, or -1 if none is alike enough."""
    comparer = _Comparer(theirs, threshold)
    tiles = range(0, len(theirs), TILE)
    sketches = np.concatenate([comparer.sketch(theirs[at : at + TILE]) for at in tiles])
    every = np.arange(len(theirs))
    found = [
        comparer.nearest(ours[at : at + TILE], theirs, every, sketches)
        for at in range(0, len(ours), TILE)
    ]
    return np.concatenate(found)
