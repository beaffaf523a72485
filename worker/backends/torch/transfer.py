"""Carries a batch's values to the device, and its results back."""

from collections.abc import Sequence
from itertools import accumulate, chain, compress, pairwise
from typing import Any

import numpy as np

from skerry.errors import GraphError
from skerry.worker.backends.cpu.networks.scores import lookup
from skerry.worker.backends.cpu.video.frames import pixels_of
from skerry.worker.backends.torch.device import Accelerator, torch
from skerry.worker.backends.torch.sampling import stack_of
from skerry.worker.backends.torch.values import Each, Held, Images, Rows
from skerry.worker.graph.ir.data import TURNS, Encoded
from skerry.worker.graph.ir.frames import VideoFrame
from skerry.worker.graph.ir.values import Array, Image, Opaque, Tensor, Value

# The type and the shape of each plain value that the device can hold.
_PLAIN = {
    "int": ("int64", ()),
    "float": ("float64", ()),
    "size": ("int64", (2,)),
    "rect": ("int64", (4,)),
}


def can_hold(kind: Value) -> bool:
    if isinstance(kind, Array):
        # Elements that the plan does not describe may differ from each other.
        item = kind.item
        alike = item.described if isinstance(item, Image) else item.exact
        return can_hold(item) and (alike or not isinstance(item, Tensor))
    if isinstance(kind, Image):
        return not kind.planar and (not kind.described or kind.dtype in ("uint8", "float32"))
    return kind.of in _PLAIN if isinstance(kind, Opaque) else isinstance(kind, Tensor | VideoFrame)


def upload(kind: Value, items: Sequence[Any], device: Accelerator) -> Any:
    if isinstance(kind, Image | VideoFrame):
        return _images([i if isinstance(i, Encoded) else pixels_of(i) for i in items], device)
    if isinstance(kind, Tensor):
        stack = np.stack(items)
        return device.send([stack], stack.dtype.name).view(stack.shape)
    if isinstance(kind, Opaque):
        return device.tensor(np.array(items, _PLAIN[kind.of][0]))
    assert isinstance(kind, Array)
    counts, elements = list(map(len, items)), list(chain.from_iterable(items))
    if not isinstance(kind.item, Opaque):
        return Each(upload(kind.item, elements, device) if elements else None, counts)
    dtype, shape = _PLAIN[kind.item.of]
    kept = np.arange(max(*counts, 1)) < np.array(counts)[:, None]
    values = np.zeros((*kept.shape, *shape), dtype)
    values[kept] = np.array(elements, dtype).reshape(-1, *shape)
    return Rows(device.tensor(values), device.tensor(kept))


def _images(items: Sequence[Any], device: Accelerator) -> Images:
    if len({item.shape[2:] or (1,) for item in items}) > 1:
        raise GraphError("the images of one array must have the same number of channels")
    held = {n: item for n, item in enumerate(items) if isinstance(item, Encoded)}
    arrays = {n: item for n, item in enumerate(items) if n not in held}
    places: list[Sequence[int]] = [()] * len(items)
    stores, size = [], 0
    if arrays:
        wide = any(array.dtype != np.uint8 for array in arrays.values())
        stores.append(device.send(list(arrays.values()), "float32" if wide else "uint8"))
    for number, array in arrays.items():
        height, width = array.shape[:2]
        channels = array.size // (height * width)
        places[number] = (size, width * channels, channels, 1, width, height)
        size += array.size
    starts: dict[int, int] = {}  # A batch of JPEGs shares a store.
    for number, image in held.items():
        store, start, written_on = image.held
        if id(store) not in starts:
            written_on.hand_over([store])
            starts[id(store)], size = size, size + len(store)
            stores.append(store)
        places[number] = _upright_place(image, starts[id(store)] + start)
    listed = [(item.shape[1], item.shape[0]) for item in items]
    return Images(
        torch.cat(stores) if len(stores) > 1 else stores[0],
        device.tensor(places),
        (*items[0].shape, 1)[2],
        listed[0] if len(set(listed)) == 1 else None,
        listed=listed,
    )


def _upright_place(image: Encoded, start: int) -> tuple[int, ...]:
    height, width, _ = image.shape
    swapped, upwards, leftwards = TURNS.get(image.orientation, TURNS[1])
    down, across = (3, 3 * height) if swapped else (3 * width, 3)
    start += upwards * down * (height - 1) + leftwards * across * (width - 1)
    return start, -down if upwards else down, -across if leftwards else across, 1, width, height


def held_image(held: Held, shape: tuple[int, int, int], orientation: int) -> Any:
    """Fetch an image that has its store to itself, and turn it upright."""
    with held.written_on.working():
        pixels = held.store.cpu().numpy()
    swapped, upwards, leftwards = TURNS[orientation]
    pixels = pixels.reshape(shape[1], -1, 3).swapaxes(0, 1) if swapped else pixels.reshape(shape)
    return np.ascontiguousarray(pixels[:: -1 if upwards else 1, :: -1 if leftwards else 1])


def download(kind: Value, value: Any) -> list[Any]:
    """Each item's data, in the form that the CPU's kernels give it."""
    if isinstance(value, Each):
        assert isinstance(kind, Array)
        elements = [] if value.elements is None else download(kind.item, value.elements)
        return [elements[a:b] for a, b in pairwise(accumulate(value.counts, initial=0))]
    if isinstance(value, Rows):
        rows = map(compress, value.values.tolist(), value.kept.tolist())
        if value.labels is not None:
            return [lookup(list(row), labels=value.labels) for row in rows]
        return [list(map(tuple, row) if value.values.ndim > 2 else row) for row in rows]
    if isinstance(value, Images):
        parts = [value] if value.size else [value[n : n + 1] for n in range(len(value))]
        images = chain.from_iterable(stack_of(part).cpu().numpy() for part in parts)
        return [image[..., 0] if value.channels == 1 else image for image in images]
    if isinstance(kind, Opaque):
        return list(map(tuple, value.tolist()) if value.ndim > 1 else value.tolist())
    stack = value.cpu().numpy()
    return [stack[number, ...] for number in range(len(stack))]
