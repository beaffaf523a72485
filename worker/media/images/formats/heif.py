"""HEIC and other HEIF. libheif applies the rotation and mirror boxes, which outrank EXIF."""

import io
from collections.abc import Iterator
from typing import Any

import numpy as np
import pillow_heif

from skerry.schema.media_options import MediaOptions
from skerry.worker.media.images.formats.heif_boxes import Index, is_single, needed
from skerry.worker.media.images.pixels import Page, check_size
from skerry.worker.media.images.profiles import preferred

__all__ = ["is_single", "needed", "read"]


def read(data: bytes, options: MediaOptions) -> Iterator[Any]:
    index = Index(data, "HEIF")
    index.check_whole()
    if index.is_sequence and (options.images.pages == "all" or not index.has_stills):
        return _sequence(data, options)
    return _stills(index, options)


def _stills(index: Index, options: MediaOptions) -> Iterator[Page]:
    data, (primary, *others) = index.with_pages_alone(), index.pages()
    items = iter([primary, *sorted(others)])  # In libheif's order.
    file = pillow_heif.open_heif(io.BytesIO(data), convert_hdr_to_8bit=False, hdr_to_16bit=False)
    pages = sorted(file, key=lambda page: not page.info["primary"])
    del file  # A page keeps its pixels for as long as anything refers to it.
    while pages:
        page = pages.pop(0)
        width, height = page.size
        check_size(width, height, options)
        pixels = np.asarray(page)[:, :width]
        profile = preferred(page.info.get("icc_profile"), index.color(next(items, primary)))
        bits = page.info["bit_depth"] if pixels.itemsize > 1 else None
        yield Page(pixels, 1, profile, bits, premultiplied=page.premultiplied_alpha)


def _sequence(data: bytes, options: MediaOptions) -> Iterator[Any]:
    """The finished frames of a burst or an animation, which is stored as a video is."""
    import av

    from skerry.worker.media.video.pixels import Converter

    converter = Converter()
    with av.open(io.BytesIO(data), "r", format="mp4") as file:
        track = max(file.streams.video, key=lambda s: (s.frames, s.codec_context.width))
        check_size(track.codec_context.width, track.codec_context.height, options)
        for frame in file.decode(track):
            yield converter.image(frame, options.images)
