"""How an image becomes a model's input: its size, its layout and its numbers."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from skerry._internal.validation import quote
from skerry.errors import ModelError
from skerry.schema.job import Preprocessing
from skerry.worker.graph.backend import Quantization
from skerry.worker.graph.ir.frames import VideoFrame
from skerry.worker.graph.ir.sizes import UNKNOWN, known, spell
from skerry.worker.graph.ir.values import Image

_LAYOUTS = {4: ("nchw", "nhwc"), 3: ("chw", "hwc", "nhw"), 2: ("hw",)}
# The numbers that black and white usually become.
_PIXEL_RANGES = ((0, 1), (-1, 1), (-0.5, 0.5), (0, 255), (-128, 127))


@dataclass(frozen=True)
class ModelPort:
    """An input or an output of a model, as an `Engine` lists it.

    Attributes:
        name: The model's name for it.
        shape: Its sizes, or None where even the rank is dynamic.
        dtype: NumPy's name for its numbers. Empty where that is dynamic, or it holds none.
        quantization: The scale and zero point, if its integers stand for other numbers.
        instead: What it holds, if that is no tensor of numbers.

    Example:
        >>> ModelPort("pixels", (1, 3, 224, 224), "float32")
    """

    name: str
    shape: tuple[int, ...] | None
    dtype: str
    quantization: Quantization | None = None
    instead: str = ""

    @property
    def graph_dtype(self) -> str:
        """The type of an output as the graph gets it."""
        return "float32" if self.quantization else self.dtype

    def __str__(self) -> str:
        if self.instead:
            return f"{quote(self.name)} ({self.instead})"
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
    to_gray: bool
    swap: bool  # From BGR to RGB.
    scale: tuple[float, ...]
    mean: tuple[float, ...]
    std: tuple[float, ...]
    batch: int = 1  # How many images the model insists on at once.

    @property
    def changes_numbers(self) -> bool:
        return (set(self.scale), set(self.mean), set(self.std)) != ({1}, {0}, {1})

    @property
    def limits(self) -> tuple[int, int] | None:
        """Where the changed numbers must be rounded for a quantized model: its type's range."""
        if not self.changes_numbers or self.model_dtype.startswith("float"):
            return None
        return int(np.iinfo(self.model_dtype).min), int(np.iinfo(self.model_dtype).max)

    def fit(self, image: Any) -> Any:
        """Resize to the model's size, as a contiguous 1 x height x width x channels array.

        This is cv2's work on every runtime: OpenVINO's own resize differs on 13% of values.
        """
        height, width = image.shape[:2]
        size = (self.width or width, self.height or height)
        if size != (width, height):
            image = cv2.resize(image, size, interpolation=cv2.INTER_LINEAR)
        if self.to_gray:
            image = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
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
        if self.limits:
            np.rint(tensor, out=tensor).clip(*self.limits, out=tensor)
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


def plan_feed(port: ModelPort, source: Image | VideoFrame, wanted: Preprocessing) -> Feed | None:
    """None where the port takes rows of numbers, so that a matrix is no image to it."""
    if isinstance(source, VideoFrame):
        # A frame's format is an accident of its source, so the model decides.
        source = Image(channels=3, dtype="uint8")
        if not _fitting_layouts(port, source) and _fitting_layouts(
            port, source.changed(channels=1)
        ):
            wanted = wanted._replace(color="gray")
    if source.planar:
        raise ModelError("an image must not be planar. Give it interleaved, or as a tensor")
    if source.channels == 1 and not wanted.layout and port.shape == (1, UNKNOWN):
        return None
    to_gray = wanted.color == "gray" and source.channels >= 3
    image = source.changed(channels=1) if to_gray else source
    layout = wanted.layout or _guess_layout(port, image)
    if port.shape is not None and len(port.shape) != len(layout):
        raise ModelError(f"the layout {layout} does not fit the model's input {port}")
    sizes = dict(zip(layout, port.shape or [UNKNOWN] * len(layout), strict=True))
    batch = 1 if sizes.get("n", 1) == 1 else sizes["n"]
    if batch > 1 and len(layout) < 4:
        raise fixed_batch(port)
    if not sizes.get("c", 1) == image.channels:
        raise ModelError(
            f"the model's input {port} takes {sizes.get('c', 1)}-channel images, got {image}. "
            + ("Set the network's `color` to gray, or use" if image.channels > 1 else "Use")
            + " convert_color first"
        )
    if wanted.size and not wanted.size == (sizes["w"], sizes["h"]):
        raise ModelError(f"`size` is {wanted.size}, but the model's input is {port}")
    width, height = wanted.size or (sizes["w"], sizes["h"])
    feed = Feed(
        layout=layout,
        width=width if known(width) else None,
        height=height if known(height) else None,
        to_gray=to_gray,
        channels=image.channels,
        source_dtype=image.dtype,
        model_dtype=port.dtype,
        swap=wanted.color == "rgb" and image.channels >= 3,
        scale=_per_channel("scale", wanted.scale, image),
        mean=_per_channel("mean", wanted.mean, image),
        std=_per_channel("std", wanted.std, image),
        batch=batch,
    )
    if port.quantization:
        return _quantizing(feed, port, port.quantization)
    if not port.dtype.startswith("float"):
        if feed.changes_numbers:
            raise ModelError(f"the model's input {port} takes integers. Drop scale, mean and std")
        if not np.can_cast(image.dtype, port.dtype):
            raise ModelError(f"the model's input {port} cannot hold the pixels of {image}")
    return feed


def fixed_batch(port: ModelPort) -> ModelError:
    """For where a batch cannot be filled up, or its results told apart."""
    return ModelError(
        f"the model's input {port} takes a batch of {(port.shape or (0,))[0]}. "
        "Export it with a batch of 1, or a dynamic one"
    )


def _quantizing(feed: Feed, port: ModelPort, quantization: Quantization) -> Feed:
    """The feed with the step from real numbers to the model's integers folded into it."""
    (step, zero), integers = quantization, np.iinfo(port.dtype)
    low, high = (integers.min - zero) * step, (integers.max - zero) * step
    takes = f"the model's input {port} is quantized for numbers from {low:.3g} to {high:.3g}"
    if feed.source_dtype == "uint8" and not feed.changes_numbers:
        if not any(abs(low - a) + abs(high - b) < 0.03 * (b - a) for a, b in _PIXEL_RANGES):
            raise ModelError(
                f"{takes}, which does not tell how to scale pixels. Give the network the `scale`, "
                f"`mean` and `std` that it was trained with; `scale: {(high - low) / 255:.6g}` and "
                f"`mean: {0 - low:.6g}` would spread them over that whole range"
            )
        spread, ones = (integers.max - integers.min) / 255, (1.0,) * feed.channels
        scale, mean = (spread,) * feed.channels, (float(-integers.min),) * feed.channels
        return replace(feed, scale=scale, mean=mean, std=ones)
    ends = np.array([feed.offsets, feed.offsets + 255 * feed.factors])
    if feed.source_dtype == "uint8" and np.ptp(ends) > 4 * (high - low):
        raise ModelError(
            f"{takes}, but `scale`, `mean` and `std` make pixels {ends.min():.3g} to "
            f"{ends.max():.3g}. Check them"
        )
    means = tuple(m - zero * step * s for m, s in zip(feed.mean, feed.std, strict=True))
    return replace(feed, mean=means, std=tuple(std * step for std in feed.std))


def _layouts(port: ModelPort) -> list[dict[str, int]]:
    """The size of each axis, under each layout of the port's rank."""
    shape = port.shape or ()
    return [dict(zip(layout, shape, strict=True)) for layout in _LAYOUTS.get(len(shape), ())]


def _fitting_layouts(port: ModelPort, image: Image) -> list[dict[str, int]]:
    fitting = [s for s in _layouts(port) if s.get("c", 1) == image.channels and s.get("n", 1) == 1]
    return [sizes for sizes in fitting if "c" in sizes and known(sizes["c"])] or fitting


def _guess_layout(port: ModelPort, image: Image) -> str:
    layouts = _layouts(port)
    if port.shape is not None and (not layouts or port.shape == (1, UNKNOWN)):
        raise ModelError(f"the model's input {port} does not take an image. Give it a tensor")
    # Where none fits, the likeliest one explains why.
    found = _fitting_layouts(port, image) or [s for s in layouts if s.get("c", 1) <= 4][:1]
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
