"""TIFF and BigTIFF. tifffile gives the stored samples, and the tags say what they mean."""

import io
import logging
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from skerry.errors import MediaError
from skerry.media_options import MediaOptions
from skerry.worker.media.images.pixels import (
    ORIENTATION_TAG,
    check_size,
    finish,
    unpremultiply,
    widen,
)

_ENDS_EARLY = "the TIFF ends early"
_AS_TENSOR = "convert it to 8 or 16 bits of grey or RGB, or save it as a .npy tensor"
_COLOURS = {
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.PALETTE: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.YCBCR: 3,
    PHOTOMETRIC.SEPARATED: 4,
}
_DNG_VERSION_TAG = 50706
_CLOSED_BY_A_CODE = (COMPRESSION.LZW, COMPRESSION.CCITTFAX4)

logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # What matters is checked and raised here.


def read(data: bytes, options: MediaOptions) -> Iterator[Any]:
    # These flags would have tifffile read ahead, or invent pages, for some microscopes' files.
    with tifffile.TiffFile(
        io.BytesIO(data), is_lsm=False, is_ndpi=False, is_scanimage=False
    ) as file:
        shown, previews, seen = False, [], set()
        for page in _pages(file, data):
            if page.offset in seen:
                raise ValueError("its pages form a loop")
            seen.add(page.offset)
            if (
                data[8:10] == b"CR"
                or _DNG_VERSION_TAG in page.tags
                or (page.is_reduced and page.subifds)
            ):
                raise MediaError("it is a camera's raw file; develop it to JPEG or TIFF first")
            if page.is_reduced or page.is_mask:
                previews.append(page)
            else:
                shown = True
                yield _decode(page, data, options)
        if previews and not shown:
            yield _decode(previews[0], data, options)


def _pages(file: Any, data: bytes) -> Iterator[Any]:
    """tifffile passes over unreadable tags and takes a broken link for the last page."""
    form, link = file.tiff, 0
    for page in file.pages:
        (count,) = struct.unpack_from(form.tagnoformat, data, page.offset)
        end = page.offset + form.tagnosize + count * form.tagsize
        if end + form.offsetsize > len(data):
            raise MediaError(_ENDS_EARLY)
        for at in range(page.offset + form.tagnosize, end, form.tagsize):
            (code,) = struct.unpack_from(f"{file.byteorder}H", data, at)
            if code not in page.tags and (code == 0 or 256 <= code <= 347):  # The pixels' layout.
                raise MediaError(_ENDS_EARLY)
        (link,) = struct.unpack_from(form.offsetformat, data, end)
        yield page
    if link:
        raise MediaError(_ENDS_EARLY)


def _decode(page: Any, data: bytes, options: MediaOptions) -> Any:
    check_size(page.imagewidth, page.imagelength, options)
    if page.is_tiled and page.tilewidth * page.tilelength > 2**20:
        check_size(page.tilewidth, page.tilelength, options)
    _check_samples(page)
    _check_data(page, data)
    image = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # Planes, rows, columns, samples.
    image = np.moveaxis(image, 0, 2).reshape(page.imagelength, page.imagewidth, -1)
    orientation = int(page.tags.valueof(ORIENTATION_TAG, 1))
    return finish(_interpret(page, image), options, orientation)


def _check_samples(page: Any) -> None:
    if page.sampleformat != 1 or page.dtype is None or page.dtype.itemsize > 2:
        kind = page.dtype or "mixed"
        raise MediaError(f"its {kind} samples have no set black and white; {_AS_TENSOR}")
    colours = _COLOURS.get(page.photometric)
    if colours is None or (page.photometric == PHOTOMETRIC.YCBCR and not _is_jpeg(page)):
        space = getattr(page.photometric, "name", page.photometric)
        raise MediaError(f"its colour space, {space}, cannot be read; {_AS_TENSOR}")
    if page.imagedepth > 1 or not colours <= page.samplesperpixel <= (2 if colours == 1 else 8):
        bands = page.samplesperpixel * page.imagedepth
        raise MediaError(f"its {bands} bands are not a picture; {_AS_TENSOR}")


def _is_jpeg(page: Any) -> bool:
    return page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG)


def _check_data(page: Any, data: bytes) -> None:
    """tifffile leaves a missing strip black, and its codecs fill in some that are incomplete."""
    if len(page.dataoffsets) < np.prod(page.chunked):
        raise MediaError(_ENDS_EARLY)
    if page.jpegtables and b"\xff\xd9" not in page.jpegtables:
        raise MediaError(_ENDS_EARLY)
    for start, size in zip(page.dataoffsets, page.databytecounts, strict=True):
        if not start and not size and page.is_geotiff:
            continue  # Maps leave out their empty tiles.
        end = start + size
        if not start or not size or end > len(data):
            raise MediaError(_ENDS_EARLY)
        if page.compression == COMPRESSION.JPEG and data.find(b"\xff\xd9", start, end) < 0:
            raise MediaError(_ENDS_EARLY)
        if page.compression in _CLOSED_BY_A_CODE and data.endswith(bytes(8), start, end):
            raise MediaError(_ENDS_EARLY)


def _interpret(page: Any, image: Any) -> Any:
    """From stored samples to grey or RGB, with straight alpha if there is any."""
    count = _COLOURS[page.photometric]
    colour, extra = image[..., :count], image[..., count : count + 1]
    if page.photometric == PHOTOMETRIC.PALETTE:
        palette = page.colormap.T
        if palette.max() < 256:  # Some writers store 8-bit entries.
            palette = palette * 257
        colour, extra = palette[colour[..., 0].astype(np.uint16)], widen(extra, page.bitspersample)
    elif page.bitspersample not in (8, 16):
        colour, extra = widen(colour, page.bitspersample), widen(extra, page.bitspersample)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        colour = ~colour
    elif page.photometric == PHOTOMETRIC.SEPARATED:
        white = ~colour[..., 3:] / np.float32(np.iinfo(colour.dtype).max)
        colour = np.rint(~colour[..., :3] * white).astype(colour.dtype)
    meaning = page.extrasamples[0] if page.extrasamples else EXTRASAMPLE.UNASSALPHA
    if not extra.size or meaning == EXTRASAMPLE.UNSPECIFIED:
        return colour
    image = np.dstack([colour, extra])
    return unpremultiply(image) if meaning == EXTRASAMPLE.ASSOCALPHA else image
