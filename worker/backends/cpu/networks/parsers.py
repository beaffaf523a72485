"""Each step has the precision that it has in G-API, since truncation shows the last bit."""

import numpy as np

from skerry.worker.backends.cpu import rects
from skerry.worker.backends.cpu.flags import Mat
from skerry.worker.backends.cpu.networks.detection import ssd_rows
from skerry.worker.backends.cpu.rects import Rect
from skerry.worker.graph.kernels import kernel
from skerry.worker.graph.ops.networks import parsers as ops


@kernel(ops.parse_ssd)
@np.errstate(all="ignore")
def parse_ssd(
    detections: Mat,
    size: tuple[int, int],
    *,
    threshold: float,
    label: int | None,
    square: bool,
    drop_clipped: bool,
) -> tuple[list[Rect], list[int]]:
    rows = ssd_rows(detections.astype(np.float32), threshold)
    corners = np.trunc(rows[:, 3:] * np.array([*size, *size], np.float32)).astype(np.float64)
    corners = corners.clip(-rects.FAR, rects.FAR)
    corners = _squared(corners) if square else corners
    inside, labels = rects.clipped(corners, size), rows[:, 1].astype(np.int64)
    keep = np.full(len(rows), True) if label is None else labels == label
    if drop_clipped:
        keep &= rects.areas_of(inside) == rects.areas_of(corners)
    return rects.rects_of(inside[keep]), labels[keep].tolist()


def _squared(corners: Mat) -> Mat:
    sizes = rects.sizes_of(corners)
    origins = corners[:, :2] - np.trunc(sizes * (0.067, 0.028))
    sizes += np.trunc(sizes * (0.15, 0.13))
    sides = sizes.max(axis=1, keepdims=True)
    origins -= (sides - sizes) // 2
    return np.hstack([origins, origins + sides])


@kernel(ops.parse_yolo)
@np.errstate(all="ignore")
def parse_yolo(
    detections: Mat,
    size: tuple[int, int],
    *,
    threshold: float,
    overlap: float,
    anchors: tuple[float, ...],
) -> tuple[list[Rect], list[int]]:
    side = ops.YOLO_SIDE
    # Whatever the shape says, memory holds anchor x entry x cell.
    table = detections.astype(np.float32).reshape(ops.YOLO_ANCHORS, -1, side * side)
    table = table.transpose(2, 0, 1)
    scores = table[:, :, 4:5] * table[:, :, 5:]
    sure = (table[:, :, 4:5] >= threshold) & (scores >= threshold) & np.isfinite(scores)
    cell, anchor, labels = np.nonzero(sure)
    found, places = table[cell, anchor, :4], np.stack([cell % side, cell // side], axis=1)
    centers = ((places.astype(np.float32) + found[:, :2]) / side).astype(np.float64)
    priors = np.array(anchors, np.float32).reshape(-1, 2)[anchor]
    sizes = (np.exp(found[:, 2:].astype(np.float64)).astype(np.float32) * priors / side).astype(
        np.float64
    )
    corners = rects.corners_of(np.trunc(np.hstack([centers - sizes / 2, sizes]) * [*size, *size]))
    sound = np.isfinite(corners).all(axis=1)
    corners, labels = corners[sound], labels[sound]
    kept = rects.suppress(corners, scores[sure][sound], overlap)
    return rects.rects_of(corners[kept]), labels[kept].tolist()
