"""Arithmetic on many points at once. Their last axis is x and y."""

from typing import Any

import numpy as np

from skerry.worker.backends.cpu.flags import Mat
from skerry.worker.graph.ir.registry import require

# Further digits would say nothing, and would triple the size of a row.
_PLACE_DIGITS, _SCORE_DIGITS = 2, 4


def to_source(placement: Mat, points: Mat) -> Mat:
    """From the pixels of a network's input. Nothing is clipped."""
    require((placement[:3] > 0).all(), "placement must come from letterbox or stretch")
    source, _, inner, origin = placement.astype(np.float64)
    return (points - origin) * source / inner


def polygons_of(corners: Mat) -> list[Any]:
    """Of N x corners x 2 numbers."""
    return _tuples(corners.round(_PLACE_DIGITS))


def keypoints_of(places: Mat, scores: Mat) -> list[Any]:
    """Of N x points x 2 numbers, and a score for each point or one for all."""
    each = np.broadcast_to(np.round(scores, _SCORE_DIGITS), places.shape[:2])
    return _tuples(np.dstack([places.round(_PLACE_DIGITS), each]))


def _tuples(points: Mat) -> list[Any]:
    return [tuple(map(tuple, each)) for each in points.tolist()]
