import numpy as np

from skerry.worker.backends.cpu import rects
from skerry.worker.backends.cpu.flags import Mat
from skerry.worker.backends.cpu.networks.detection import decode_boxes
from skerry.worker.graph.kernels import kernel
from skerry.worker.graph.ops.networks import queries as ops
from skerry.worker.graph.ops.networks.scores import require_label_count


@kernel(ops.decode_queries)
def decode_queries(
    placement: Mat,
    boxes: Mat,
    scores: Mat,
    *,
    threshold: float,
    classes: str,
    background: int | None,
    label_count: int = 0,
) -> rects.Found:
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
    return decode_boxes(
        placement,
        boxes.reshape(-1, 4)[rows],
        table[rows, labels],
        labels,
        units="fraction",
        format="center",
        threshold=threshold,
        background=None,
    )
