import math
from collections.abc import Iterator
from itertools import product
from typing import Any

import cv2
import numpy as np

from skerry.worker.backends.cpu import rects
from skerry.worker.backends.cpu.flags import Mat
from skerry.worker.backends.cpu.networks.detection import yunet_faces
from skerry.worker.backends.cpu.networks.points import keypoints_of, to_source
from skerry.worker.backends.cpu.rects import Rect
from skerry.worker.backends.cpu.video.frames import pixels_of
from skerry.worker.graph.ir.registry import require
from skerry.worker.graph.kernels import kernel
from skerry.worker.graph.ops.networks import faces as ops

_GRID = 32  # Windows start on a network's coarsest grid, so they see what a whole image would show.


@kernel(ops.pyramid)
def pyramid(image: Mat, *, size: tuple[int, int], longest: int) -> tuple[Mat, Mat, list[Rect]]:
    pixels = pixels_of(image)
    source, shared = pixels.shape[1::-1], _shared(size)
    levels, layout, windows, top = [], [], [], 0
    for scale in _scales(source, size, longest):
        inner = [max(1, round(side * scale)) for side in source]
        across, down = (
            range(0, max(side - shared, 1), window - shared)
            for side, window in zip(inner, size, strict=True)
        )
        for y, x in product(down, across):
            layout.append([source, size, inner, (-x, -y)])
            windows.append((x, top + y, *size))
        levels.append((inner, top))
        top += down[-1] + size[1]
    sheet = np.zeros((top, max(x for x, *_ in windows) + size[0], *pixels.shape[2:]), pixels.dtype)
    for (width, height), top in levels:  # Each is made of the one before, which is smaller.
        if (width, height) != pixels.shape[1::-1]:
            pixels = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)
        sheet[top : top + height, :width] = pixels
    return sheet, np.array(layout, np.int32), windows


def _shared(size: Any) -> int:
    """By how many pixels neighbouring windows overlap."""
    return max(int(min(size)) // 5 // _GRID, 1) * _GRID


def _scales(source: tuple[int, int], size: tuple[int, int], longest: int) -> Iterator[float]:
    """What is too large for the overlap at one scale is still a cell wide at the next."""
    whole = min(1, size[0] / source[0], size[1] / source[1])
    finest = max(min(1, longest / max(source)), whole)
    steps = math.ceil(math.log(finest / whole, max(_shared(size) / _GRID, 2)))
    for step in range(steps):
        yield finest * (whole / finest) ** (step / steps)
    yield whole


@kernel(ops.decode_faces)
@np.errstate(all="ignore")
def decode_faces(
    layout: Mat, *outputs: list[Mat], threshold: float, overlap: float
) -> tuple[list[Any], ...]:
    require(
        len(layout) and all(len(output) == len(layout) for output in outputs),
        "outputs must come of infer_list on all the windows of the pyramid",
    )
    parts = []
    for placement, *tables in zip(layout, *outputs, strict=True):
        corners, scores, marks = yunet_faces(placement, tables, threshold)
        if not len(scores):
            continue
        points = np.hstack([corners, marks]).reshape(-1, 7, 2)
        own = _belongs(placement, points[:, :2]) & np.isfinite(points).all(axis=(1, 2))
        parts.append((to_source(placement, points[own]), scores[own]))
    if not parts:
        return [], [], [], []
    points, scores = map(np.concatenate, zip(*parts, strict=True))
    corners = points[:, :2].reshape(-1, 4)
    inside = rects.rounded(rects.clipped(corners, layout[0, 0].tolist()))
    kept = np.flatnonzero(rects.filled(inside))
    kept = kept[rects.suppress(corners[kept], scores[kept], overlap)]
    keypoints = keypoints_of(points[kept, 2:], 1)
    return rects.rects_of(inside[kept]), scores[kept].tolist(), [0] * len(kept), keypoints


def _belongs(placement: Mat, outlines: Mat) -> Mat:
    """Whether a face is not cut by, or near, an edge of the window where another window goes on."""
    _, size, inner, origin = placement
    centers, margin = outlines.mean(axis=1), _shared(size) * 3 / 8
    clear_before = (origin == 0) | ((outlines[:, 0] > 0) & (centers > margin))
    clear_after = (origin + inner <= size) | ((outlines[:, 1] < size) & (centers < size - margin))
    return (clear_before & clear_after).all(axis=1)
