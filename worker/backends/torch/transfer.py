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
from skerry.worker.backends.torch.values import Each, Images, Rows
from skerry.worker.graph.ir.data import Encoded
from skerry.worker.graph.ir.frames import VideoFrame
from skerry.worker.graph.ir.values import Array, Image, Opaque, Tensor, Value

# The type and the shape of each plain value that the device can hold.
_PLAIN = {
    "int": ("int64", ()),
    "float": ("float64", ()),
    "size": ("int64", (2,)),
    "rect": ("int64", (4,)),
}
# For each EXIF orientation: whether the axes swap, and then whether rows and columns run backwards.
_TURNS = {
    2: (False, False, True),
    3: (False, True, True),
    4: (False, True, False),
    5: (True, False, False),
    6: (True, False, True),
    7: (True, True, True),
    8: (True, True, False),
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
        return device.send([stack], stack.dtype.name)().view(stack.shape)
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
    decoder = device.jpeg_decoder if any(isinstance(i, Encoded) for i in items) else None
    encoded = {n: i for n, i in enumerate(items) if isinstance(i, Encoded) and decoder}
    arrays = {n: _on_host(item) for n, item in enumerate(items) if n not in encoded}
    wide = any(array.dtype != np.uint8 for array in arrays.values())
    arrived = device.send(list(arrays.values()), "float32" if wide else "uint8")
    planes = []
    if decoder and encoded:  # Meanwhile the others are on their way.
        try:
            planes = list(decoder([jpeg.data for jpeg in encoded.values()]))
        except torch.OutOfMemoryError:
            raise
        except RuntimeError:  # It does not say which file it refuses.
            device.check_alive()
            return _images([_on_host(item) for item in items], device)
    places: list[Sequence[int]] = [()] * len(items)
    start = 0
    for number, array in arrays.items():
        height, width = array.shape[:2]
        channels = array.size // (height * width)
        places[number] = (start, width * channels, channels, 1, width, height)
        start += array.size
    for number, jpeg in encoded.items():
        places[number], jpeg.decoder = _upright_place(jpeg, start), "nvjpeg"
        start += jpeg.shape[0] * jpeg.shape[1] * 3
    store = (
        torch.cat([arrived(), *(plane.reshape(-1) for plane in planes)]) if planes else arrived()
    )
    if len(store) != start:
        raise ValueError("nvJPEG and the CPU disagree on the size of the image")
    shape, *others = {item.shape for item in items}
    size = None if others else (shape[1], shape[0])
    return Images(store, device.tensor(places), shape[2] if len(shape) > 2 else 1, size)


def _on_host(item: Any) -> Any:
    if not isinstance(item, Encoded):
        return item
    item.decoder = None
    return item.on_host()


def _upright_place(jpeg: Encoded, start: int) -> tuple[int, ...]:
    """Reads RGB planes, as they are stored, as an upright BGR image."""
    height, width, _ = jpeg.shape
    swapped, upwards, leftwards = _TURNS.get(jpeg.orientation, (False, False, False))
    down, across = (1, height) if swapped else (width, 1)
    start += 2 * height * width + upwards * down * (height - 1) + leftwards * across * (width - 1)
    steps = (-down if upwards else down, -across if leftwards else across, -height * width)
    return start, *steps, width, height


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
