"""Reads an item again, as its job read it, and makes sure that it is still the same."""

import re
from collections import OrderedDict
from collections.abc import Hashable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, BinaryIO

import cv2
import numpy as np

from skerry.access.policy import confined, refusal
from skerry.access.urls import is_remote
from skerry.errors import (
    ConflictError,
    MediaError,
    NotFoundError,
    PolicyError,
    SkerryError,
    UnavailableError,
)
from skerry.storage.results.origins import Origin
from skerry.worker.interface.items import (
    UNKNOWN_SIZE,
    Reading,
    SourceImage,
    UnshowableError,
    with_square_pixels,
)
from skerry.worker.media.reading import naming
from skerry.worker.media.seeking import ItemReader
from skerry.worker.media.sources.etags import last_opened
from skerry.worker.media.sources.fingerprints import is_recognized, of_local
from skerry.worker.media.sources.names import split_member
from skerry.worker.media.sources.opening import open_source

OPEN_FILES = 2
_BEHIND_ALPHA = 128
_GONE = re.compile(r"\b(?:404|410)\b|no such|not found", re.IGNORECASE)


@dataclass
class _Open:
    reader: ItemReader
    closing: ExitStack


class Originals:
    """Keeps the latest videos and books of pages open."""

    def __init__(self) -> None:
        self._open: OrderedDict[Hashable, _Open] = OrderedDict()

    def read(self, item: SourceImage) -> Any:
        """The item in 8-bit RGB, with square pixels, no larger than it is asked for."""
        image, size, reader = self._unchanged(item)
        size = fitted(with_square_pixels(size, reader.pixel_aspect), item.side)
        return resized(visible(image, stretch=not reader.is_video), size)

    def pixel_aspect(self, item: SourceImage) -> Fraction:
        return self._unchanged(item)[2].pixel_aspect

    def _unchanged(self, item: SourceImage) -> tuple[Any, Any, ItemReader]:
        with _checking(item.origin, item.reading) as location:
            key = item.origin, item.reading, of_local(location)
            image, size, reader = self._decode(key, item, location)
        if item.size not in (size, UNKNOWN_SIZE):
            raise _changed(item.origin)
        return image, size, reader

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].closing.close()

    def _decode(
        self, key: Hashable, item: SourceImage, location: str
    ) -> tuple[Any, Any, ItemReader]:
        origin, options = item.origin, item.reading.options
        known = self._open.pop(key, None)
        with known.closing if known else ExitStack() as stack:
            if known is None:
                file = _open(origin, location, stack)
            with naming(origin.source):
                reader = (
                    known.reader
                    if known
                    else stack.enter_context(closing(ItemReader(file, options)))
                )
                image, size = reader.read(item.frame, item.side)
            if reader.is_video or item.frame:
                self._open[key] = _Open(reader, stack.pop_all())
        if len(self._open) > OPEN_FILES:
            self._open.popitem(last=False)[1].closing.close()
        return image, size, reader


@contextmanager
def opened(origin: Origin, reading: Reading) -> Iterator[BinaryIO]:
    """The whole file, if it is still the one that the job read."""
    with _checking(origin, reading) as location, ExitStack() as stack:
        yield _open(origin, location, stack)


@contextmanager
def _checking(origin: Origin, reading: Reading) -> Iterator[str]:
    """Gives the location of the file that a source is, or lies in."""
    location = split_member(origin.address)[0]
    with confined(reading.policy):
        if reason := refusal(location):
            raise PolicyError(f"cannot show {origin.source}: {reason}")
        _check_local(origin, location)
        try:
            yield location
        except MediaError as error:
            raise _explained(error, location) from None
        _check_local(origin, location)  # It may have been written to meanwhile.


def _open(origin: Origin, location: str, stack: ExitStack) -> BinaryIO:
    with naming(origin.source):
        file = stack.enter_context(open_source(origin.address))
    now = last_opened(location) if is_remote(location) else None
    if now and origin.fingerprint and now != origin.fingerprint:
        raise _changed(origin)
    return file


def fitted(size: tuple[int, int], side: int | None) -> tuple[int, int]:
    scale = min(1, side / max(size)) if side else 1
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def resized(image: Any, size: tuple[int, int]) -> Any:
    if image.shape[1::-1] == size:
        return image
    grows = size[0] > image.shape[1] or size[1] > image.shape[0]
    return cv2.resize(image, size, interpolation=cv2.INTER_LINEAR if grows else cv2.INTER_AREA)


def _check_local(origin: Origin, location: str) -> None:
    if is_remote(location):
        return
    if (now := of_local(location)) is None:
        raise NotFoundError(
            f"cannot show {origin.source}: the file is gone, or is not on this machine"
        )
    if not is_recognized(location, now, origin.fingerprint, origin.checksum):
        raise _changed(origin)


def _changed(origin: Origin) -> ConflictError:
    return ConflictError(
        f"cannot show {origin.source}: the file has changed since the job read it. "
        "Run the job again."
    )


def _explained(error: MediaError, location: str) -> SkerryError:
    if error.transient:
        return UnavailableError(str(error))
    gone = is_remote(location) and _GONE.search(str(error).rpartition(": ")[2])
    return NotFoundError(str(error)) if gone else UnshowableError(str(error))


def visible(image: Any, *, stretch: bool) -> Any:
    """From grey, BGR or BGRA of any type."""
    image = image if image.ndim == 3 else image[..., None]
    colors = _bytes(image[..., :3] if image.shape[2] >= 3 else image[..., :1], stretch)
    rgb = cv2.cvtColor(colors, cv2.COLOR_BGR2RGB if colors.shape[2] == 3 else cv2.COLOR_GRAY2RGB)
    if image.shape[2] == 4 and image.dtype in (np.uint8, np.uint16):
        alpha = image[..., 3].astype(np.float32) / np.iinfo(image.dtype).max
        return cv2.blendLinear(rgb, np.full_like(rgb, _BEHIND_ALPHA), alpha, 1 - alpha)
    return rgb


def _bytes(image: Any, stretch: bool) -> Any:
    """Samples that use little of their type's range, as a sensor's do, are spread over it."""
    if image.dtype == np.uint8:
        return np.ascontiguousarray(image)
    values = image.astype(np.float32)
    finite = np.isfinite(values)
    low, high = values.min(initial=np.inf, where=finite), values.max(initial=-np.inf, where=finite)
    if image.dtype == np.uint16 and (not stretch or high - low >= 2**15 or high == low):
        low, high = 0, 65535
    elif high <= low or (low >= 0 and high <= 1):
        low, high = 0, 1
    values = (values - low) * (255 / (float(high) - float(low)))
    return np.rint(np.nan_to_num(values).clip(0, 255)).astype(np.uint8, order="C")
