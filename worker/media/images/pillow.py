"""Takes pixels out of Pillow.

Readers make a format's class themselves, since `Image.open` would apply Pillow's own size limit.
"""

from typing import Any

import numpy as np
import PIL.Image


def allow(pixels: int) -> None:
    """Pillow's GIF and WebP readers consult this global, and offer no other way past it."""
    if PIL.Image.MAX_IMAGE_PIXELS is not None:
        PIL.Image.MAX_IMAGE_PIXELS = max(PIL.Image.MAX_IMAGE_PIXELS, pixels)


def pixels_of(image: PIL.Image.Image) -> Any:
    """The current frame, as a `Page` holds it."""
    if image.mode.startswith("I"):  # Converting 16-bit grey would clip it to white.
        return np.asarray(image).astype(np.uint16)
    image.load()
    if image.mode in ("L", "RGB", "RGBA") and "transparency" not in image.info:
        return np.asarray(image)
    return np.asarray(image.convert("RGBA"))
