import numpy as np

from skerry.errors import GraphError
from skerry.worker.backends.cpu.flags import Mat
from skerry.worker.graph.kernels import kernel
from skerry.worker.graph.ops import scores as ops


@kernel(ops.softmax)
def softmax(scores: Mat, *, axis: int) -> Mat:
    with np.errstate(invalid="ignore"):
        powers = np.exp(scores - scores.max(axis=axis, keepdims=True, initial=-np.inf))
        return powers / powers.sum(axis=axis, keepdims=True)


@kernel(ops.top_k)
def top_k(scores: Mat, *, k: int) -> tuple[list[float], list[int]]:
    flat = scores.ravel()
    best = np.argsort(-flat.astype(np.float64), kind="stable")[:k]
    return flat[best].tolist(), best.tolist()


@kernel(ops.lookup)
def lookup(indices: list[int], *, labels: tuple[str, ...]) -> list[str]:
    for index in indices:
        if not 0 <= index < len(labels):
            raise GraphError(f"there is no label for index {index}, only {len(labels)} labels")
    return [labels[index] for index in indices]
