"""Resizes images of mixed sizes in one go, to the very bytes that `cv2.resize` gives."""

from typing import Any

from skerry.errors import OpError
from skerry.worker.backends.torch.cuda import driver
from skerry.worker.backends.torch.device import torch
from skerry.worker.backends.torch.values import ACROSS, DEEP, DOWN, START, Images

_ONE = 2048  # OpenCV's weights have 11 bits.
_AT_ONCE = 2**25  # Values. Each takes some 30 bytes on its way.


class MixedSizesError(OpError):
    pass


def stack_of(images: Images) -> Any:
    """The images as N x height x width x channels. They must have one size."""
    if images.stack is not None:
        return images.stack
    size = images.size
    if size is None:
        size, *others = set(images.each_size())
        if others:
            raise MixedSizesError("the images differ in size. Give the network a `size`")
    assert size is not None
    columns, rows = (torch.arange(side, device=images.store.device)[None] for side in size)
    return _gather(images, rows, columns)


def resized(images: Images, size: tuple[int, int], inner: Any = None, origin: Any = None) -> Any:
    """Bilinear. Each fills `size`, or its own `inner` size at its `origin`; the rest is junk."""
    if inner is None:
        if images.size == size:
            return stack_of(images)
        inner = filled(images.sizes, size)
        origin = torch.zeros_like(inner)
    store = images.store
    if store.dtype == torch.uint8 and len(images) and (launch := driver.launcher(store.device)):
        stack = store.new_empty((len(images), size[1], size[0], images.channels))
        tensors = [tensor.contiguous() for tensor in (store, images.places, inner, origin)]
        launch("bilinear", len(images) * size[0] * size[1], [*tensors, stack, *stack.shape])
        return stack
    step = max(_AT_ONCE // (size[0] * size[1] * images.channels), 1)
    parts = [slice(start, start + step) for start in range(0, len(images), step)]
    stacks = [_bilinear(images[part], size, inner[part], origin[part]) for part in parts]
    return stacks[0] if len(stacks) == 1 else torch.cat(stacks)


def filled(like: Any, pair: tuple[int, int]) -> Any:
    """The pair in each row, with no copy from the host."""
    rows = torch.empty_like(like)
    rows[:, 0], rows[:, 1] = pair
    return rows


def _bilinear(images: Images, size: tuple[int, int], inner: Any, origin: Any) -> Any:
    (left, right, across), (top, bottom, down) = (
        _taps(images.sizes[:, axis], inner[:, axis], origin[:, axis], size[axis]) for axis in (0, 1)
    )
    across = across.masked_fill(left == right, 0)  # OpenCV does so at the sides, but not above.
    exact = images.store.dtype == torch.uint8
    across, down = across[:, None, :, None], down[:, :, None, None]
    lines = []
    for rows, weight in ((top, 1 - down), (bottom, down)):
        line = _gather(images, rows, left) * _weight(1 - across, exact)
        line.addcmul_(_gather(images, rows, right), _weight(across, exact))
        if exact:
            line >>= 4
        line *= _weight(weight, exact)
        lines.append(line.bitwise_right_shift_(16) if exact else line)
    total = lines[0].add_(lines[1])
    return total.add_(2).bitwise_right_shift_(2).to(torch.uint8) if exact else total


def _weight(share: Any, exact: bool) -> Any:
    return (share * _ONE).round().int() if exact else share


def _taps(length: Any, inner: Any, origin: Any, count: int) -> tuple[Any, Any, Any]:
    """For each place on one axis: the two source pixels, and the share of the second."""
    places = torch.arange(count, device=length.device) - origin[:, None]
    scale = 1 / (inner.double() / length)[:, None]
    position = ((places.double() + 0.5) * scale - 0.5).float()
    first, last = position.floor().long(), length[:, None] - 1
    both = (torch.minimum((first + step).clamp(min=0), last) for step in (0, 1))
    return next(both), next(both), position - first


def _gather(images: Images, rows: Any, columns: Any) -> Any:
    places, store = images.places[:, :, None], images.store
    kind = torch.int32 if len(store) < 2**31 else torch.int64
    starts = (places[:, START] + rows * places[:, DOWN]).to(kind)
    channels = torch.arange(images.channels, device=store.device) * places[:, DEEP]
    steps = ((columns * places[:, ACROSS])[:, :, None] + channels[:, None]).to(kind)
    index = starts[:, :, None] + steps.flatten(1)[:, None]
    return store.index_select(0, index.view(-1)).view(*starts.shape, -1, images.channels)
