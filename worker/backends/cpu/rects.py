"""Arithmetic on many boxes at once. Corners are an N x 4 float array: left, top, right, bottom."""

from collections.abc import Sequence

import numpy as np

from skerry.worker.backends.cpu.flags import Mat

Rect = tuple[int, int, int, int]
Found = tuple[list[Rect], list[float], list[int]]
# Coordinates stop here, so that a width fits OpenCV's 32 bits.
FAR = 2**30 - 1


def corners_of(rects: Sequence[Rect] | Mat) -> Mat:
    corners = np.array(rects, np.float64).reshape(-1, 4)
    corners[:, 2:] += corners[:, :2]
    return corners


def around(centers: Mat, sizes: Mat) -> Mat:
    return np.hstack([centers - sizes / 2, centers + sizes / 2])


def rounded(values: Mat) -> Mat:
    """Halves always go up, so that a box of a whole size keeps that size wherever it lies."""
    return np.floor(values.clip(-FAR, FAR) + 0.5)


def rects_of(corners: Mat) -> list[Rect]:
    edges = rounded(corners).astype(np.int64).tolist()
    return [(left, top, right - left, bottom - top) for left, top, right, bottom in edges]


def sizes_of(corners: Mat) -> Mat:
    return corners[:, 2:] - corners[:, :2]


def areas_of(corners: Mat) -> Mat:
    return sizes_of(corners).prod(axis=1)


def filled(corners: Mat) -> Mat:
    """Which boxes have both a width and a height."""
    return (sizes_of(corners) > 0).all(axis=1)


def clipped(corners: Mat, size: tuple[int, int]) -> Mat:
    """The part of each box that is in the picture, or zeros."""
    inside = corners.clip(0, np.array([*size, *size], np.float64))
    inside[~filled(inside)] = 0
    return inside


def region(image: Mat, rect: Sequence[int]) -> Mat | None:
    """The region, clipped, or None if nothing is left. NumPy would count from the far edge."""
    x, y, width, height = rect
    pixels = image[max(y, 0) : max(y + height, 0), max(x, 0) : max(x + width, 0)]
    return pixels if pixels.size else None


def suppress(
    corners: Mat, scores: Mat, overlap: float, classes: Mat = None, limit: int | None = None
) -> list[int]:
    """Greedy non-maximum suppression: the indices of the boxes that stay, best first.

    With `classes`, a box suppresses only those of its own class.
    """
    waiting = np.argsort(-scores, kind="stable")
    if overlap >= 1:
        return list(waiting[:limit].tolist())
    # One contiguous row for each quantity makes the loop several times quicker.
    table = np.vstack([corners.T, areas_of(corners)])[:, waiting]
    kept: list[int] = []
    while len(waiting) and len(kept) != limit:
        kept.append(int(waiting[0]))
        stays = _overlaps(table[:, :1], table) <= np.float32(overlap)
        if classes is not None:
            stays |= classes[waiting] != classes[waiting[0]]
        stays[0] = False
        waiting, table = waiting[stays], table.compress(stays, axis=1)
    return kept


def _overlaps(one: Mat, others: Mat) -> Mat:
    """Intersection over union, rounded as OpenCV rounds it, so that a tie falls the same way."""
    sides = np.maximum(np.minimum(one[2:4], others[2:4]) - np.maximum(one[:2], others[:2]), 0)
    shared = sides[0] * sides[1]
    union = one[4] + others[4] - shared
    ratio = np.divide(shared, union, out=np.ones_like(union), where=union > 0)
    return 1 - (1 - ratio).astype(np.float32)
