"""Ops that compute each pixel from its neighbours."""

from typing import Literal

from skerry.worker.graph.ops.rules import NotNegative, OddSide, require_image
from skerry.worker.graph.registry import op
from skerry.worker.graph.values import Image


@op("gaussian_blur")
def gaussian_blur(
    image: Image, *, size: OddSide | tuple[OddSide, OddSide] = 3, sigma: NotNegative = 0.0
) -> Image:
    """Blur with a Gaussian kernel. A `sigma` of 0 is derived from the kernel's size."""
    require_image("image", image, "uint8", "uint16", "int16", "float32", "float64")
    return image


@op("canny")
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
