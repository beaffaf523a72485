from typing import Any

from skerry.worker.backends.openvino.library import Flow
from skerry.worker.backends.openvino.lowering import Site, lowering
from skerry.worker.backends.openvino.numbers import permuted, reshaped, taken
from skerry.worker.graph.ops.networks import tensors as ops


@lowering(ops.reshape, moves=True)
@lowering(ops.squeeze, moves=True)
def reshape(site: Site, tensor: Flow, **_: Any) -> Flow:
    return reshaped(tensor, site.result.shape)


@lowering(ops.slice, moves=True)
def slice_axis(
    site: Site, tensor: Flow, *, axis: int, start: int | None, stop: int | None, step: int
) -> Flow:
    return taken(tensor, range(site.source.shape[axis])[start:stop:step], axis)


@lowering(ops.permute, moves=True)
def permute(site: Site, tensor: Flow, *, axes: tuple[int, ...]) -> Flow:
    return permuted(tensor, axes)
