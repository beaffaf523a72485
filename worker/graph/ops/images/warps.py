"""Ops that sample an image at computed positions.

`border` and `border_value` say what lies outside the image, as they do for filters.
"""

from typing import Literal

from skerry.worker.graph.ir.registry import op, require, upgrades
from skerry.worker.graph.ir.values import Image, Tensor
from skerry.worker.graph.ops.rules import (
    PIXEL_DTYPES,
    Border,
    BorderValue,
    Size,
    drop_idle_border_value,
    implied_border,
    require_image,
    sized,
)

Sampling = Literal["nearest", "linear", "cubic", "lanczos"]

# OpenCV holds a position in 16 bits.
MAX_SIDE = 32_766


def _warped(image: Image, size: tuple[int, int]) -> Image:
    require_image("image", image, *PIXEL_DTYPES)
    require(
        all(side <= MAX_SIDE for side in (*image.size, *size)),
        f"the sides of the image and the result must be at most {MAX_SIDE:,}",
    )
    return sized(image, *size)


@op("remap", version=2, implies=implied_border, geometry="moves")
def remap(
    image: Image,
    map1: Image,
    map2: Image | None = None,
    *,
    interpolation: Sampling = "linear",
    border: Border = "constant",
    border_value: BorderValue = 0.0,
) -> Image:
    """Take each pixel from the position in `image` that the maps give for it.

    The maps are float32 x and y; or one float32 map with (x, y) in two channels; or the fixed-point
    form of `cv2.convertMaps`: int16 (x, y) and, if there are any, uint16 fractions.
    """
    require_image("map1", map1, "float32", "int16", channels=(1, 2))
    if map1.dtype == "int16":
        require_image("an int16 map1", map1, channels=2)
    elif map1.channels == 1:
        require(map2 is not None, "map2 is missing: map1 has one channel, so it holds only x")
    else:
        require(map2 is None, "map2 must be left out: map1 holds both x and y")
    if map2 is not None:
        dtypes = ("uint16", "int16") if map1.dtype == "int16" else ("float32",)
        require_image("map2", map2, *dtypes, channels=1)
        require(map1.size == map2.size, f"the maps must be of one size, got {map1} and {map2}")
    return _warped(image, map1.size)


@op("warp_affine", version=2, implies=implied_border, geometry="moves")
def warp_affine(
    image: Image,
    matrix: Tensor,
    *,
    size: Size | None = None,
    inverse: bool = False,
    interpolation: Sampling = "linear",
    border: Border = "constant",
    border_value: BorderValue = 0.0,
) -> Image:
    """Move each pixel (x, y) to `matrix` times (x, y, 1), for a matrix of 2 x 3.

    With `inverse`, the matrix leads from the result to the image. `size` is the result's (width,
    height), by default the image's.
    """
    require(matrix.shape == (2, 3), f"matrix must be 2x3, got {matrix}")
    return _warped(image, size or image.size)


@op("warp_perspective", version=2, implies=implied_border, geometry="moves")
def warp_perspective(
    image: Image,
    matrix: Tensor,
    *,
    size: Size | None = None,
    inverse: bool = False,
    interpolation: Sampling = "linear",
    border: Border = "constant",
    border_value: BorderValue = 0.0,
) -> Image:
    """Move each pixel by a homography of 3 x 3. The options are those of `warp_affine`."""
    require(matrix.shape == (3, 3), f"matrix must be 3x3, got {matrix}")
    return _warped(image, size or image.size)


upgrades(remap, warp_affine, warp_perspective, since=1)(drop_idle_border_value)
