from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from skerry.worker.backends.torch import TORCH
from skerry.worker.backends.torch.device import torch
from skerry.worker.backends.torch.values import Each, Rows
from skerry.worker.graph.ir.values import Image
from skerry.worker.graph.kernels import Shapes, kernel
from skerry.worker.graph.ops.networks import scores as ops
from skerry.worker.graph.ops.networks import tensors


def not_floats(shapes: Shapes, **_: Any) -> str | None:
    """Beside a placement, every input must be a tensor of float32."""
    for kind in shapes.inputs[len(shapes.inputs) > 1 :]:
        if kind is not None and (isinstance(kind, Image) or kind.dtype != "float32"):
            return "it takes only tensors of float32"
    return None


def _axis(axis: int) -> int:
    return axis + (axis >= 0)


@kernel(ops.softmax, on=TORCH, unless=not_floats)
def softmax(scores: Any, *, axis: int) -> Any:
    return scores.softmax(_axis(axis))


@kernel(ops.sigmoid, on=TORCH, unless=not_floats)
def sigmoid(scores: Any) -> Any:
    return scores.double().sigmoid().float()


@kernel(ops.l2_normalize, on=TORCH, unless=not_floats)
def l2_normalize(tensor: Any, *, axis: int) -> Any:
    lengths = torch.linalg.vector_norm(tensor.double(), dim=_axis(axis), keepdim=True)
    lengths.masked_fill_(tensor.isinf().any(_axis(axis), keepdim=True), torch.inf)  # As hypot.
    return (tensor / lengths.masked_fill(lengths == 0, 1)).float()


def descending(scores: Any, wanted: Any) -> Any:
    """The order of each row: the wanted scores, best first and of equals the first; then others."""
    lowest = torch.finfo(scores.dtype).min
    ranks = scores.clamp(min=lowest).masked_fill(~wanted, -torch.inf)
    return ranks.argsort(dim=1, descending=True, stable=True)


@kernel(ops.top_k, on=TORCH, unless=not_floats)
def top_k(scores: Any, *, k: int, label_count: int = 0) -> tuple[Rows, Rows]:
    flat = scores.reshape(len(scores), -1)
    if label_count and flat.shape[1]:
        ops.require_label_count(label_count, flat.shape[1])
    best = descending(flat, ~flat.isnan())[:, :k]
    values = flat.gather(1, best)
    kept = ~values.isnan()
    return Rows(values, kept), Rows(best, kept)


@kernel(ops.best_class, on=TORCH, unless=not_floats)
def best_class(scores: Any, *, label_count: int = 0) -> tuple[Any, Any]:
    best, indices = top_k(scores, k=1, label_count=label_count)
    return best.values[:, 0], indices.values[:, 0].masked_fill(~best.kept[:, 0], -1)


@kernel(ops.lookup, on=TORCH)
def lookup(indices: Rows | Each, *, labels: tuple[str, ...]) -> Rows | Each:
    """The names are put in on the way to the host."""
    if isinstance(indices, Rows):
        return replace(indices, labels=labels)
    if indices.elements is None:
        return indices
    counts = torch.tensor(indices.counts, device=indices.elements.device)
    kept = torch.arange(max(indices.counts), device=counts.device) < counts[:, None]
    return Rows(kept.long().masked_scatter(kept, indices.elements), kept, labels)


@kernel(tensors.reshape, on=TORCH, unless=not_floats)
def reshape(tensor: Any, *, shape: Sequence[int]) -> Any:
    return tensor.reshape(len(tensor), *shape)


def _backwards(shapes: Shapes, *, step: int, **_: Any) -> str | None:
    return "it takes no negative step" if step < 0 else not_floats(shapes)


@kernel(tensors.slice, on=TORCH, unless=_backwards)
def slice_axis(tensor: Any, *, axis: int, start: int | None, stop: int | None, step: int) -> Any:
    return tensor.swapaxes(0, _axis(axis))[start:stop:step].swapaxes(0, _axis(axis))


@kernel(tensors.permute, on=TORCH, unless=not_floats)
def permute(tensor: Any, *, axes: Sequence[int]) -> Any:
    return tensor.permute(0, *map(_axis, axes))
