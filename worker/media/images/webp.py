"""WebP, still or animated."""

import io
import struct
from collections.abc import Iterator
from typing import Any

from PIL.WebPImagePlugin import WebPImageFile

from skerry.errors import MediaError
from skerry.media_options import MediaOptions
from skerry.worker.media.images.pillow import allow, pixels_of
from skerry.worker.media.images.pixels import check_size, exif_orientation, finish

_ENDS_EARLY = "the WebP ends early"


def read(data: bytes, options: MediaOptions) -> Iterator[Any]:
    width, height = _size(data)
    check_size(width, height, options)  # Merely opening the file allocates its canvas.
    end = 8 + int.from_bytes(data[4:8], "little")
    # Flat areas are coded as zeros, but a run longer than a whole flat picture needs is a hole.
    hole = bytes(32 + width * height // 2000)
    frames, at, orientation, damaged = 0, 12, 1, False
    while at < end:
        kind, stop = data[at : at + 4], at + 8 + int.from_bytes(data[at + 4 : at + 8], "little")
        is_frame = kind in (b"VP8 ", b"VP8L", b"ANMF")
        damaged = stop > len(data) or b"\0" in kind or (is_frame and data.endswith(hole, at, stop))
        if damaged:
            break
        frames += is_frame
        if kind == b"EXIF":
            orientation = exif_orientation(data[at + 8 : stop])
        at = stop + stop % 2
    if damaged:
        if frames < 2:
            raise MediaError(_ENDS_EARLY)
        frames -= data[at : at + 4] != b"ANMF"  # The damage may have begun in the frame before.
        data = b"RIFF" + (at - 8).to_bytes(4, "little") + data[8:at]
    allow(width * height)
    image = WebPImageFile(io.BytesIO(data))
    for index in range(frames):
        image.seek(index)
        yield finish(pixels_of(image), options, orientation)
    if damaged:
        raise MediaError(_ENDS_EARLY)


def _size(data: bytes) -> tuple[int, int]:
    if len(data) < 30 and data[12:16] != b"VP8L":
        raise MediaError(_ENDS_EARLY)
    if data[12:16] == b"VP8X":
        return int.from_bytes(data[24:27], "little") + 1, int.from_bytes(data[27:30], "little") + 1
    if data[12:16] == b"VP8L":
        (bits,) = struct.unpack_from("<I", data, 21)
        return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
    width, height = struct.unpack_from("<HH", data, 26)
    return width & 0x3FFF, height & 0x3FFF
