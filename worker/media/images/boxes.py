"""Checks that the pictures of an AVIF or HEIF file are all there. The decoders hide some holes."""

import io
from collections.abc import Iterator

from skerry.errors import MediaError


def check_whole(data: bytes, name: str) -> None:
    top = {kind: (start, end) for kind, start, end in _boxes(data, 0, len(data))}
    # Coded pictures close with a stop bit, so zeros there were never written by an encoder.
    ends = list(_picture_ends(data, *top[b"meta"])) if b"meta" in top else []
    if b"moov" in top and b"mdat" in top:
        ends.append(top[b"mdat"][1])
    if any(end > len(data) or data.endswith(bytes(2), 0, end) for end in ends):
        raise MediaError(f"the {name} ends early")


def av1_depth(data: bytes) -> int:
    """The bits of a sample, by the first AV1 configuration."""
    at = data.find(b"av1C\x81")
    return {0x40: 10, 0x60: 12}.get(data[at + 6] & 0x60, 8) if at >= 0 else 8


def _boxes(data: bytes, at: int, end: int) -> Iterator[tuple[bytes, int, int]]:
    """The type of each box, and where its content starts and ends."""
    while at + 8 <= min(end, len(data)):
        size, start = int.from_bytes(data[at : at + 4]) or end - at, at + 8
        if size == 1:
            size, start = int.from_bytes(data[start : start + 8]), start + 8
        yield data[at + 4 : at + 8], start, at + size
        at += max(size, 8)


def _picture_ends(data: bytes, start: int, end: int) -> Iterator[int]:
    """Where in the file each coded picture or tile of a `meta` box ends."""
    meta = {kind: (first, last) for kind, first, last in _boxes(data, start + 4, end)}
    if end > len(data) or not {b"iinf", b"iloc"} <= meta.keys():
        raise ValueError("its index is missing")
    first, last = meta[b"iinf"]
    pictures = set()
    for _, at, _ in _boxes(data, first + (8 if data[first] else 6), last):
        after = at + (8 if data[at] == 3 else 6)
        if data[after + 2 : after + 6] in (b"av01", b"hvc1"):
            pictures.add(int.from_bytes(data[at + 4 : after]))

    table = io.BytesIO(data[slice(*meta[b"iloc"])])

    def take(size: int) -> int:
        field = table.read(size)
        if len(field) < size:
            raise ValueError("its index is incomplete")
        return int.from_bytes(field)

    version = take(4) >> 24
    offset_size, length_size = divmod(take(1), 16)
    base_size, index_size = divmod(take(1), 16)
    id_size = 4 if version == 2 else 2
    for _ in range(take(id_size)):
        item, method, elsewhere = take(id_size), take(2 if version else 0) & 15, take(2)
        base, stop, extents = take(base_size), 0, take(2)
        for _ in range(extents if length_size else min(extents, 1)):
            take(index_size if version else 0)
            offset, length = take(offset_size), take(length_size)
            stop = base + offset + length if length else len(data)
        if item in pictures and not method and not elsewhere:
            yield stop
