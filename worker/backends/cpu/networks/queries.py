from typing import Any

import cv2
import numpy as np

from skerry.schema.masks import encode
from skerry.worker.backends.cpu.flags import Mat
from skerry.worker.backends.cpu.networks.detection import decode_boxes
from skerry.worker.backends.cpu.rects import Found
from skerry.worker.graph.ir.registry import require
from skerry.worker.graph.kernels import kernel
from skerry.worker.graph.ops.networks import queries as ops
from skerry.worker.graph.ops.networks.scores import require_label_count


@kernel(ops.decode_queries)
def decode_queries(placement: Mat, boxes: Mat, scores: Mat, **params: Any) -> Found:
    return _decoded(placement, boxes, scores, **params)[0]


@kernel(ops.decode_query_masks)
def decode_query_masks(
    placement: Mat, boxes: Mat, scores: Mat, masks: Mat, **params: Any
) -> tuple[list[Any], ...]:
    source, size, inner, _ = placement.tolist()
    require(size == inner, "placement must be that of an image that is neither padded nor cut")
    found, rows = _decoded(placement, boxes, scores, classes="each", background=None, **params)
    maps, kept = masks.reshape(masks.shape[-3:]), []
    for row, *detection in zip(rows, *found, strict=True):
        inside = cv2.resize(maps[row].astype(np.float32), source) > 0
        x, y, width, height = cv2.boundingRect(inside.view(np.uint8))
        if width:
            kept.append((*detection, encode(inside[y : y + height, x : x + width], (x, y), source)))
    return tuple([each[index] for each in kept] for index in range(4))


def _decoded(
    placement: Mat,
    boxes: Mat,
    scores: Mat,
    *,
    threshold: float,
    classes: str,
    background: int | None,
    label_count: int = 0,
) -> tuple[Found, Mat]:
    """What is found, and the query of each."""
    table = scores.reshape(scores.shape[-2:])
    table = np.where(np.isfinite(table), table, -np.inf)
    if label_count and not background == label_count == table.shape[1] - 1:
        require_label_count(label_count, table.shape[1])
    if background is not None:
        table[:, background] = -np.inf
    chosen = table >= threshold
    if classes == "best" and table.size:
        chosen &= np.arange(table.shape[1]) == table.argmax(axis=1, keepdims=True)
    rows, labels = np.nonzero(chosen)
    order = np.argsort(-table[rows, labels], kind="stable")[: len(table)]
    rows, labels = rows[order], labels[order]
    # In place of its class each box takes its place along, since those that cover no pixel go.
    rects, best, places = decode_boxes(
        placement,
        boxes.reshape(-1, 4)[rows],
        table[rows, labels],
        np.arange(len(rows)),
        units="fraction",
        format="center",
        threshold=threshold,
        background=None,
    )
    return (rects, best, labels[places].tolist()), rows[places]
