"""What a TIFF's samples mean: colours, alpha, or measurements that have no look of their own."""

from typing import Any

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from skerry.errors import MediaError
from skerry.schema.media_options import MediaOptions
from skerry.worker.media.images.pixels import ORIENTATION_TAG, Page, upright_tensor, widen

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


def check_readable(page: Any) -> None:
    if page.dtype is None or page.dtype.kind not in "biuf" or isinstance(page.bitspersample, tuple):
        kind = "mixed" if page.dtype is None or page.dtype.kind == "u" else page.dtype
        raise MediaError(f"its samples are {kind}; save them as real numbers of one type")
    is_jpeg = page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG)
    if page.photometric not in _COLORS or (page.photometric == PHOTOMETRIC.YCBCR and not is_jpeg):
        space = getattr(page.photometric, "name", page.photometric)
        raise MediaError(f"its colour space, {space}, cannot be read; convert it to RGB")
    if page.samplesperpixel < _COLORS[page.photometric]:
        raise ValueError(f"it has only {page.samplesperpixel} of its colours")


def interpret(page: Any, bands: Any, options: MediaOptions) -> Any:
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
