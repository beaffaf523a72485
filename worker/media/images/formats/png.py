"""PNG and animated PNG, at their full depth."""

import logging
import struct
import zlib
from collections.abc import Iterator
from typing import Any

import imagecodecs
import numpy as np

from skerry.errors import MediaError
from skerry.schema.media_options import MediaOptions
from skerry.worker.media.color import SRGB_PRIMARIES, Cicp, Gamma
from skerry.worker.media.images.large_files import FileBytes, check_bytes, most_bytes
from skerry.worker.media.images.pixels import Page, check_size, exif_orientation
from skerry.worker.media.images.profiles import DAMAGED, Profile

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_CHECKED = {b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"fcTL", b"fdAT", b"IEND"}
_COLOR = {b"cICP", b"iCCP", b"sRGB", b"gAMA", b"cHRM"}
_LARGEST_PROFILE = 2**24
_CLEAR, _RESTORE = 1, 2  # What becomes of a frame's area once it has been shown.

logging.getLogger("imagecodecs").setLevel(logging.ERROR)  # It warns of every interlaced file.


def read(data: bytes, options: MediaOptions) -> Iterator[Page]:
    width, height = struct.unpack_from(">II", data, 16)
    check_size(width, height, options)
    header: dict[bytes, bytes] = {}
    tags: dict[bytes, bytes] = {}
    still: list[memoryview] = []
    frames: list[tuple[memoryview, list[memoryview]]] = []
    orientation, damage = 1, None
    try:
        for kind, body in _chunks(data):
            if kind in (b"IHDR", b"PLTE", b"tRNS"):
                header.setdefault(kind, bytes(body))
            elif kind in _COLOR and options.images.color == "srgb":
                tags.setdefault(kind, bytes(body))
            elif kind == b"eXIf":
                orientation = exif_orientation(bytes(body))
            elif kind == b"fcTL":
                frames.append((body, []))
            elif kind == b"IDAT":
                (frames[-1][1] if frames else still).append(body)
            elif kind == b"fdAT" and frames:
                frames[-1][1].append(body[4:])
    except MediaError as error:
        if not frames:
            raise
        damage = error
        frames.pop()
    depth, is_gray = data[24], not data[25] & 2
    profile, bits = _profile(tags, is_gray=is_gray), 16 if depth == 16 else None
    if not frames and not damage:
        yield Page(_decode(header, width, height, still), orientation, profile, bits)
    for canvas, (control, _) in zip(_composite(header, width, height, frames), frames, strict=True):
        parts, whole = struct.unpack_from(">HH", control, 20)
        pixels, delay = canvas[..., 2:] if is_gray else canvas, 1000 * parts / (whole or 100)
        yield Page(pixels, orientation, profile, bits, delay=delay)
    if damage:
        raise damage


def needed(file: FileBytes, options: MediaOptions) -> bytes:
    """Without the chunks that `read` passes over."""
    width, height = struct.unpack(">II", file[16:24])
    most = most_bytes(width, height, options)
    parts, at, kind, taken = [_SIGNATURE], len(_SIGNATURE), b"", 0
    while kind != b"IEND":
        head = file[at : at + 8]
        kind, end = head[4:], at + 12 + int.from_bytes(head[:4])
        if end > len(file) or not kind.isalpha():
            break
        if kind in _CHECKED or kind in _COLOR or kind in (b"eXIf", b"acTL"):
            taken = 0 if kind == b"fcTL" else taken
            check_bytes(taken := taken + end - at, most)
            parts.append(file[at:end])
        at = end
    return b"".join(parts)


def is_single(data: bytes) -> bool:
    return b"acTL" not in data[: data.find(b"IDAT")]


def _profile(tags: dict[bytes, bytes], *, is_gray: bool) -> Profile | None:
    """In the standard's order. Writers put a gamma on grey masks and depth maps unasked."""
    try:
        if b"cICP" in tags:
            primaries, transfer, _, full_range = tags[b"cICP"]
            return Cicp(primaries, transfer, bool(full_range))
        if b"iCCP" in tags:
            packed = tags[b"iCCP"].partition(b"\0")[2][1:]
            profile = (stream := zlib.decompressobj()).decompress(packed, _LARGEST_PROFILE)
            if not stream.eof:
                raise MediaError(DAMAGED)
            return profile
    except (ValueError, zlib.error):
        raise MediaError(DAMAGED) from None
    gamma, points = int.from_bytes(tags.get(b"gAMA", b"")) / 1e5, tags.get(b"cHRM", b"")
    if b"sRGB" in tags or not gamma or is_gray:
        return None
    exponent = None if abs(gamma * 2.2 - 1) < 0.05 else 1 / gamma  # Writers mean sRGB by 2.2.
    stated = tuple(n / 1e5 for n in struct.unpack(">8I", points)) if len(points) == 32 else (0,)
    return Gamma(exponent, stated if all(stated[:2]) and any(stated[2:]) else SRGB_PRIMARIES)


def _chunks(data: bytes) -> Iterator[tuple[bytes, memoryview]]:
    view, at, kind = memoryview(data), len(_SIGNATURE), b""
    while kind != b"IEND":
        kind, end = data[at + 4 : at + 8], at + 8 + int.from_bytes(data[at : at + 4])
        if end + 4 > len(data) or not kind.isalpha():
            raise MediaError("the PNG ends early")
        if kind in _CHECKED and zlib.crc32(view[at + 4 : end]).to_bytes(4) != data[end : end + 4]:
            raise MediaError("the PNG is damaged or cut short (a checksum is wrong)")
        yield kind, view[at + 8 : end]
        at = end + 4


def _decode(header: dict[bytes, bytes], width: int, height: int, pixels: list[memoryview]) -> Any:
    """Decode a file made of these chunks alone, so that faulty metadata cannot stop libpng."""
    size = struct.pack(">II", width, height)
    chunks = {
        **header,
        b"IHDR": size + header[b"IHDR"][8:],
        b"IDAT": b"".join(pixels),
        b"IEND": b"",
    }
    parts = [_SIGNATURE]
    for kind, body in chunks.items():
        parts += [len(body).to_bytes(4), kind, body, zlib.crc32(body, zlib.crc32(kind)).to_bytes(4)]
    return imagecodecs.png_decode(b"".join(parts))


def _composite(
    header: dict[bytes, bytes],
    width: int,
    height: int,
    frames: list[tuple[memoryview, list[memoryview]]],
) -> Iterator[Any]:
    canvas = None
    for control, pixels in frames:
        columns, rows, left, top, disposal, blends = struct.unpack(">4xIIII4xBB", control)
        if left + columns > width or top + rows > height:
            raise ValueError("a frame lies outside the picture")
        patch = _rgba(_decode(header, columns, rows, pixels))
        if canvas is None:
            canvas, blends = np.zeros((height, width, 4), patch.dtype), False
        area = canvas[top : top + rows, left : left + columns]
        before = area.copy()
        area[:] = _over(patch, area) if blends else patch
        yield canvas
        if disposal in (_CLEAR, _RESTORE):
            area[:] = before if disposal == _RESTORE else 0


def _rgba(image: Any) -> Any:
    image = np.atleast_3d(image)
    if image.shape[2] in (1, 3):
        image = np.dstack([image, np.full_like(image[..., 0], np.iinfo(image.dtype).max)])
    return image[..., [0, 0, 0, 1]] if image.shape[2] == 2 else image


def _over(front: Any, back: Any) -> Any:
    top = np.float32(np.iinfo(front.dtype).max)
    near = front[..., 3:] / top
    far = back[..., 3:] / top * (1 - near)
    colour = (front[..., :3] * near + back[..., :3] * far) / np.maximum(near + far, 1e-9)
    return np.rint(np.dstack([colour, (near + far) * top]))
