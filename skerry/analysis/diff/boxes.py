"""Pairs the detections of one image across two jobs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from skerry.schema.detections import Detection

_TOUCHING = 0.1  # Boxes with one label that overlap less are two objects, not one that moved.
_CANDIDATES = 8  # For each box, so that thousands on one spot make no millions of pairs.


def match(
    a: Sequence[Detection], b: Sequence[Detection], iou: float
) -> list[tuple[int, int, float]]:
    """Pairs of positions with their IoU. No detection is in two.

    Boxes in the same place with the same label pair first, then those in the same place, then
    those with the same label that have moved. Detections with no box pair by label, then in order.
    """
    plain_a, plain_b = ([n for n, d in enumerate(side) if d["box"] is None] for side in (a, b))
    pairs = []
    for i in list(plain_a):
        if (same := next((j for j in plain_b if b[j]["label"] == a[i]["label"]), None)) is not None:
            pairs.append((i, same, 1.0))
            plain_a.remove(i)
            plain_b.remove(same)
    pairs += [(i, j, 1.0) for i, j in zip(plain_a, plain_b, strict=False)]
    boxed = [j for j, detection in enumerate(b) if detection["box"] is not None]
    others = np.array([b[j]["box"] for j in boxed], float).reshape(-1, 4)
    candidates = []
    for i, detection in enumerate(a):
        if detection["box"] is None:
            continue
        overlaps = _overlaps(np.array(detection["box"], float), others)
        near = np.flatnonzero(overlaps >= min(iou, _TOUCHING))
        found = []
        for j, overlap in zip((boxed[k] for k in near), overlaps[near].tolist(), strict=True):
            moved, relabelled = overlap < iou, detection["label"] != b[j]["label"]
            if not (moved and relabelled):
                gap = abs((detection["score"] or 0) - (b[j]["score"] or 0))
                found.append((moved, relabelled, -overlap, gap, abs(i - j), i, j))
        candidates += sorted(found)[:_CANDIDATES]
    taken_a, taken_b = set(), set()
    for _, _, negated, _, _, i, j in sorted(candidates):
        if i not in taken_a and j not in taken_b:
            taken_a.add(i)
            taken_b.add(j)
            pairs.append((i, j, -negated))
    return sorted(pairs)


def _overlaps(box: Any, others: Any) -> Any:
    with np.errstate(all="ignore"):
        ends = np.minimum(box[:2] + box[2:], others[:, :2] + others[:, 2:])
        shared = (ends - np.maximum(box[:2], others[:, :2])).clip(min=0).prod(axis=1)
        ratios = shared / (box[2:].prod() + others[:, 2:].prod(axis=1) - shared)
    # With rounding, a box's IoU with itself may fall short of 1.
    return np.where((others == box).all(axis=1), 1.0, np.nan_to_num(ratios))
