"""Ops that move pixels: resizing and cropping."""

from typing import Annotated

from pydantic import Field

from skerry.worker.graph.ops.rules import Interpolation, Size, require_image
from skerry.worker.graph.registry import op
from skerry.worker.graph.sizes import largest, smallest
from skerry.worker.graph.values import Image


@op("resize")
def resize(image: Image, *, size: Size, interpolation: Interpolation = "linear") -> Image:
    """Stretch the image to `size`, given as (width, height)."""
    require_image("image", image, "uint8", "uint16", "int16", "float32", "float64")
    return image.changed(width=size[0], height=size[1])


@op("center_crop")
def center_crop(image: Image, *, fraction: Annotated[float, Field(gt=0, le=1)] = 1.0) -> Image:
    """Cut out the centre square whose side is `fraction` of the short side, rounded."""
    require_image("image", image)
    side = largest(1, round(smallest(image.width, image.height) * fraction))
    return image.changed(width=side, height=side)
