"""Ops that take the least or the greatest value under a structuring element.

The element is the cells of the matrix `kernel` that are not 0 or, without one, a `shape` of `size`.
A constant border without a `border_value` never wins, so the image's edge has no effect.
"""

from typing import Annotated, Literal

from pydantic import Field

from skerry.worker.graph.ir.registry import op, require, upgrades
from skerry.worker.graph.ir.traits import Traits
from skerry.worker.graph.ir.values import Image, Tensor
from skerry.worker.graph.ops.rules import (
    PIXEL_DTYPES,
    Anchor,
    BorderValue,
    KernelSide,
    drop_idle_border_value,
    implied_border,
    keeps_role,
    kernel_size,
    pair,
    require_anchor,
    require_image,
)

ElementShape = Literal["rect", "cross", "ellipse"]
ElementSize = KernelSide | tuple[KernelSide, KernelSide]
Iterations = Annotated[int, Field(ge=0, le=1000)]
ElementBorder = Literal["constant", "replicate", "reflect", "reflect101"]
Operation = Literal["open", "close", "gradient", "top_hat", "black_hat", "hit_miss"]

MAX_CELLS = 2**16


def _morphed(
    image: Image,
    kernel: Tensor | None,
    shape: str,
    size: int | tuple[int, int],
    anchor: tuple[int, int] | None,
    iterations: int,
) -> Image:
    require_image("image", image, *PIXEL_DTYPES)
    require(
        kernel is None or (shape, pair(size)) == ("rect", (3, 3)),
        "give a kernel, or a shape and a size, but not both",
    )
    width, height = pair(size) if kernel is None else kernel_size(kernel)
    require_anchor(anchor, (width, height))
    require(
        width * height * iterations <= MAX_CELLS,
        f"the element's area times iterations must be at most {MAX_CELLS:,}, "
        f"got {width} x {height} x {iterations}",
    )
    return image


@op("erode", version=2, implies=implied_border, geometry="keeps")
@Traits(role=keeps_role("mask"))
def erode(
    image: Image,
    kernel: Tensor | None = None,
    *,
    shape: ElementShape = "rect",
    size: ElementSize = 3,
    anchor: Anchor = None,
    iterations: Iterations = 1,
    border: ElementBorder = "constant",
    border_value: BorderValue | None = None,
) -> Image:
    """Replace each pixel with the least value under the element, `iterations` times over."""
    return _morphed(image, kernel, shape, size, anchor, iterations)


@op("dilate", version=2, implies=implied_border, geometry="keeps")
@Traits(role=keeps_role("mask"))
def dilate(
    image: Image,
    kernel: Tensor | None = None,
    *,
    shape: ElementShape = "rect",
    size: ElementSize = 3,
    anchor: Anchor = None,
    iterations: Iterations = 1,
    border: ElementBorder = "constant",
    border_value: BorderValue | None = None,
) -> Image:
    """Replace each pixel with the greatest value under the element, `iterations` times over."""
    return _morphed(image, kernel, shape, size, anchor, iterations)


@op("morphology", version=2, implies=implied_border, geometry="keeps")
@Traits(role=keeps_role("mask"))
def morphology(
    image: Image,
    kernel: Tensor | None = None,
    *,
    operation: Operation,
    shape: ElementShape = "rect",
    size: ElementSize = 3,
    anchor: Anchor = None,
    iterations: Iterations = 1,
    border: ElementBorder = "constant",
    border_value: BorderValue | None = None,
) -> Image:
    """Combine `erode` and `dilate`.

    "open" erodes and then dilates, and "close" does the reverse. "gradient" is dilated minus
    eroded, "top_hat" the image minus opened, and "black_hat" closed minus the image. "hit_miss"
    marks where a mask is 255 under each 1 of the kernel and 0 under each -1.
    """
    if operation == "hit_miss":
        require_image("image", image, "uint8", channels=1)
    return _morphed(image, kernel, shape, size, anchor, iterations)


upgrades(erode, dilate, morphology, since=1)(drop_idle_border_value)
