from dataclasses import replace
from typing import Any

import numpy as np

from skerry.worker.backends.cpu.elementwise import channels as on_cpu
from skerry.worker.backends.torch import TORCH
from skerry.worker.backends.torch.device import torch
from skerry.worker.backends.torch.sampling import filled, resized, stack_of
from skerry.worker.backends.torch.values import DEEP, START, Images
from skerry.worker.graph.ir.values import Image
from skerry.worker.graph.kernels import Shapes, kernel
from skerry.worker.graph.ops.elementwise import channels
from skerry.worker.graph.ops.images import color, geometry
from skerry.worker.graph.ops.networks import detection

Size = tuple[int, int]
_LUMA = (3735, 19235, 9798)  # OpenCV's weights of blue, green and red, in 15 bits.


def _not_bytes(shapes: Shapes, **_: Any) -> str | None:
    return None if getattr(shapes.inputs[0], "dtype", "uint8") == "uint8" else "it takes only uint8"


def _not_bilinear(shapes: Shapes, *, size: Any, interpolation: str, **_: Any) -> str | None:
    if size is None or interpolation != "linear":
        return "it resizes only to a size, and linearly"
    return _not_bytes(shapes)


@kernel(geometry.resize, on=TORCH, unless=_not_bilinear)
def resize(image: Images, *, size: Size, **_: Any) -> Images:
    return Images.stacked(resized(image, size))


@kernel(geometry.crop, on=TORCH)
def crop(image: Images, *, rect: tuple[int, int, int, int]) -> Images:
    corners, sizes = filled(image.sizes, rect[:2]), filled(image.sizes, rect[2:])
    if (corners + sizes > image.sizes).any():  # The rule does not see the sizes of regions.
        raise ValueError(f"rect {rect} must lie inside the image")
    return image.windows(corners, sizes, rect[2:])


@kernel(geometry.center_crop, on=TORCH)
def center_crop(image: Images, *, fraction: float) -> Images:
    side = (image.sizes.amin(1, keepdim=True).double() * fraction).round().long().clamp(min=1)
    known = image.size and max(1, round(min(image.size) * fraction))
    return image.windows((image.sizes - side) // 2, side, (known, known) if known else None)


@kernel(detection.stretch, on=TORCH, unless=_not_bilinear)
def stretch(image: Images, *, size: Size, **_: Any) -> tuple[Images, Any]:
    whole = filled(image.sizes, size)
    placement = torch.stack([image.sizes, whole, whole, torch.zeros_like(whole)], 1)
    return resize(image, size=size), placement.int()


def _not_one_size(shapes: Shapes, *, multiple: int | None, **params: Any) -> str | None:
    return "its results differ in size" if multiple else _not_bilinear(shapes, **params)


@kernel(detection.letterbox, on=TORCH, unless=_not_one_size)
def letterbox(
    image: Images, *, size: Size, fill: float, align: str, **_: Any
) -> tuple[Images, Any]:
    whole = filled(image.sizes, size)
    scale = (whole.double() / image.sizes).amin(1, keepdim=True)
    inner = (image.sizes * scale).round().long().clamp(min=1)
    origin = (whole - inner) // 2 * (align == "center")
    stack = resized(image, size, inner, origin)
    for axis, spare in enumerate(((slice(None), None), (slice(None), slice(None), None))):
        places = torch.arange(size[axis], device=stack.device) - origin[:, axis, None]
        outside = (places < 0) | (places >= inner[:, axis, None])
        stack.masked_fill_(outside[spare][..., None], min(max(round(fill), 0), 255))
    return Images.stacked(stack), torch.stack([image.sizes, whole, inner, origin], 1).int()


def _other_colors(shapes: Shapes, *, to: str, source: str) -> str | None:
    if source not in ("bgr", "rgb") or to not in ("bgr", "rgb", "gray"):
        return "it converts only from bgr or rgb to these or gray"
    return _not_bytes(shapes) or (None if shapes.inputs[0].channels == 3 else "it has no alpha")


@kernel(color.convert_color, on=TORCH, unless=_other_colors)
def convert_color(image: Images, *, to: str, source: str) -> Images:
    if to == source:
        return image
    if to != "gray":
        places = image.places.clone()
        places[:, START] += 2 * places[:, DEEP]
        places[:, DEEP] *= -1
        return replace(image, places=places, stack=None)
    if image.stack is not None:
        return Images.stacked(gray(image.stack if source == "bgr" else image.stack.flip(3)))
    # For mixed sizes, it is simplest to convert each image by itself.
    stacks = [stack_of(image[number : number + 1]) for number in range(len(image))]
    planes = [gray(stack if source == "bgr" else stack.flip(3)).view(-1) for stack in stacks]
    width, height = image.sizes.unbind(1)
    ends, ones = (width * height).cumsum(0), torch.ones_like(width)
    places = torch.stack([ends - width * height, width, ones, ones, width, height], 1)
    return Images(torch.cat(planes), places, 1, image.size)


def gray(stack: Any) -> Any:
    """From BGR, with one channel left."""
    exact = stack.dtype == torch.uint8
    planes = (stack.int() if exact else stack).split(1, dim=3)
    total: Any = sum(plane * weight for plane, weight in zip(planes, _LUMA, strict=False))
    return ((total + 2**14) >> 15).to(torch.uint8) if exact else total / 2**15


def _not_a_table(shapes: Shapes, **_: Any) -> str | None:
    if isinstance(shapes.inputs[0], Image) and shapes.outputs[0].dtype in ("uint8", "float32"):
        return _not_bytes(shapes)
    return "it converts only images, to uint8 or float32"


@kernel(channels.convert, on=TORCH, unless=_not_a_table)
def convert(value: Images, *, scale: float, offset: float, shapes: Shapes, **_: Any) -> Images:
    table = on_cpu.rescaled(np.arange(256, dtype=np.uint8), scale, offset, shapes.outputs[0].dtype)
    table = torch.from_numpy(table).to(value.store.device)
    if value.stack is not None:
        return Images.stacked(table[value.stack.int()])
    return replace(value, store=table[value.store.int()])
