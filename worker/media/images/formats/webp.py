"""WebP, still or animated."""

import io
import struct
from collections.abc import Iterator

import imagecodecs
from PIL.WebPImagePlugin import WebPImageFile

from skerry.errors import MediaError
from skerry.schema.media_options import MediaOptions
from skerry.worker.media.images.holes import has_zeros, hole_in
from skerry.worker.media.images.large_files import HEAD, FileBytes, check_bytes, most_bytes
from skerry.worker.media.images.pillow import allow, pixels_of
from skerry.worker.media.images.pixels import Page, check_size, exif_orientation

_ENDS_EARLY = "the WebP ends early"
_ANIMATED = 2
_SPARE_BYTES = {b"VP8 ": 8, b"VP8L": 3}  # More than an encoder leaves unused at a stream's end.


def read(data: bytes, options: MediaOptions) -> Iterator[Page]:
    width, height = _size(data)
    check_size(width, height, options)  # Merely opening the file allocates its canvas.
    end = 8 + int.from_bytes(data[4:8], "little")
    frames: list[slice] = []
    at, orientation, damaged = 12, 1, False
    while at < end:
        kind, stop = data[at : at + 4], at + 8 + int.from_bytes(data[at + 4 : at + 8], "little")
        damaged = stop > len(data) or b"\0" in kind
        if damaged:
            break
        if kind in (b"VP8 ", b"VP8L", b"ANMF"):
            # A still's alpha is a chunk of its own, before this one.
            place = slice(at + 24 if kind == b"ANMF" else 12, stop)
            # A flat area at the bottom is coded as zeros too, of any length.
            damaged = has_zeros(data, max(at, stop - 32), stop) and not _is_whole(data[place])
            if damaged:
                break
            frames.append(place)
        if kind == b"EXIF":
            orientation = exif_orientation(data[at + 8 : stop])
        at = stop + stop % 2
    if damaged:
        if len(frames) < 2:
            raise MediaError(_ENDS_EARLY)
        if data[at : at + 4] != b"ANMF":  # The damage may have begun in the frame before.
            frames.pop()
        data = b"RIFF" + (at - 8).to_bytes(4, "little") + data[8:at]
    allow(width * height)
    image = WebPImageFile(io.BytesIO(data))
    for index, place in enumerate(frames):
        if has_zeros(data, place.start, place.stop) and has_hole(data[place]):
            raise hole_in("WebP")
        image.seek(index)
        pixels, info = pixels_of(image), image.info
        yield Page(pixels, orientation, info.get("icc_profile"), delay=info.get("duration"))
    if damaged:
        raise MediaError(_ENDS_EARLY)


def needed(file: FileBytes, options: MediaOptions) -> bytes:
    head = file[:HEAD]
    most = most_bytes(*_size(head), options)
    end = min(8 + int.from_bytes(head[4:8], "little"), len(file))
    if is_single(head):
        check_bytes(end, most)
    return file[:end]


def is_single(data: bytes) -> bool:
    return data[12:16] != b"VP8X" or not data[20] & _ANIMATED


def has_hole(frame: bytes) -> bool:
    """Past a hole the decoder is out of step. It fails, or it is done before the data is."""
    return any(
        has_zeros(body) and _decodes(kind, body[: -_SPARE_BYTES[kind]])
        for kind, body in _streams(frame)
    )


def _is_whole(frame: bytes) -> bool:
    streams = _streams(frame)
    return bool(streams) and all(_decodes(*stream) for stream in streams) and not has_hole(frame)


def _streams(frame: bytes) -> list[tuple[bytes, bytes]]:
    chunks, at = {}, 0
    while at < len(frame):
        size = int.from_bytes(frame[at + 4 : at + 8], "little")
        chunks[frame[at : at + 4]] = frame[at + 8 : at + 8 + size]
        at += 8 + size + size % 2
    streams: list[tuple[bytes, bytes]] = [(k, chunks[k]) for k in _SPARE_BYTES if k in chunks]
    if b"VP8 " in chunks and (alpha := chunks.get(b"ALPH")) and alpha[0] & 3:
        # Packed alpha is a lossless image without its header.
        width, height = _size(_file(b"VP8 ", chunks[b"VP8 "]))
        streams.append(
            (b"VP8L", struct.pack("<cI", b"/", width - 1 | height - 1 << 14) + alpha[1:])
        )
    return streams


def _decodes(kind: bytes, body: bytes) -> bool:
    try:
        imagecodecs.webp_decode(_file(kind, body))
    except imagecodecs.WebpError:
        return False
    return True


def _file(kind: bytes, body: bytes) -> bytes:
    chunk = struct.pack("<4sI", kind, len(body)) + body + bytes(len(body) % 2)
    return struct.pack("<4sI4s", b"RIFF", 4 + len(chunk), b"WEBP") + chunk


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
