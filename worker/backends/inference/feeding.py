"""How an image becomes a model's input: its size, its layout and its numbers."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from skerry.errors import ModelError
from skerry.spec import Network
from skerry.validation import quote
from skerry.worker.graph.sizes import UNKNOWN, known, spell
from skerry.worker.graph.values import Image

_LAYOUTS = {4: ("nchw", "nhwc"), 3: ("chw", "hwc", "nhw"), 2: ("hw",)}


@dataclass(frozen=True)
class ModelPort:
    """An input or an output of a model."""

    name: str
    shape: tuple[int, ...] | None  # None where even the rank is dynamic.
    dtype: str

    def __str__(self) -> str:
        shape = "any shape" if self.shape is None else spell(self.shape)
        return f"{quote(self.name)} ({shape} {self.dtype})"


@dataclass(frozen=True)
class Feed:
    """The way from images of one type to one input of a model."""

    layout: str
    width: int | None  # None where the model takes any size.
    height: int | None
    channels: int
    source_dtype: str
    model_dtype: str
    swap: bool  # From BGR to RGB.
    scale: tuple[float, ...]
    mean: tuple[float, ...]
    std: tuple[float, ...]

    @property
    def changes_numbers(self) -> bool:
        return (set(self.scale), set(self.mean), set(self.std)) != ({1}, {0}, {1})

    def fit(self, image: Any) -> Any:
        """Resize to the model's size, as a contiguous 1 x height x width x channels array.

        This is cv2's work on every runtime: OpenVINO's own resize differs on 13% of values.
        """
        height, width = image.shape[:2]
        size = (self.width or width, self.height or height)
        if size != (width, height):
            image = cv2.resize(image, size, interpolation=cv2.INTER_LINEAR)
        return np.ascontiguousarray(image).reshape(1, size[1], size[0], self.channels)

    def to_tensor(self, batch: Any) -> Any:
        """The rest of the way from `fit`, for a runtime that cannot do it inside the model."""
        channels_first = not self.layout.endswith("c")
        count, height, width, channels = batch.shape
        shape = (count, channels, height, width) if channels_first else batch.shape
        tensor = np.empty(shape, "float32" if self.changes_numbers else self.model_dtype)
        for channel, source in enumerate(self.channel_order):
            plane = tensor[:, channel] if channels_first else tensor[..., channel]
            plane[...] = batch[..., source]
            if self.changes_numbers:
                plane *= self.factors[channel]
                plane += self.offsets[channel]
        kept = [len(self.layout) == 4 or axis in self.layout for axis in self.full_layout]
        shape = tuple(size for size, keep in zip(shape, kept, strict=True) if keep)
        return tensor.reshape(shape).astype(self.model_dtype, copy=False)

    @property
    def full_layout(self) -> str:
        """The layout with the axes of size 1 that the model leaves out."""
        return "nhwc" if self.layout.endswith("c") else "nchw"

    @property
    def channel_order(self) -> list[int]:
        return [2, 1, 0, 3][: self.channels] if self.swap else list(range(self.channels))

    @cached_property
    def factors(self) -> Any:
        return (np.array(self.scale) / self.std).astype(np.float32)

    @cached_property
    def offsets(self) -> Any:
        return (-np.array(self.mean) / self.std).astype(np.float32)


def plan_feed(port: ModelPort, image: Image, network: Network) -> Feed:
    layout = network.layout or _guess_layout(port, image)
    if port.shape is not None and len(port.shape) != len(layout):
        raise ModelError(f"the layout {layout} does not fit the model's input {port}")
    sizes = dict(zip(layout, port.shape or [UNKNOWN] * len(layout), strict=True))
    if not sizes.get("n", 1) == 1:
        raise ModelError(
            f"the model's input {port} takes a batch of {sizes['n']}. "
            "Export it with a batch of 1, or a dynamic one"
        )
    if not sizes.get("c", 1) == image.channels:
        raise ModelError(
            f"the model's input {port} takes {sizes.get('c', 1)}-channel images, got {image}. "
            "Use convert_color first"
        )
    feed = Feed(
        layout=layout,
        width=sizes["w"] if known(sizes["w"]) else None,
        height=sizes["h"] if known(sizes["h"]) else None,
        channels=image.channels,
        source_dtype=image.dtype,
        model_dtype=port.dtype,
        swap=network.color == "rgb" and image.channels >= 3,
        scale=_per_channel("scale", network.scale, image),
        mean=_per_channel("mean", network.mean, image),
        std=_per_channel("std", network.std, image),
    )
    if not port.dtype.startswith("float"):
        if feed.changes_numbers:
            raise ModelError(f"the model's input {port} takes integers. Drop scale, mean and std")
        if not np.can_cast(image.dtype, port.dtype):
            raise ModelError(f"the model's input {port} cannot hold the pixels of {image}")
    return feed


def _guess_layout(port: ModelPort, image: Image) -> str:
    shape = port.shape or ()
    layouts = [dict(zip(layout, shape, strict=True)) for layout in _LAYOUTS.get(len(shape), ())]
    if port.shape is not None and not layouts:
        raise ModelError(f"the model's input {port} does not take an image. Give it a tensor")
    possible = [sizes for sizes in layouts if sizes.get("c", 1) <= 4]
    fitting = [s for s in possible if s.get("c", 1) == image.channels and s.get("n", 1) == 1]
    certain = [sizes for sizes in fitting if "c" in sizes and known(sizes["c"])]
    found = certain or fitting or possible[:1]
    if len(found) != 1:
        choices = " or ".join("".join(sizes) for sizes in found or layouts) or "nchw or nhwc"
        raise ModelError(
            f"cannot tell how the model's input {port} is laid out. "
            f"Set the network's `layout` to {choices}"
        )
    return "".join(found[0])


def _per_channel(name: str, numbers: tuple[float, ...], image: Image) -> tuple[float, ...]:
    if len(numbers) not in (1, image.channels):
        raise ModelError(f"`{name}` has {len(numbers)} numbers, but the input is {image}")
    return numbers * (image.channels // len(numbers))
