"""HEIC and other HEIF. libheif applies the rotation and mirror boxes, which outrank EXIF."""

import io
from collections.abc import Iterator
from typing import Any

import numpy as np
import pillow_heif

from skerry.media_options import MediaOptions
from skerry.worker.media.images.boxes import check_whole
from skerry.worker.media.images.pixels import check_size, finish, unpremultiply, widen


def read(data: bytes, options: MediaOptions) -> Iterator[Any]:
    check_whole(data, "HEIF")
    file = pillow_heif.open_heif(io.BytesIO(data), convert_hdr_to_8bit=False, hdr_to_16bit=False)
    pages = sorted(file, key=lambda page: not page.info["primary"])
    del file  # A page keeps its pixels for as long as anything refers to it.
    while pages:
        page = pages.pop(0)
        width, height = page.size
        check_size(width, height, options)
        pixels = np.asarray(page)[:, :width]
        if pixels.dtype != np.uint8:
            pixels = widen(pixels, page.info["bit_depth"])
        yield finish(unpremultiply(pixels) if page.premultiplied_alpha else pixels, options)
