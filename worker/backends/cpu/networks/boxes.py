import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from skerry.worker.backends.cpu import rects
from skerry.worker.backends.cpu.flags import Mat
from skerry.worker.backends.cpu.rects import Rect
from skerry.worker.backends.cpu.video.frames import pixels_of
from skerry.worker.graph.kernels import kernel
from skerry.worker.graph.ops.networks import boxes as ops
from skerry.worker.graph.ops.rules import pair


@kernel(ops.nms)
def nms(
    boxes: list[Rect],
    scores: list[float],
    classes: list[int],
    *others: list[Any],
    overlap: float,
    per_class: bool,
    limit: int | None,
) -> tuple[list[Any], ...]:
    corners, ranks = rects.corners_of(boxes), np.array(scores)
    sound = np.flatnonzero(rects.filled(corners) & ~np.isnan(ranks))
    groups = np.array(classes)[sound] if per_class else None
    kept = rects.suppress(corners[sound], ranks[sound], overlap, groups, limit)
    return _take(sound[kept].tolist(), boxes, scores, classes, *others)


@kernel(ops.filter_boxes)
def filter_boxes(
    boxes: list[Rect],
    scores: list[float],
    classes: list[int],
    *others: list[Any],
    threshold: float | None,
    only: tuple[int, ...] | None,
    min_size: int | tuple[int, int] | None,
    max_size: int | tuple[int, int] | None,
) -> tuple[list[Any], ...]:
    sizes = rects.sizes_of(rects.corners_of(boxes))
    low, high = pair(min_size) if min_size else -math.inf, pair(max_size) if max_size else math.inf
    keep = ((sizes >= low) & (sizes <= high)).all(axis=1)
    if threshold is not None:
        # A model's 0.7 is a float32, which is below Python's 0.7.
        with np.errstate(over="ignore"):
            keep &= np.array(scores, np.float32) >= threshold
    if only is not None:
        keep &= np.isin(classes, only)
    return _take(np.flatnonzero(keep).tolist(), boxes, scores, classes, *others)


def _take(kept: Sequence[int], *arrays: list[Any]) -> tuple[list[Any], ...]:
    return tuple([array[i] for i in kept] for array in arrays)


@kernel(ops.grow_boxes)
def grow_boxes(boxes: list[Rect], *, by: float, square: bool) -> list[Rect]:
    corners = rects.corners_of(boxes)
    sizes = np.maximum(rects.rounded(rects.sizes_of(corners) * (1 + by)), 1)
    sizes = sizes.max(axis=1, keepdims=True) if square else sizes
    grown = rects.around((corners[:, :2] + corners[:, 2:]) / 2, sizes)
    return rects.rects_of(np.where(rects.filled(corners)[:, None], grown, corners))


@kernel(ops.clip_boxes)
def clip_boxes(boxes: list[Rect], size: tuple[int, int]) -> list[Rect]:
    return rects.rects_of(rects.clipped(rects.corners_of(boxes), size))


@kernel(ops.crops)
def crops(image: Mat, boxes: list[Rect]) -> list[Mat]:
    pixels = pixels_of(image)
    regions = (rects.region(pixels, box) for box in boxes)
    return [np.zeros_like(pixels[:1, :1]) if region is None else region for region in regions]
