import numpy as np

from skerry.errors import GraphError
from skerry.worker.backends.cpu.flags import Mat
from skerry.worker.graph.kernels import kernel
from skerry.worker.graph.ops.networks import scores as ops


@kernel(ops.softmax)
def softmax(scores: Mat, *, axis: int) -> Mat:
    with np.errstate(invalid="ignore"):
        powers = np.exp(scores - scores.max(axis=axis, keepdims=True, initial=-np.inf))
        return powers / powers.sum(axis=axis, keepdims=True)


@kernel(ops.sigmoid)
def sigmoid(scores: Mat) -> Mat:
    with np.errstate(over="ignore"):
        return (1 / (1 + np.exp(-scores.astype(np.float64)))).astype(scores.dtype)


@kernel(ops.l2_normalize)
def l2_normalize(tensor: Mat, *, axis: int) -> Mat:
    with np.errstate(over="ignore", invalid="ignore"):
        # Unlike a sum of squares, hypot neither overflows nor underflows on the way.
        lengths = np.hypot.reduce(tensor.astype(np.float64), axis, keepdims=True, initial=0)
        return (tensor / np.where(lengths == 0, 1, lengths)).astype(tensor.dtype)


@kernel(ops.argmax)
def argmax(scores: Mat, *, axis: int) -> Mat:
    if not scores.shape[axis]:
        return np.full(np.delete(scores.shape, axis), -1, np.int32)
    is_best = scores == np.fmax.reduce(scores, axis, keepdims=True)
    return np.where(is_best.any(axis), is_best.argmax(axis), -1).astype(np.int32)


@kernel(ops.top_k)
def top_k(scores: Mat, *, k: int, label_count: int = 0) -> tuple[list[float], list[int]]:
    flat = scores.ravel()
    if label_count and flat.size:  # An empty region has no scores.
        ops.require_label_count(label_count, flat.size)
    best = np.argsort(-flat.astype(np.float64), kind="stable")[:k]
    best = best[~np.isnan(flat[best])]  # NaN sorts last, so it has displaced no score.
    return flat[best].tolist(), best.tolist()


@kernel(ops.best_class)
def best_class(scores: Mat, *, label_count: int = 0) -> tuple[float, int]:
    best, indices = top_k(scores, k=1, label_count=label_count)
    return (best[0], indices[0]) if indices else (np.nan, -1)


@kernel(ops.lookup)
def lookup(indices: list[int], *, labels: tuple[str, ...]) -> list[str]:
    for index in indices:
        if not -1 <= index < len(labels):
            raise GraphError(f"there is no label for index {index}, only {len(labels)} labels")
    return ["" if index == -1 else labels[index] for index in indices]
