"""Ops that move pixels: resizing, cropping, mirroring and joining."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field

from skerry.schema.detections import Role
from skerry.worker.graph.ir.registry import Params, op, require
from skerry.worker.graph.ir.sizes import largest, smallest
from skerry.worker.graph.ir.traits import Traits, always
from skerry.worker.graph.ir.values import Image, OneRect, OneSize
from skerry.worker.graph.ops.rules import (
    PIXEL_DTYPES,
    Count,
    Interpolation,
    Size,
    require_image,
    sized,
)

Factor = Annotated[float, Field(gt=0, le=32_767)]
Offset = Annotated[int, Field(ge=0, lt=2**31)]


def _mask_if_nearest(params: Params, roles: Sequence[Role | None], _: object) -> Role | None:
    return "mask" if params.get("interpolation") == "nearest" and roles[0] == "mask" else None


@op("resize", geometry="stretches")
@Traits(
    copies=True,
    role=_mask_if_nearest,
    resizes=True,
    any_size=lambda params: params["size"] is not None,
)
def resize(
    image: Image,
    *,
    size: Size | None = None,
    factor: Factor | tuple[Factor, Factor] | None = None,
    interpolation: Interpolation = "linear",
) -> Image:
    """Stretch the image to `size`, given as (width, height), or by `factor`: one number, or (x, y).

    With a factor the result's size is rounded, but pixels are sampled by the factor itself.
    """
    require((size is None) != (factor is None), "give either size or factor")
    require_image("image", image, *PIXEL_DTYPES)
    if factor is not None:
        x, y = factor if isinstance(factor, tuple) else (factor, factor)
        size = round(image.width * x), round(image.height * y)
    assert size is not None
    return sized(image, *size)


@op("resize_to", geometry="stretches")
@Traits(copies=True, role=_mask_if_nearest)
def resize_to(image: Image, size: OneSize, *, interpolation: Interpolation = "linear") -> Image:
    """Stretch the image to a size that is computed or given as an input, such as another's."""
    require_image("image", image, *PIXEL_DTYPES)
    return image.changed(width=None, height=None)


@op("crop_to", geometry="moves")
@Traits(copies=True, cuts=True)
def crop_to(image: Image, rect: OneRect) -> Image:
    """Cut out a rect that is computed or given as an input, clipped to the image.

    A rect with nothing inside the image fails the item.
    """
    require_image("image", image)
    return image.changed(width=None, height=None)


def _interleaved(image: Image) -> Image:
    """What a planar image, or a stack of three planes that is not marked as one, holds."""
    if image.planar:
        return image.changed(planar=False)
    require(
        image.channels == 1 and image.height % 3 == 0,
        f"image must be planar, or have one channel and a height that divides by 3, got {image}",
    )
    return image.changed(height=image.height // 3, channels=3)


@op("resize_planar", geometry="stretches")
def resize_planar(image: Image, *, size: Size, interpolation: Interpolation = "linear") -> Image:
    """Stretch each plane to `size`. A one-channel image is taken as three stacked planes."""
    pixels = _interleaved(image)
    require_image("image", pixels, *PIXEL_DTYPES)
    return sized(pixels, *size).changed(planar=True)


@op("to_planar", geometry="keeps")
def to_planar(image: Image) -> Image:
    """Stack the channels one above the other: (channels x height) x width."""
    require_image("image", image, channels=(2, 3, 4))
    return image.changed(planar=True)


@op("to_interleaved", geometry="keeps")
def to_interleaved(image: Image) -> Image:
    """Undo `to_planar`. A one-channel image is taken as three stacked planes."""
    pixels = _interleaved(image)
    require_image("image", pixels)
    return pixels


@op("crop", geometry="moves")
@Traits(copies=True, cuts=True)
def crop(image: Image, *, rect: tuple[Offset, Offset, Count, Count]) -> Image:
    """Cut out `rect`, given as (x, y, width, height). It must lie inside the image."""
    require_image("image", image)
    x, y, width, height = rect
    require(
        x + width <= image.width and y + height <= image.height,
        f"rect {rect} must lie inside the image, which is {image.width} x {image.height}",
    )
    return image.changed(width=width, height=height)


def _centre_square(params: Params, size: Size) -> Size:
    side = largest(1, round(smallest(*size) * params["fraction"]))
    return side, side


@op("center_crop", geometry="moves")
@Traits(copies=True, scale_free=always, result_size=_centre_square, any_size=always)
def center_crop(image: Image, *, fraction: Annotated[float, Field(gt=0, le=1)] = 1.0) -> Image:
    """Cut out the centre square whose side is `fraction` of the short side, rounded."""
    require_image("image", image)
    width, height = _centre_square({"fraction": fraction}, image.size)
    return image.changed(width=width, height=height)


@op("flip", geometry="moves")
@Traits(scale_free=always)
def flip(
    image: Image, *, direction: Literal["horizontal", "vertical", "both"] = "horizontal"
) -> Image:
    """Mirror the image. "horizontal" swaps left and right, and "vertical" top and bottom."""
    require_image("image", image)
    return image


@op("transpose", geometry="moves")
@Traits(scale_free=always, result_size=lambda _, size: (size[1], size[0]))
def transpose(image: Image) -> Image:
    """Swap rows and columns."""
    require_image("image", image)
    return image.changed(width=image.height, height=image.width)


@op("concat", geometry="moves")
def concat(
    first: Image, second: Image, *, direction: Literal["horizontal", "vertical"] = "horizontal"
) -> Image:
    """Put `second` to the right of `first` or, with "vertical", below it."""
    require_image("first", first)
    require_image("second", second, first.dtype, channels=first.channels)
    got = f"got {first} and {second}"
    if direction == "horizontal":
        require(first.height == second.height, f"first and second must be equally high, {got}")
        return sized(first, first.width + second.width, first.height)
    require(first.width == second.width, f"first and second must be equally wide, {got}")
    return sized(first, first.width, first.height + second.height)
