"""Colour conversion."""

from typing import Literal

from skerry.worker.graph.ops.rules import require_image
from skerry.worker.graph.registry import op
from skerry.worker.graph.values import Image

Space = Literal["bgr", "rgb", "gray"]


@op("convert_color")
def convert_color(image: Image, *, to: Space, source: Space = "bgr") -> Image:
    """Convert the image from the colour space `source` to the colour space `to`."""
    channels = 1 if source == "gray" else 3
    require_image("image", image, "uint8", "uint16", "float32", channels=channels)
    return image.changed(channels=1 if to == "gray" else 3)
