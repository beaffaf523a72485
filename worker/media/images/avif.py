"""AVIF, still or animated."""

import io
from collections.abc import Iterator
from typing import Any

import imagecodecs
from PIL.AvifImagePlugin import AvifImageFile

from skerry.media_options import MediaOptions
from skerry.worker.media.images.boxes import av1_depth, check_whole
from skerry.worker.media.images.pillow import pixels_of
from skerry.worker.media.images.pixels import check_size, exif_orientation, finish, widen


def read(data: bytes, options: MediaOptions) -> Iterator[Any]:
    check_whole(data, "AVIF")
    image = AvifImageFile(io.BytesIO(data))
    check_size(*image.size, options)
    # Pillow rewrites this tag from the file's rotation and mirror boxes, which outrank it.
    orientation = exif_orientation(image.info.get("exif", b""))
    bits = av1_depth(data)
    for index in range(image.n_frames):
        if bits > 8 and options.images.depth == 16:  # Pillow keeps only 8.
            pixels = widen(imagecodecs.avif_decode(data, index=index), bits)
        else:
            image.seek(index)
            pixels = pixels_of(image)
        yield finish(pixels, options, orientation)
