"""Adds when, where and with what a photo was taken to its columns, as it is listed.

So they are stored as a manifest's are, and reach every row of the source, reused or not.
"""

import math
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, closing, suppress
from dataclasses import replace
from datetime import datetime
from itertools import islice
from pathlib import PurePosixPath
from typing import Any, BinaryIO

import PIL.Image
from PIL.ExifTags import GPS, IFD, Base

from skerry.access.urls import came_from_transient_error
from skerry.errors import UnavailableError, cause
from skerry.storage.queue import source_columns
from skerry.worker.media.listing.found import VIDEO_SUFFIXES, Found, Skipped
from skerry.worker.media.manifests.values import storable_text
from skerry.worker.media.sources.opening import prefetch

COLUMNS = ("taken", "latitude", "longitude", "camera_model")
_AT_ONCE = 32
_FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "AVIF")
_TIMES = (
    (Base.DateTimeOriginal, Base.SubsecTimeOriginal, Base.OffsetTimeOriginal),
    (Base.DateTimeDigitized, Base.SubsecTimeDigitized, Base.OffsetTimeDigitized),
)


def with_exif(entries: Iterable[Found | Skipped]) -> Iterator[Found | Skipped]:
    """Each source gets all four columns, null where it does not say. A manifest's own win."""
    entries = iter(entries)
    while some := list(islice(entries, _AT_ONCE)):
        photos = [each.source for each in some if isinstance(each, Found) and _may_have_exif(each)]
        with closing(prefetch(photos)) as opened:
            read = {source: _columns_in(opening) for source, opening in opened}
        for each in some:
            yield _joined(each, read.get(each.source, {})) if isinstance(each, Found) else each


def _may_have_exif(found: Found) -> bool:
    is_video = PurePosixPath(found.source.partition("?")[0]).suffix.lower() in VIDEO_SUFFIXES
    return not (is_video or source_columns.is_unlisted(found.columns))


def _joined(found: Found, read: dict[str, Any]) -> Found:
    def join(own: dict[str, Any]) -> dict[str, Any]:
        return own | {name: read.get(name) for name in COLUMNS if own.get(name) in (None, "")}

    return replace(found, columns=source_columns.rewritten(found.columns, join) or join({}))


def _columns_in(opening: AbstractContextManager[BinaryIO]) -> dict[str, Any]:
    """A file that cannot be read has none. Its row says what is wrong with it."""
    try:
        with opening as file, warnings.catch_warnings(action="ignore"):
            return _columns_of(file)
    except Exception as error:
        if came_from_transient_error(error):  # A null would claim that the photo has no EXIF.
            raise UnavailableError(f"cannot read EXIF: {cause(error)}") from None
        return {}


def _columns_of(file: BinaryIO) -> dict[str, Any]:
    exif = _exif_in(file)
    photo, place = exif.get_ifd(IFD.Exif), exif.get_ifd(IFD.GPSInfo)
    times = (_time(*(_text(photo.get(tag)) for tag in tags)) for tags in _TIMES)
    latitude = _degrees(place.get(GPS.GPSLatitude), place.get(GPS.GPSLatitudeRef), "S", 90)
    longitude = _degrees(place.get(GPS.GPSLongitude), place.get(GPS.GPSLongitudeRef), "W", 180)
    # A receiver that has no fix writes zeros, or says that its measurement is void.
    is_void = _text(place.get(GPS.GPSStatus)) == "V" or latitude == longitude == 0
    if is_void or None in (latitude, longitude):
        latitude = longitude = None
    values = next(filter(None, times), None), latitude, longitude, _text(exif.get(Base.Model))
    return {name: None if v == "" else v for name, v in zip(COLUMNS, values, strict=True)}


def _exif_in(file: BinaryIO) -> PIL.Image.Exif:
    try:
        # The base class's, since a PNG's own would decode all its pixels.
        return PIL.Image.Image.getexif(_opened(file))
    except PIL.UnidentifiedImageError:
        import pillow_heif

        file.seek(0)
        exif = PIL.Image.Exif()
        exif.load(pillow_heif.open_heif(file).info.get("exif") or b"")
        return exif


def _opened(file: BinaryIO) -> PIL.Image.Image:
    """`Image.open` would refuse a large photo, although no pixel is read."""
    PIL.Image.init()
    head = file.read(16)
    for name in filter(PIL.Image.OPEN.__contains__, _FORMATS):
        factory, accepts = PIL.Image.OPEN[name]
        if accepts and accepts(head) is True:
            file.seek(0)
            with suppress(SyntaxError):  # AVIF's test lets HEIC pass.
                return factory(file, "")
    raise PIL.UnidentifiedImageError


def _text(value: Any) -> str:
    text = value.decode(errors="replace") if isinstance(value, bytes) else value
    return storable_text(text.partition("\0")[0].strip()[:200]) if isinstance(text, str) else ""


def _time(written: str, fraction: str, offset: str) -> str | None:
    """In ISO 8601, with the offset from UTC only if the camera wrote one."""
    try:
        year, month, day, hour, minute, second = map(int, re.findall(r"\d+", written)[:6])
        text = datetime(year, month, day, hour, minute, second).isoformat()
    except (ValueError, OverflowError):  # A camera whose clock was never set writes zeros.
        return None
    text += f".{fraction[:6]:0<3}" if re.fullmatch(r"[0-9]*[1-9][0-9]*", fraction) else ""
    return text + (offset if re.fullmatch(r"[+-][01][0-9]:[0-5][0-9]", offset) else "")


def _degrees(parts: Any, side: Any, negative: str, most: int) -> float | None:
    try:
        numbers = parts if isinstance(parts, tuple) else (parts,)
        degrees = sum(float(number) / 60**place for place, number in enumerate(numbers))
    except (TypeError, ValueError, ZeroDivisionError):
        return None
    if not (math.isfinite(degrees) and abs(degrees) <= most):
        return None
    return round(-abs(degrees) if _text(side).upper().startswith(negative) else degrees, 8)
