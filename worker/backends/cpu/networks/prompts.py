from typing import Any

import cv2
import numpy as np

from skerry.schema import masks
from skerry.worker.backends.cpu import rects
from skerry.worker.backends.cpu.flags import Mat
from skerry.worker.backends.cpu.networks.regions import Region
from skerry.worker.backends.cpu.rects import Rect
from skerry.worker.graph.ir.registry import require
from skerry.worker.graph.kernels import Shapes, kernel
from skerry.worker.graph.ops.networks import prompts as ops

_SMALL = 32  # SAM's map has 256 cells a side, so such a box would get under 8.
_ROWS = 256  # Of a mask that are scaled at once, which bounds the memory for a large one.


@kernel(ops.prompt_windows)
def prompt_windows(
    image: Mat, boxes: list[Rect], *, side: int, shapes: Shapes
) -> tuple[list[Rect], list[int]]:
    size = shapes.inputs[0].width, shapes.inputs[0].height
    corners = rects.clipped(rects.corners_of(boxes), size)
    is_small = rects.sizes_of(corners).max(axis=1, initial=0) < min(max(size) / _SMALL, side / 2)
    waiting = is_small & rects.filled(corners) & (max(size) > 2 * side)
    windows: list[Rect] = [] if waiting.all() else [(0, 0, *size)]
    chosen = np.zeros(len(boxes), int)
    extent, context = np.minimum(size, side), side // 16
    while waiting.any():
        # The highest box goes at the top, and the window reaches as far left as has company.
        first = corners[waiting][corners[waiting, 1].argmin()]
        reach = side - 2 * context
        near = waiting & (corners[:, 3] <= first[1] + reach) & (corners[:, 0] >= first[2] - reach)
        left = corners[near, 0].min()
        near &= corners[:, 2] <= left + reach
        corner = np.clip((left - context, first[1] - context), 0, size - extent).astype(int)
        chosen[near], waiting = len(windows), waiting & ~near
        windows.append((*corner.tolist(), *extent.tolist()))
    return windows, chosen.tolist()


@kernel(ops.box_prompts)
def box_prompts(
    region: Region | None, placement: Mat, boxes: list[Rect], windows: list[int]
) -> tuple[list[Mat], list[int]]:
    if region is None:
        return [], []
    mine = [index for index, window in enumerate(windows) if window == region.index]
    source, _, inner, corner = np.tile(placement, 2)
    corners = rects.corners_of([boxes[index] for index in mine]) - np.tile(region.points((0, 0)), 2)
    placed = corners.clip(0, source) * inner / source + corner
    return list(placed.astype(np.float32).reshape(-1, 1, 1, 4)), mine


@kernel(ops.decode_prompted_mask)
def decode_prompted_mask(placement: Mat, logits: Mat, *, side: int) -> Any:
    size, _, inner, _ = placement.tolist()
    square = cv2.resize(logits.reshape(logits.shape[-2:]).astype(np.float32), (side, side))
    placed = square[: inner[1], : inner[0]]
    x, y, width, height = cv2.boundingRect((placed > 0).view(np.uint8))
    left, before, after, share = _samples(x, width, placed.shape[1], size[0])
    top, above, below, down = _samples(y, height, len(placed), size[1])
    across = placed[:, before] * (1 - share) + placed[:, after] * share
    patch = np.empty((len(down), len(share)), bool)
    for start in range(0, len(patch), _ROWS):
        rows = slice(start, start + _ROWS)
        weights = down[rows, None]
        patch[rows] = across[above[rows]] * (1 - weights) + across[below[rows]] * weights > 0
    return masks.encode(patch, (left, top), size)


def _samples(start: int, length: int, old: int, new: int) -> tuple[int, Mat, Mat, Mat]:
    """Of a linear resize, the first pixel that reads this span, and the sources of all that do."""
    places = ((np.arange(new) + 0.5) * old / new - 0.5).clip(0, old - 1)
    first, last = np.searchsorted(places, (start - 1, start + length))
    before = places[first:last].astype(int)
    share = (places[first:last] - before).astype(np.float32)
    return int(first), before, np.minimum(before + 1, old - 1), share


@kernel(ops.match_masks)
def match_masks(boxes: list[Rect], indices: list[int], found: list[Any]) -> list[Any]:
    require(sorted(indices) == list(range(len(boxes))), "indices must name each box once")
    return [mask for _, mask in sorted(zip(indices, found, strict=True))]
