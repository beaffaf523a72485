"""BMP and PNM, which have no orientation."""

import io
import re
import struct
from collections.abc import Iterator

import numpy as np
from PIL.BmpImagePlugin import BmpImageFile
from PIL.PpmImagePlugin import PpmImageFile

from skerry.schema.media_options import MediaOptions
from skerry.worker.media.images.large_files import HEAD, LARGE, FileBytes, most_bytes
from skerry.worker.media.images.pillow import pixels_of
from skerry.worker.media.images.pixels import Page, check_size

_GAP = rb"(?:\s|#[^\r\n]*[\r\n])+"
_BINARY_HEADER = re.compile(
    rb"\s*(P(?:4|([56]))%b(\d+)%b(\d+)(?(2)%b(\d+))\s)" % (_GAP, _GAP, _GAP)
)
_LONGEST_HEADER = 1 << 16
_BMP_HEADER, _BMP_V5 = 14, 124


def read(data: bytes, options: MediaOptions) -> Iterator[Page]:
    if data.startswith(b"BM"):
        yield _bmp(data, options)
        return
    for place in _pnm_images(data):
        yield _pnm(data[place], options)


def needed(file: FileBytes, options: MediaOptions) -> bytes:
    head = file[:HEAD]
    if head.startswith(b"BM"):
        width, height = BmpImageFile(io.BytesIO(head)).size
        check_size(width, height, options)
        return file[: int.from_bytes(head[10:14], "little") + 4 * width * height + LARGE]
    most, end = most_bytes(*PpmImageFile(io.BytesIO(head)).size, options), 0
    while header := _BINARY_HEADER.match(file[end : end + _LONGEST_HEADER] if end else head):
        if int(header[3]) * int(header[4]) / 1e6 > options.max_megapixels:
            return file[: end + header.end()]  # It is refused in its turn.
        end += header.end() + _pnm_bytes(header)
        if options.images.pages == "first":
            break
    return file[: end or most]


def is_single(data: bytes) -> bool:
    return data.startswith(b"BM") or len(_pnm_images(data)) == 1


def _bmp(data: bytes, options: MediaOptions) -> Page:
    image = BmpImageFile(io.BytesIO(data))
    check_size(*image.size, options)
    pixels, profile = pixels_of(image), None
    if image.mode == "RGBA" and not pixels[..., 3].any():  # Its writer left the channel unused.
        pixels = pixels[..., :3]
    if data[_BMP_HEADER] == _BMP_V5 and data[70:74] == b"DEBM":
        start, size = struct.unpack_from("<II", data, 126)
        profile = data[_BMP_HEADER + start : _BMP_HEADER + start + size]
    return Page(pixels, profile=profile)


def _pnm_images(data: bytes) -> list[slice]:
    """Binary images may follow one another in a file."""
    places, end = [], 0
    while header := _BINARY_HEADER.match(data, end):
        end = min(header.end() + _pnm_bytes(header), len(data))
        places.append(slice(header.start(1), end))
    return places or [slice(None)]


def _pnm_bytes(header: re.Match[bytes]) -> int:
    width, height = int(header[3]), int(header[4])
    if not header[2]:
        return -(-width // 8) * height
    return width * height * (3 if header[2] == b"6" else 1) * (2 if int(header[5]) > 255 else 1)


def _pnm(data: bytes, options: MediaOptions) -> Page:
    image = PpmImageFile(io.BytesIO(data))
    check_size(*image.size, options)
    header = _BINARY_HEADER.match(data)
    white = int(header[5] or 1) if header else 65535 if image.mode == "I" else 255
    if header and header[2] == b"6" and white > 255:  # Pillow would keep 8 bits.
        samples = np.frombuffer(data, ">u2", image.width * image.height * 3, header.end())
        scaled = np.rint(np.minimum(samples * np.float32(65535 / white), 65535))
        pixels = scaled.astype(np.uint16).reshape(image.height, image.width, 3)
    else:
        pixels = pixels_of(image)
    return Page(pixels, bits=16 if white == 65535 else None)
