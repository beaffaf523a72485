"""TIFF and BigTIFF: which directories are pages, whether they are whole, and what samples mean.

Samples are colours, alpha, or measurements that have no look of their own.
"""

import io
import itertools
import logging
import math
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from skerry.errors import MediaError
from skerry.schema.media_options import MediaOptions
from skerry.worker.media.images.formats import jpeg, raw, zstd
from skerry.worker.media.images.holes import has_zeros, hole_in
from skerry.worker.media.images.large_files import FileBytes, check_bytes, most_bytes
from skerry.worker.media.images.pixels import (
    ORIENTATION_TAG,
    Page,
    check_size,
    check_values,
    upright_tensor,
    widen,
)

_ENDS_EARLY = "the TIFF ends early"
_MAKE_TAG = 271
_RAW_TAGS = (33421, 33422, 50706)  # A sensor's mosaic, and DNG's version.
_RAW_SPACES = (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)
_RAW_COMPRESSIONS = (32767, 32769, 32770, 34713, 65535)  # Sony to Pentax.
_RAW_WITHIN = 4  # A raw file's previews come before its data.
_MAPS = (4, 51177, 52527, 52553)  # Of transparency, depth, regions and gain.
_CLOSED_BY_A_CODE = (COMPRESSION.LZW, COMPRESSION.CCITTFAX4)
_FAXES = (COMPRESSION.CCITTRLE, COMPRESSION.CCITTFAX3, COMPRESSION.CCITTFAX4)
_UNCHECKED = (COMPRESSION.LZW, COMPRESSION.PACKBITS)  # They have no checksum.
_COLORS = {
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.PALETTE: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.YCBCR: 3,
    PHOTOMETRIC.SEPARATED: 4,
}
_ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_MAXIMUM_TAGS, _PROFILE_TAG = (281, 341), 34675
_WHITES = {2**bits - 1: bits for bits in range(9, 16)}
_MOST_BANDS = 8  # Of an image in colour. Editors keep selections and spot colours beside it.

Content = bytes | FileBytes

logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # What matters is checked and raised here.


def read(data: Content, options: MediaOptions) -> Iterator[Any]:
    with _open(data) as file:
        if any(map(_is_raw, itertools.islice(file.pages, _RAW_WITHIN))):
            raise MediaError(raw.REASON)
        for page in _pages(file, data):
            _check_size(page, options)
            _check_readable(page)
            _check_data(page, data)
            for planes in _slices(file, page, data):
                bands = np.moveaxis(planes, 0, 2).reshape(page.imagelength, page.imagewidth, -1)
                yield _interpret(page, bands, options)


def needed(file: FileBytes, options: MediaOptions) -> FileBytes:
    """A stack may be far larger than memory, so each page is read in its turn."""
    return file


def is_single(data: Content) -> bool:
    with _open(data) as file:
        first, *others = itertools.islice(_directories(file, data), 2)
        return not (others or first.subifds or first.imagedepth > 1 or _stacked(file, first) > 1)


def _open(data: Content) -> Any:
    file = io.BytesIO(data) if isinstance(data, bytes) else data.file
    # These flags would have tifffile read ahead, or invent pages, for some microscopes' files.
    return tifffile.TiffFile(
        file, name="", offset=0, is_lsm=False, is_ndpi=False, is_scanimage=False
    )


def _is_raw(page: Any) -> bool:
    if page.is_reduced and page.subifds and _MAKE_TAG in page.tags:
        return True
    return any(
        part.photometric in _RAW_SPACES
        or part.compression in _RAW_COMPRESSIONS
        or any(code in part.tags for code in _RAW_TAGS)
        for part in (page, *(page.pages or ()))
    )


def _pages(file: Any, data: Content) -> Iterator[Any]:
    preview = shown = level = None
    for directory in _directories(file, data):
        # A thumbnail may lead, with the image itself below it.
        below = directory.pages if directory.is_reduced and directory.subifds else ()
        for page in (directory, *below):
            if page.is_mask or page.photometric in _MAPS:
                continue
            if page.is_reduced:
                preview = preview or page
            elif shown is not None and _is_lesser(page, file.pages.first, shown, level):
                level = page
            else:
                shown = level = page
                yield page
    if shown is None and preview is not None:
        if preview.subifds:
            raise MediaError("it holds only a thumbnail that can be read")
        yield preview


def _is_lesser(page: Any, first: Any, shown: Any, level: Any) -> bool:
    """Whether it is a slide's label or next level, which a scanner's format leaves untagged."""
    if page.imagewidth >= shown.imagewidth:
        return False
    if shown.is_svs or shown.is_ndpi or shown.is_qpi or shown.is_philips:
        return True
    return (first.is_bif or first.is_scn or first.is_indica) and any(
        abs(level.imagewidth / by - page.imagewidth) < 1
        and abs(level.imagelength / by - page.imagelength) < 1
        for by in (2, 3, 4)
    )


def _directories(file: Any, data: Content) -> Iterator[Any]:
    """tifffile passes over unreadable tags and takes a broken link for the last page."""
    form, link, seen = file.tiff, 0, set()
    for page in file.pages:
        if page.offset in seen:
            raise ValueError("its pages form a loop")
        seen.add(page.offset)
        (count,) = struct.unpack(form.tagnoformat, data[page.offset : page.offset + form.tagnosize])
        end = page.offset + form.tagnosize + count * form.tagsize
        if end + form.offsetsize > len(data):
            raise MediaError(_ENDS_EARLY)
        for at in range(page.offset + form.tagnosize, end, form.tagsize):
            (code,) = struct.unpack(f"{file.byteorder}H", data[at : at + 2])
            if code not in page.tags and (code == 0 or 256 <= code <= 347):  # The pixels' layout.
                raise MediaError(_ENDS_EARLY)
        (link,) = struct.unpack(form.offsetformat, data[end : end + form.offsetsize])
        yield page
    if link:
        raise MediaError(_ENDS_EARLY)


def _stacked(file: Any, page: Any) -> int:
    """How many images follow one directory. ImageJ and MetaMorph save stacks so."""
    if not (page.is_imagej or page.is_stk or "truncated" in page.description):
        return 1
    if not page.is_final or file.pages.is_multipage:
        return 1
    if page.is_imagej:
        return int(file.imagej_metadata.get("images", 1))
    return int(file.series[0].size // page.size)


def _slices(file: Any, page: Any, data: Content) -> Iterator[Any]:
    """Each image of a directory, as planes, rows, columns and samples."""
    yield from page.asarray(squeeze=False, maxworkers=1).swapaxes(0, 1)
    for number in range(1, _stacked(file, page)):
        start = page.dataoffsets[0] + number * page.nbytes
        if start + page.nbytes > len(data):
            raise MediaError(_ENDS_EARLY)
        stored = np.frombuffer(
            data[start : start + page.nbytes], page.dtype.newbyteorder(file.byteorder)
        )
        yield from stored.astype(page.dtype).reshape(page.shaped).swapaxes(0, 1)


def _check_size(page: Any, options: MediaOptions) -> None:
    width, height = page.imagewidth, page.imagelength
    check_size(width, height, options)
    if page.is_tiled and page.tilewidth * page.tilelength > 2**20:
        check_size(page.tilewidth, page.tilelength, options)
    bands = page.samplesperpixel * page.imagedepth
    check_values(width * height * bands, f"with {bands} bands of {width}x{height}", options)
    most = most_bytes(1, 1, options) + 32 * width * height * bands
    check_bytes(min(sum(page.databytecounts), page.parent.filehandle.size), most)


def _check_data(page: Any, data: Content) -> None:
    """tifffile leaves a missing strip black, and its codecs fill in some that are incomplete."""
    if len(page.dataoffsets) < np.prod(page.chunked):
        raise MediaError(_ENDS_EARLY)
    if page.jpegtables and b"\xff\xd9" not in page.jpegtables:
        raise MediaError(_ENDS_EARLY)
    for number, (start, size) in enumerate(zip(page.dataoffsets, page.databytecounts, strict=True)):
        if not start and not size and page.is_geotiff:
            continue  # Maps leave out their empty tiles.
        end = start + size
        if not start or not size or end > len(data):
            raise MediaError(_ENDS_EARLY)
        if page.compression == COMPRESSION.NONE:
            continue
        strip = data[start:end]
        if page.compression == COMPRESSION.JPEG and b"\xff\xd9" not in strip:
            raise MediaError(_ENDS_EARLY)
        if page.compression in _CLOSED_BY_A_CODE and strip.endswith(bytes(8)):
            raise MediaError(_ENDS_EARLY)
        if has_zeros(strip) or strip.endswith(bytes(4)):
            _check_zeros(page, number, strip)


def _check_zeros(page: Any, number: int, strip: bytes) -> None:
    if page.compression == COMPRESSION.JPEG and not page.is_ndpi:
        jpeg.check_strip(page.jpegtables[:-2] + strip[2:] if page.jpegtables else strip)
    elif page.compression == COMPRESSION.WEBP:
        from skerry.worker.media.images.formats.webp import has_hole  # Other TIFFs need no Pillow.

        if has_hole(strip[12:]):
            raise hole_in("TIFF")
    elif page.compression == COMPRESSION.ZSTD:
        if zstd.has_hole(strip):
            raise hole_in("TIFF")
    elif page.compression in _FAXES and has_zeros(strip):  # No code has more than 11 zero bits.
        raise hole_in("TIFF")
    elif page.compression in _UNCHECKED and page.imagedepth == 1:
        unpacked = bytes(tifffile.TIFF.DECOMPRESSORS[page.compression](strip))
        least, most = _strip_sizes(page, number)
        spare = unpacked[least if len(unpacked) < most else most :]
        if len(unpacked) < least or spare.strip(b"\0"):
            raise hole_in("TIFF")
        # LZW never repeats a code so, unless its writer only spelt each byte out in 9 bits.
        spelt_out = abs(len(strip) / len(unpacked) - 9 / 8) < 0.01
        if page.compression == COMPRESSION.LZW and has_zeros(strip) and not spelt_out:
            raise hole_in("TIFF")


def _strip_sizes(page: Any, number: int) -> tuple[int, int]:
    """The bytes that a strip or tile needs, and those that it has if it is filled up."""
    width, rows = (
        (page.tilewidth, page.tilelength) if page.is_tiled else (page.imagewidth, page.rowsperstrip)
    )
    row = math.ceil(width * page.shaped[-1] * page.bitspersample / 8)
    if page.is_tiled:
        return row * rows, row * rows
    left = page.imagelength - number % math.ceil(page.imagelength / rows) * rows
    return row * min(rows, left), row * rows


def _check_readable(page: Any) -> None:
    if page.dtype is None or page.dtype.kind not in "biuf" or isinstance(page.bitspersample, tuple):
        kind = "mixed" if page.dtype is None or page.dtype.kind == "u" else page.dtype
        raise MediaError(f"its samples are {kind}; save them as real numbers of one type")
    is_jpeg = page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG)
    if page.photometric not in _COLORS or (page.photometric == PHOTOMETRIC.YCBCR and not is_jpeg):
        space = getattr(page.photometric, "name", page.photometric)
        raise MediaError(f"its colour space, {space}, cannot be read; convert it to RGB")
    if page.samplesperpixel < _COLORS[page.photometric]:
        raise ValueError(f"it has only {page.samplesperpixel} of its colours")


def _interpret(page: Any, bands: Any, options: MediaOptions) -> Any:
    """A `Page`, or the stored values as a tensor."""
    orientation = int(page.tags.valueof(ORIENTATION_TAG, 1))
    count = _color_count(page)
    if count is None:
        return upright_tensor(bands[..., 0] if bands.shape[2] == 1 else bands, orientation)
    meaning, alpha = _alpha(page, bands, count, options)
    colors, bits = bands[..., :count], page.bitspersample
    if page.photometric == PHOTOMETRIC.PALETTE:
        palette = page.colormap.T
        if palette.max() < 256:  # Some writers store 8-bit entries.
            palette = palette * 257
        colors, alpha, bits = palette[colors[..., 0].astype(np.uint16)], widen(alpha, bits), None
    elif bits not in (8, 16):
        colors, alpha, bits = widen(colors, bits), widen(alpha, bits), None
    elif options.images.color == "srgb" and (used := _bits_in_use(page, colors)):
        colors, bits = widen(colors, used), None
        if alpha.size and alpha.max() < 2**used:
            alpha = widen(alpha, used)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        colors, bits = ~colors, None
    profile = page.tags.valueof(_PROFILE_TAG)
    return Page(
        np.dstack([colors, alpha]) if alpha.size else colors,
        orientation,
        profile if isinstance(profile, bytes) else None,
        bits,
        inks=page.photometric == PHOTOMETRIC.SEPARATED,
        premultiplied=meaning == EXTRASAMPLE.ASSOCALPHA,
    )


def _color_count(page: Any) -> int | None:
    """How many of the bands are colours. None if they are measurements."""
    if page.dtype.kind not in "bu" or page.dtype.itemsize > 2:
        return None
    if page.photometric not in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE):
        return _COLORS[page.photometric] if page.samplesperpixel <= _MOST_BANDS else None
    # Mapping software tags three bands as grey with two more, unless they are of 8 bits.
    count = page.samplesperpixel - any(meaning in _ALPHAS for meaning in page.extrasamples[-1:])
    return count if count in (1, 3) else None


def _alpha(page: Any, bands: Any, count: int, options: MediaOptions) -> tuple[int | None, Any]:
    """The kind of alpha and its band, which is empty if there is none."""
    meanings = page.extrasamples or (EXTRASAMPLE.UNASSALPHA,)  # OpenCV leaves the tag out.
    for at, meaning in enumerate(meanings, bands.shape[2] - len(meanings)):
        band = bands[..., at : at + 1]
        if at >= count and meaning in _ALPHAS and (options.images.alpha or _is_cover(page, band)):
            return meaning, band
    return None, bands[..., :0]


def _is_cover(page: Any, band: Any) -> bool:
    """GDAL tags any fourth band as alpha, infrared too. A map's true alpha is mostly on or off."""
    if not page.is_geotiff:
        return True
    between = np.count_nonzero((band > 0) & (band < 2**page.bitspersample - 1))
    return bool(2 * between <= np.count_nonzero(band))


def _bits_in_use(page: Any, colors: Any) -> int | None:
    """Cameras put 10, 12 or 14 bits into 16, and give their white as the largest value."""
    for code in _MAXIMUM_TAGS:
        white = np.max(page.tags.valueof(code, 0))
        if page.bitspersample == 16 and white in _WHITES and colors.max() <= white:
            return _WHITES[white]
    return None
