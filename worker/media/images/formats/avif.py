"""AVIF, still or animated."""

import io
from collections.abc import Iterator

import imagecodecs
from PIL.AvifImagePlugin import AvifImageFile

from skerry.schema.media_options import MediaOptions
from skerry.worker.media.color import Cicp
from skerry.worker.media.images.formats.heif_boxes import Index, av1_depth, is_single, needed
from skerry.worker.media.images.pillow import pixels_of
from skerry.worker.media.images.pixels import Page, check_size, exif_orientation
from skerry.worker.media.images.profiles import conversion, preferred

__all__ = ["is_single", "needed", "read"]


def read(data: bytes, options: MediaOptions) -> Iterator[Page]:
    index = Index(data, "AVIF")
    index.check_whole()
    if index.is_sequence:
        yield from _frames(data, index.color(None), options)
        return
    for item in index.pages():  # libavif reads only the primary image of a collection.
        yield from _frames(index.with_primary(item), index.color(item), options)


def _frames(data: bytes, tags: Cicp | None, options: MediaOptions) -> Iterator[Page]:
    image = AvifImageFile(io.BytesIO(data))
    check_size(*image.size, options)
    # Pillow rewrites this tag from the file's rotation and mirror boxes, which outrank it.
    orientation = exif_orientation(image.info.get("exif", b""))
    profile = preferred(image.info.get("icc_profile"), tags)
    bits = av1_depth(data)
    # Pillow keeps only 8 bits. imagecodecs keeps all, but crashes if asked for one frame of many.
    if (
        bits > 8
        and image.n_frames == 1
        and (options.images.depth == 16 or conversion(profile, 3, options))
    ):
        pixels = imagecodecs.avif_decode(data)
        yield Page(pixels, orientation, profile, bits if pixels.itemsize > 1 else None)
        return
    for number in range(image.n_frames):
        image.seek(number)
        pixels = pixels_of(image)  # Which also reads the frame's duration.
        delay = image.info.get("duration") if image.n_frames > 1 else None
        yield Page(pixels, orientation, profile, delay=delay)
