"""Ops that compute each pixel from its neighbours.

`border` says what lies outside the image `abcd`: "replicate" `aa|abcd|dd`, "reflect" `ba|abcd|dc`,
"reflect101" `cb|abcd|cb`, "wrap" `cd|abcd|ab`, or "constant", which is `border_value`: one number,
or one for each channel. A `border_value` alone makes the border constant. `anchor` is the (x, y) in
the kernel that lies on the pixel, by default its centre. `dtype` is the result's type; integers are
rounded and saturate.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from skerry.worker.graph.ir.registry import Params, op, require, upgrades
from skerry.worker.graph.ir.sizes import known
from skerry.worker.graph.ir.traits import Bounds, Traits
from skerry.worker.graph.ir.values import Image, Tensor
from skerry.worker.graph.ops.operands import (
    Auto,
    Relative,
    auto_dtype,
    keep_operand_dtype,
    result_dtype,
)
from skerry.worker.graph.ops.rules import (
    PIXEL_DTYPES,
    Anchor,
    Border,
    BorderValue,
    KernelSide,
    NotNegative,
    OddSide,
    drop_idle_border_value,
    implied_border,
    keeps_role,
    kernel_size,
    pair,
    require_anchor,
    require_image,
)


def _odd_or_zero(size: int) -> int:
    if size and size % 2 == 0:
        raise ValueError(f"must be odd, got {size}")
    return size


GaussianSide = Annotated[int, Field(ge=0, le=1023), AfterValidator(_odd_or_zero)]
FilteredDtype = Literal["uint8", "uint16", "int16", "int32", "float32", "float64", Relative] | None
Order = Annotated[int, Field(ge=0, le=30)]
Aperture = Annotated[OddSide, Field(le=31)]


def _filtered(image: Image, dtype: str | None = None) -> Image:
    require_image("image", image, *PIXEL_DTYPES)
    return image.changed(dtype=result_dtype(image.dtype, dtype))


def _implied_by_weights(given: Params, constants: Sequence[Any]) -> Params:
    matrices, keeps_brightness = constants[1:], False
    if all(hasattr(matrix, "ravel") for matrix in matrices):
        total = math.prod(sum(matrix.ravel().tolist()) for matrix in matrices)
        keeps_brightness = abs(total - 1) < 0.02
    return {**implied_border(given), **auto_dtype(given, None if keeps_brightness else "float")}


def _implied_by_box(given: Params, _: Sequence[Any]) -> Params:
    dtype = None if given.get("normalize", True) else "float"
    return {**implied_border(given), **auto_dtype(given, dtype)}


@op("filter2d", version=2, implies=_implied_by_weights, geometry="keeps")
def filter2d(
    image: Image,
    kernel: Tensor,
    *,
    dtype: FilteredDtype | Auto = "auto",
    anchor: Anchor = None,
    delta: float = 0.0,
    border: Border = "reflect101",
    border_value: BorderValue = 0.0,
) -> Image:
    """Correlate each channel with the matrix `kernel`, which is not mirrored, and add `delta`.

    "auto" keeps the image's type for constant weights that add up to 1, as those that blur or
    sharpen do. For any others it is "float", which keeps negative and large sums.
    """
    require_anchor(anchor, kernel_size(kernel))
    return _filtered(image, dtype)


def _length(name: str, vector: Tensor) -> int:
    length = math.prod(vector.shape)
    long_axes = [side for side in vector.shape if known(side) and side != 1]
    require(
        len(long_axes) <= 1 and 1 <= length <= 1023,
        f"{name} must be one row or column of 1 to 1023 numbers, got {vector}",
    )
    return length


@op("separable_filter", version=2, implies=_implied_by_weights, geometry="keeps")
def separable_filter(
    image: Image,
    kernel_x: Tensor,
    kernel_y: Tensor,
    *,
    dtype: FilteredDtype | Auto = "auto",
    anchor: Anchor = None,
    delta: float = 0.0,
    border: Border = "reflect101",
    border_value: BorderValue = 0.0,
) -> Image:
    """Correlate rows with the vector `kernel_x` and columns with `kernel_y`, and add `delta`.

    "auto" chooses as in `filter2d`.
    """
    require_anchor(anchor, (_length("kernel_x", kernel_x), _length("kernel_y", kernel_y)))
    return _filtered(image, dtype)


@op("box_filter", version=2, implies=_implied_by_box, geometry="keeps")
def box_filter(
    image: Image,
    *,
    size: KernelSide | tuple[KernelSide, KernelSide] = 3,
    normalize: bool = True,
    dtype: FilteredDtype | Auto = "auto",
    anchor: Anchor = None,
    border: Border = "reflect101",
    border_value: BorderValue = 0.0,
) -> Image:
    """The mean of the box around each pixel or, without `normalize`, its sum.

    "auto" keeps the image's type for the mean, and is "float" for the sum.
    """
    require_anchor(anchor, pair(size))
    return _filtered(image, dtype)


@op("blur", version=2, implies=implied_border, geometry="keeps")
def blur(
    image: Image,
    *,
    size: KernelSide | tuple[KernelSide, KernelSide] = 3,
    anchor: Anchor = None,
    border: Border = "reflect101",
    border_value: BorderValue = 0.0,
) -> Image:
    """The mean of the box around each pixel. `size` is one side, or (width, height)."""
    require_anchor(anchor, pair(size))
    return _filtered(image)


@lru_cache(256, typed=True)  # The kernel asks for each image.
def gaussian_window(
    size: int | tuple[int, int] | None, sigma: float | tuple[float, float], dtype: str
) -> tuple[tuple[int, int], tuple[float, float]]:
    """The kernel's (width, height) and (x, y) sigmas, with zeros filled in as OpenCV does."""
    x, y = sigma if isinstance(sigma, tuple) else (sigma, sigma)
    sigmas = (x, y or x)
    span = 6 if dtype == "uint8" else 8
    if size is None:
        size = 0 if x else 3
    sides = []
    for side, spread in zip(pair(size), sigmas, strict=True):
        require(side or 0 < spread <= 127, "a size of 0 needs a sigma above 0 and at most 127")
        sides.append(side or round(spread * span + 1) | 1)
    return (sides[0], sides[1]), sigmas


@op("gaussian_blur", version=2, implies=implied_border, geometry="keeps")
def gaussian_blur(
    image: Image,
    *,
    size: GaussianSide | tuple[GaussianSide, GaussianSide] | None = None,
    sigma: NotNegative | tuple[NotNegative, NotNegative] = 0.0,
    border: Border = "reflect101",
    border_value: BorderValue = 0.0,
) -> Image:
    """Blur with a Gaussian kernel. `size` and `sigma` are each one number, or (x, y).

    A `sigma` of 0 is derived from the size, and a `size` of 0 from the sigma. A y sigma of 0 is the
    x sigma. Without a `size`, it follows the sigma, or is 3 if that is 0.
    """
    gaussian_window(size, sigma, image.dtype)
    return _filtered(image)


@op("median_blur", geometry="keeps")
@Traits(role=keeps_role("mask"))
def median_blur(image: Image, *, size: Annotated[OddSide, Field(le=255)] = 3) -> Image:
    """The median of the square around each pixel, with the border replicated.

    A `size` above 5 needs uint8 and 1, 3 or 4 channels.
    """
    require_image("image", image, "uint8", "uint16", "int16", "float32")
    if size > 5:
        require_image("with a size above 5, image", image, "uint8", channels=(1, 3, 4))
    return image


@op("bilateral_filter", version=2, implies=implied_border, geometry="keeps")
def bilateral_filter(
    image: Image,
    *,
    diameter: Annotated[int, Field(ge=0, le=127)] = 0,
    sigma_color: Annotated[float, Field(ge=0, le=1e9)],
    sigma_space: Annotated[float, Field(ge=0, le=1e9)],
    border: Border = "reflect101",
    border_value: BorderValue = 0.0,
) -> Image:
    """Blur but keep edges, by weighing each neighbour by its distance and its likeness in colour.

    A `diameter` of 0 is derived from `sigma_space`. NaN counts as 0, and floats are held to ±1e30.
    """
    require(diameter or sigma_space <= 42, "a diameter of 0 needs a sigma_space of at most 42")
    require_image("image", image, "uint8", "float32", channels=(1, 3))
    return image


def _require_orders(dx: int, dy: int, size: int | str) -> None:
    require(dx + dy > 0, "dx or dy must be above 0")
    if isinstance(size, str):
        require(dx + dy == 1, 'size "scharr" gives only a first derivative along one axis')
    else:
        order = max(dx, dy)
        require(order < max(size, 3), f"a derivative of order {order} needs a size above {order}")


def _derivative_bounds(params: Params, image: Bounds, *_: object) -> Bounds | None:
    """The weights of a 3x3 derivative add up to 16 at most, without their signs."""
    most = 16 * max(-image[0], image[1])
    return (-most, most) if params["size"] == 3 and params["border"] != "constant" else None


@op("sobel", version=2, implies=implied_border, geometry="keeps")
@Traits(bounds=_derivative_bounds, fits_int16=lambda params: params["size"] == 3)
def sobel(
    image: Image,
    *,
    dx: Order = 0,
    dy: Order = 0,
    size: Aperture | Literal["scharr"] = 3,
    dtype: FilteredDtype = "float",
    scale: float = 1.0,
    delta: float = 0.0,
    border: Border = "reflect101",
    border_value: BorderValue = 0.0,
) -> Image:
    """The derivative of order `dx` across and `dy` down, times `scale`, plus `delta`.

    A `size` of 1 does not smooth. In an unsigned `dtype`, every falling slope would be 0.
    """
    _require_orders(dx, dy, size)
    return _filtered(image, dtype)


@op("sobel_xy", version=2, implies=implied_border, geometry="keeps")
@Traits(bounds=_derivative_bounds, fits_int16=lambda params: params["size"] == 3)
def sobel_xy(
    image: Image,
    *,
    order: Annotated[int, Field(ge=1, le=30)] = 1,
    size: Aperture | Literal["scharr"] = 3,
    dtype: FilteredDtype = "float",
    scale: float = 1.0,
    delta: float = 0.0,
    border: Border = "reflect101",
    border_value: BorderValue = 0.0,
) -> tuple[Image, Image]:
    """The derivative across and the derivative down, each as `sobel` gives it."""
    _require_orders(order, 0, size)
    return _filtered(image, dtype), _filtered(image, dtype)


@op("laplacian", version=2, implies=implied_border, geometry="keeps")
def laplacian(
    image: Image,
    *,
    size: Aperture = 1,
    dtype: FilteredDtype = "float",
    scale: float = 1.0,
    delta: float = 0.0,
    border: Border = "reflect101",
    border_value: BorderValue = 0.0,
) -> Image:
    """The sum of the second derivatives across and down, times `scale`, plus `delta`."""
    return _filtered(image, dtype)


@op("canny", geometry="keeps")
def canny(
    image: Image,
    *,
    low: NotNegative,
    high: NotNegative,
    aperture: Literal[3, 5, 7] = 3,
    l2: bool = False,
) -> Image:
    """Find edges by Canny's method: 255 on an edge, 0 elsewhere."""
    require_image("image", image, "uint8")
    return image.changed(channels=1)


@upgrades(blur, gaussian_blur, bilateral_filter, since=1)
def _keep_border(params: Params) -> Params:
    return drop_idle_border_value(params, "reflect101")


@upgrades(filter2d, separable_filter, box_filter, sobel, sobel_xy, laplacian, since=1)
def _keep_border_and_dtype(params: Params) -> Params:
    return keep_operand_dtype(_keep_border(params))
