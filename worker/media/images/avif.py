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
    # Pillow keeps only 8 bits. imagecodecs keeps all, but crashes if asked for one frame of many.
    if bits > 8 and options.images.depth == 16 and image.n_frames == 1:
        yield finish(widen(imagecodecs.avif_decode(data), bits), options, orientation)
        return
    for index in range(image.n_frames):
        image.seek(index)
        yield finish(pixels_of(image), options, orientation)
