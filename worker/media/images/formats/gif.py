"""GIF, each frame drawn over those before it."""

import io
import itertools
import struct
from collections.abc import Iterator
from contextlib import suppress

from PIL.GifImagePlugin import GifImageFile

from skerry.errors import MediaError
from skerry.schema.media_options import MediaOptions
from skerry.worker.media.images.large_files import HEAD, FileBytes, most_bytes
from skerry.worker.media.images.pillow import allow, pixels_of
from skerry.worker.media.images.pixels import Page, check_size

_EXTENSION, _FRAME, _TRAILER = b"!", b",", b";"
_PROFILE = b"!\xff\x0bICCRGBG1012"


def read(data: bytes, options: MediaOptions) -> Iterator[Page]:
    width, height = struct.unpack_from("<HH", data, 6)
    image, profile = None, _profile(data)
    for index, (right, bottom) in enumerate(_frame_corners(data)):
        width, height = max(width, right), max(height, bottom)  # A frame can enlarge the canvas.
        check_size(width, height, options)
        allow(width * height)
        image = image or GifImageFile(io.BytesIO(data))
        image.seek(index)
        yield Page(pixels_of(image), profile=profile, delay=image.info.get("duration", 0))


def needed(file: FileBytes, options: MediaOptions) -> bytes:
    """Only its blocks tell where it ends, so ever more of it is tried."""
    width, height = struct.unpack("<HH", file[6:10])
    most, size = most_bytes(width, height, options), HEAD
    while len(data := file[:size]) < len(file):
        frames = 0
        with suppress(MediaError, struct.error):
            for _ in _frame_corners(data):
                frames += 1
                if options.images.pages == "first":
                    break
            return data
        if size > most * (frames + 1) or data.endswith(bytes(256)):  # No block is so long.
            break
        size *= 2
    return data


def is_single(data: bytes) -> bool:
    return len(list(itertools.islice(_frame_corners(data), 2))) == 1


def _profile(data: bytes) -> bytes:
    """The ICC profile, from an extension before the first frame."""
    at = 13 + _palette_size(data[10])
    while data.startswith(_EXTENSION, at):
        if data.startswith(_PROFILE, at):
            parts, at = [], at + len(_PROFILE)
            while size := data[at]:
                parts.append(data[at + 1 : at + 1 + size])
                at += 1 + size
            return b"".join(parts)
        at = _skip_data(data, at + 2)
    return b""


def _frame_corners(data: bytes) -> Iterator[tuple[int, int]]:
    """Where each whole frame ends. Pillow takes a cut for the end of the animation."""
    at = 13 + _palette_size(data[10])
    while (kind := _block_at(data, at)) != _TRAILER:
        if kind == _EXTENSION:
            at = _skip_data(data, at + 2)
            continue
        left, top, columns, rows, flags = struct.unpack_from("<HHHHB", data, at + 1)
        at = _skip_data(data, at + 11 + _palette_size(flags))
        _block_at(data, at)  # Zeros pass for the end of a frame's data, but not for a block.
        yield left + columns, top + rows


def _block_at(data: bytes, at: int) -> bytes:
    if data.startswith(b"\0" + _TRAILER, at):  # Some encoders close their last frame twice.
        return _TRAILER
    kind = data[at : at + 1]
    if kind not in (_EXTENSION, _FRAME, _TRAILER):
        raise MediaError("the GIF ends early")
    return kind


def _palette_size(flags: int) -> int:
    return 6 << (flags & 7) if flags & 0x80 else 0


def _skip_data(data: bytes, at: int) -> int:
    while at < len(data) and data[at]:
        at += data[at] + 1
    return at + 1
