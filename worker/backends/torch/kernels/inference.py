import math
from collections.abc import Sequence
from typing import Any

from skerry.worker.backends.inference.feeding import Feed
from skerry.worker.backends.inference.model import BoundModel, Outputs
from skerry.worker.backends.inference.route import Wire, batch_of, check_tensor
from skerry.worker.backends.torch import TORCH
from skerry.worker.backends.torch.device import torch
from skerry.worker.backends.torch.kernels.images import gray
from skerry.worker.backends.torch.models.engine import TorchEngine
from skerry.worker.backends.torch.sampling import resized, stack_of
from skerry.worker.backends.torch.values import Each, Images, Rows, as_each
from skerry.worker.graph.ir.values import Opaque, Value
from skerry.worker.graph.kernels import Shapes, kernel
from skerry.worker.graph.ops.networks import boxes
from skerry.worker.graph.ops.networks import inference as ops


@kernel(ops.infer, on=TORCH)
def infer(*inputs: Any, network: BoundModel, outputs: Outputs, shapes: Shapes) -> Any:
    return _unwrapped(_run(network, inputs, shapes.inputs, outputs))


@kernel(ops.infer_roi, on=TORCH)
def infer_roi(
    image: Images, roi: Any, *, network: BoundModel, outputs: Outputs, shapes: Shapes
) -> Any:
    images, empty = _regions(image, roi)
    return _unwrapped(_blanked(_run(network, [images], shapes.inputs[:1], outputs), empty))


@kernel(ops.infer_list, on=TORCH)
@kernel(ops.infer_list2, on=TORCH)
def infer_list(
    image: Images, *arrays: Rows | Each, network: BoundModel, outputs: Outputs, shapes: Shapes
) -> Any:
    first, *others = given = list(map(as_each, arrays))
    if any(list(other.counts) != list(first.counts) for other in others):
        raise ValueError("its arrays must be equally long")
    if not sum(first.counts):
        return _unwrapped([Each(None, first.counts)] * len(shapes.outputs))
    owners = first.owners(image.store.device)
    inputs, kinds, empty = [], [], torch.zeros_like(owners, dtype=torch.bool)
    for each, kind in zip(given, shapes.inputs[1:], strict=True):
        data, is_region = each.elements, isinstance(kind.item, Opaque)
        if is_region:
            data, outside = _regions(image, data, owners)
            empty |= outside
        inputs.append(data)
        kinds.append(shapes.inputs[0] if is_region else kind.item)
    results = _blanked(_run(network, inputs, kinds, outputs), empty)
    return _unwrapped([Each(result, first.counts) for result in results])


@kernel(boxes.crops, on=TORCH)
def crops(image: Images, rects: Rows) -> Each:
    each = rects.flat()
    if not sum(each.counts):
        return Each(None, each.counts)
    images, empty = _regions(image, each.elements, each.owners(image.store.device))
    if empty.any():  # Such a region is one black pixel, which goes at the end of the store.
        black = images.places.new_tensor([len(image.store), 0, 0, 0, 1, 1])
        store = torch.cat([image.store, image.store.new_zeros(1)])
        places = torch.where(empty[:, None], black, images.places)
        images = Images(store, places, image.channels)
    return Each(images, each.counts)


def _regions(image: Images, rects: Any, owners: Any = slice(None)) -> tuple[Images, Any]:
    """Each rect's part of its image, and which have none. Those get the first pixel."""
    images = Images(image.store, image.places[owners], image.channels)
    near = rects[:, :2].clamp(min=0)
    sizes = torch.minimum(rects[:, :2] + rects[:, 2:], images.sizes) - near
    empty = (sizes <= 0).any(1, keepdim=True)
    return images.windows(near.masked_fill(empty, 0), sizes.masked_fill(empty, 1)), empty[:, 0]


def _blanked(results: Sequence[Any], empty: Any) -> list[Any]:
    return [
        result.masked_fill(
            empty.view(-1, *[1] * (result.ndim - 1)), torch.nan if result.is_floating_point() else 0
        )
        for result in results
    ]


def _run(
    network: BoundModel, inputs: Sequence[Any], kinds: Sequence[Value], outputs: Outputs
) -> list[Any]:
    engine, route = network.engine, network.route(kinds, outputs)
    assert isinstance(engine, TorchEngine)
    count, parts = len(inputs[0]), []
    step = engine.step(sum(_values_in(wire, inputs) for wire in route.wires))
    for start in range(0, count, step):
        part = [data[start : start + step] for data in inputs] if count > step else inputs
        size = len(part[0])
        fed = [
            _fed(wire, part, engine, 1 if number in engine.shared else size)
            for number, wire in enumerate(route.wires)
        ]
        results = engine.run(fed, size)
        own = slice(1) if batch_of(route.wires) > 1 else ...
        parts.append([results[index][:, own] for index in route.results])
    return [torch.cat(column) for column in zip(*parts, strict=True)]


def _values_in(wire: Wire, inputs: Sequence[Any]) -> int:
    """How many numbers the first item brings."""
    if wire.source is None:
        return 0
    if not isinstance(data := inputs[wire.source], Images):
        return math.prod(data.shape[1:])
    size = (wire.feed.width, wire.feed.height) if wire.feed else (None, None)
    width, height = size if all(size) else data.each_size()[0]
    return (width or 1) * (height or 1) * data.channels


def _fed(wire: Wire, inputs: Sequence[Any], engine: TorchEngine, count: int) -> Any:
    if wire.source is None:
        constant = engine.accelerator.tensor(wire.constant)
        return constant.expand(count, *constant.shape).clone()
    data = inputs[wire.source]
    if wire.feed is not None:
        tensor, copies = _as_tensor(data, wire.feed, engine), wire.feed.batch
        return tensor.repeat_interleave(copies, dim=1) if copies > 1 else tensor
    if isinstance(data, Images):
        data = stack_of(data).squeeze(3)
    check_tensor(wire.port, tuple(data.shape[1:]), str(data.dtype).removeprefix("torch."))
    return data.to(getattr(torch, wire.port.dtype), copy=True)  # A model may write to its input.


def _as_tensor(images: Images, feed: Feed, engine: TorchEngine) -> Any:
    """What `Feed.fit` and `Feed.to_tensor` do on the CPU."""
    if feed.width and feed.height:
        stack = resized(images, (feed.width, feed.height))
    else:
        stack = stack_of(images)
        size = (feed.width or stack.shape[2], feed.height or stack.shape[1])
        stack = resized(Images.stacked(stack), size)
    if feed.to_gray:
        stack = gray(stack)
    if feed.swap:
        stack = stack.flip(3) if feed.channels == 3 else stack[..., feed.channel_order]
    if feed.changes_numbers:
        stack = stack * engine.accelerator.tensor(feed.factors)
        stack += engine.accelerator.tensor(feed.offsets)
    stack = stack.to(getattr(torch, feed.model_dtype), copy=not feed.changes_numbers)
    full = (stack if feed.layout.endswith("c") else stack.permute(0, 3, 1, 2))[:, None]
    missing = [axis for axis, name in enumerate(feed.full_layout, 1) if name not in feed.layout]
    return full.squeeze(missing) if missing else full


def _unwrapped(results: Sequence[Any]) -> Any:
    return results[0] if len(results) == 1 else results
