"""Where a container is damaged in the middle. FFmpeg steps over that, and drops frames unsaid.

Each walk goes from one part of its container to the next, and yields where it finds none. It then
goes on from the next mark that starts a part, as FFmpeg does.
"""

import io
import re
import zlib
from collections.abc import Callable, Iterator
from typing import BinaryIO

import numpy as np

from skerry.worker.media.video.endings import (
    CLUSTER,
    MXF_FOOTER,
    MXF_KEY,
    SEGMENT,
    asf_packets,
    element_at,
    ends_asf_packets,
    klv_at,
    number,
    read_at,
)

Span = tuple[int, int]

_BLOCK_GROUP, _BLOCKS = 0xA0, (0xA1, 0xA3)
_CHECKSUM = b"\xbf\x84"  # Matroska's CRC-32 element, with its length.
_DHAV_VIDEO = (0xFC, 0xFD)
_PACK = rb"\0\0\x01\xba[\x21-\x2f\x44-\x7f]"
_TS_BATCH = 4096  # Packets.
_STRIDE = 1 << 16
_REVERSED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


def find_holes(file: BinaryIO, format: str, stream_id: int) -> tuple[list[int], list[Span]]:
    """The offsets of the holes, and the stretches that do not match their checksums."""
    size = file.seek(0, io.SEEK_END)
    if format == "mpegts":
        return list(_transport(file, stream_id)), []
    walk = _WALKS.get(format)
    found = list(walk(file, size)) if walk else []
    return [at for at in found if isinstance(at, int)], [s for s in found if isinstance(s, tuple)]


def _next(file: BinaryIO, at: int, mark: bytes) -> int:
    """Where the pattern is next found after `at`, or an offset past the end."""
    while len(data := read_at(file, at + 1, _STRIDE + 32)):
        if found := re.search(mark, data, re.DOTALL):
            return at + 1 + found.start()
        at += _STRIDE
    return 2**62


def _fragments(file: BinaryIO, size: int) -> Iterator[int]:
    at, fragmented = 0, False
    while at + 16 <= size:
        head = read_at(file, at, 16)
        length = number(head[8:] if number(head[:4]) == 1 else head[:4])
        if not head[4:8].isalnum() and fragmented:
            yield at
            at = _next(file, at, rb"....moof....mfhd")
        elif not head[4:8].isalnum() or length < 8 or head[4:8] == b"mfra":
            break
        else:
            fragmented |= head[4:8] == b"moof"
            if head[4:8] == b"moof" and not _whole_boxes(file, at + 8, min(at + length, size)):
                yield at
            at += length


def _whole_boxes(file: BinaryIO, at: int, end: int) -> bool:
    while at + 8 <= end:
        head = read_at(file, at, 8)
        if number(head[:4]) < 8:
            return False
        at += 8 if head[4:] == b"traf" else number(head[:4])
    return True


def _matroska(file: BinaryIO, size: int) -> Iterator[int | Span]:
    at, end = 0, size
    while at + 12 <= end:
        kind, start, length = element_at(file, at) or (0, 0, None)
        if kind == SEGMENT and length is not None:
            end = min(size, start + length)
        if kind == CLUSTER and length and start + length <= size:
            yield from _checked_cluster(file, start, start + length)
        if kind in (SEGMENT, CLUSTER, _BLOCK_GROUP):
            at = start
        elif length is None or (kind in _BLOCKS and read_at(file, start, 1) == b"\0"):
            yield at
            at = _next(file, at, re.escape(CLUSTER.to_bytes(4)))
        else:
            at = start + length


def _checked_cluster(file: BinaryIO, start: int, end: int) -> Iterator[Span]:
    if (head := read_at(file, start, 6))[:2] == _CHECKSUM:
        checksum = 0
        for at in range(start + 6, end, _STRIDE):
            checksum = zlib.crc32(read_at(file, at, min(_STRIDE, end - at)), checksum)
        if checksum != number(head[2:], "little"):
            yield start, end


def _avi(file: BinaryIO, size: int) -> Iterator[int]:
    at = end = 0
    while at + 12 <= size:
        head = read_at(file, at, 12)
        length = number(head[4:8], "little")
        if at >= end:  # A file over 1 GiB is made of several parts.
            if head[:4] != b"RIFF":
                return
            at, end = at + 12, at + 8 + length
        elif head[:4] == b"idx1":
            at = end
        elif not all(32 <= letter < 127 for letter in head[:4]):
            yield at
            at = _next(file, at, rb"\d\d(dc|db|wb)")
        else:
            at += 12 if head[8:] in (b"movi", b"rec ") else 8 + length + length % 2


def _flv(file: BinaryIO, size: int) -> Iterator[int]:
    at = number(read_at(file, 5, 4)) + 4
    while at + 11 <= size:
        head = read_at(file, at, 4)
        if head[0] & 31 in (8, 9, 15, 18):
            at += 15 + number(head[1:])
            continue
        yield at
        while (at := _next(file, at, rb"[\x08\x09].{7}\0\0\0")) < size:
            length = 11 + number(read_at(file, at + 1, 3))
            if number(read_at(file, at + length, 4)) == length:
                break


def _program(file: BinaryIO, size: int) -> Iterator[int]:
    """Between the packs, recorders put short headers, and Video CDs zeros of an odd length."""
    at = _next(file, -1, _PACK)
    while at + 14 <= size:
        head = read_at(file, at, 14)
        if head[:4] == b"\0\0\1\xba":
            at += 14 + (head[13] & 7) if head[4] >> 6 == 1 else 12
        elif head[:3] == b"\0\0\1" and head[3] >= 0xB9:
            at += 4 if head[3] == 0xB9 else 6 + number(head[4:6])
        else:
            after = _next(file, at, _PACK)
            blank = _next(file, at - 1, rb"[^\0\xff]") >= after
            if after < size and ((after - at) % 512 == 0 if blank else after - at > 64):
                yield at
            at = after


def _ogg(file: BinaryIO, size: int) -> Iterator[int]:
    """Each page has a checksum, and a number within its stream."""
    at, expected = 0, dict[bytes, int]()
    while at + 27 <= size:
        head = read_at(file, at, 27 + 255)
        length = 27 + head[26] + sum(head[27 : 27 + head[26]])
        if head[:4] == b"OggS" and at + length > size and _next(file, at, b"OggS") > size:
            return  # A cut.
        page = read_at(file, at, length)
        if page[:4] != b"OggS" or crc_msb_first(page[:22] + bytes(4) + page[26:]) != page[22:26]:
            if head[:4] == b"OggS" or _next(file, at, b"OggS") < size:  # Else a tag at the end.
                yield at
            at, expected = _next(file, at, b"OggS"), {}
            continue
        stream, place = page[14:18], number(page[18:22], "little")
        if expected.get(stream, place) != place and not page[5] & 2:
            yield at
        at, expected[stream] = at + length, place + 1


def crc_msb_first(data: bytes) -> bytes:
    """It is zlib's CRC-32 with the bits of each byte the other way round, and not inverted."""
    checksum = zlib.crc32(data.translate(_REVERSED), 0xFFFFFFFF) ^ 0xFFFFFFFF
    return checksum.to_bytes(4).translate(_REVERSED)


def _asf(file: BinaryIO, size: int) -> Iterator[int]:
    """The packets have one length, and all start with the same kind of error correction."""
    start, length, each = asf_packets(file)
    if each < 32 or read_at(file, start, 1) != b"\x82":
        return
    for at in range(start, min(start + (length or size), size) - each + 1, each):
        packet = read_at(file, at, each)
        if not length and ends_asf_packets(packet):
            return
        if not _is_whole_asf_packet(packet):
            yield from (at, at + each - 1)  # Several frames may start in it.


def _is_whole_asf_packet(packet: bytes) -> bool:
    fields = io.BytesIO(packet)

    def field(kind: int) -> int:
        return number(fields.read((0, 1, 2, 4)[kind & 3]), "little")

    correction, _, _, lengths, properties = fields.read(5)
    for shift in (5, 1, 3):  # The packet's length, its sequence and its padding.
        field(lengths >> shift)
    fields.read(6)  # Its time and duration.
    payloads = field(1) if lengths & 1 else 1
    for _ in range(payloads & 63):
        if field(1) & 127 in (0, 127):  # The stream.
            return False
        field(properties >> 4)  # The frame, and the offset in it.
        field(properties >> 2)
        fields.seek(field(properties), io.SEEK_CUR)
        fields.seek(field(payloads >> 6), io.SEEK_CUR)
    return correction == 0x82 and fields.tell() <= len(packet)


def _mxf(file: BinaryIO, size: int) -> Iterator[int]:
    at = _next(file, -1, re.escape(MXF_KEY))
    while at + 17 <= size:
        if (item := klv_at(file, at)) is None:
            yield at
            at = _next(file, at, re.escape(MXF_KEY))
        elif item[0][4:14] == MXF_FOOTER:
            return
        else:
            at = item[1]


def _ivf(file: BinaryIO, size: int) -> Iterator[int]:
    at = max(number(read_at(file, 6, 2), "little"), 32)
    while at + 12 <= size:
        if (head := read_at(file, at, 12)) in (bytes(12), b"\xff" * 12):
            yield at
            return  # Nothing marks a frame's start.
        at += 12 + number(head[:4], "little")


def _dhav(file: BinaryIO, size: int) -> Iterator[int]:
    """Recorders put other data between frames, but end each with a mark, and number them."""
    at, gap, last = _next(file, -1, b"DHAV"), None, None
    while at + 24 <= size:
        head = read_at(file, at, 16)
        place, length = number(head[8:12], "little"), number(head[12:], "little")
        if head[:4] != b"DHAV" or length < 24:
            if read_at(file, at - 8, 4) != b"dhav":
                yield at
            gap, at = at, _next(file, at, b"DHAV")
            continue
        if head[4] in _DHAV_VIDEO:
            if gap is not None and last is not None and place != last + 1:
                yield gap
            gap, last = None, place
        at += length


def _transport(file: BinaryIO, pid: int) -> Iterator[int]:
    """The packets of a stream count from 0 to 15, over and over."""
    head = read_at(file, 0, 2048)
    layouts = [(at, n) for at in range(204) for n in (188, 192, 204) if head[at::n][:8] == b"G" * 8]
    if not layouts:
        return
    (at, stride), last = layouts[0], None
    while len(data := read_at(file, at, stride * _TS_BATCH)) >= 188:
        rows = np.ndarray(((len(data) - 188) // stride + 1, 6), np.uint8, data, 0, (stride, 1))
        ours = (rows[:, 1] & 31 == pid >> 8) & (rows[:, 2] == pid & 255) & (rows[:, 0] == ord("G"))
        places = np.flatnonzero(ours & (rows[:, 3] & 0x10 > 0))
        if len(places):
            rows = rows[places]
            counts = rows[:, 3].astype(int)
            steps = np.diff(counts, prepend=counts[0] if last is None else last) % 16
            announced = (rows[:, 3] & 0x20 > 0) & (rows[:, 4] > 0) & (rows[:, 5] >= 0x80)
            yield from (at + places[(steps > 1) & ~announced] * stride).tolist()
            last = counts[-1]
        at += stride * _TS_BATCH


_WALKS: dict[str, Callable[[BinaryIO, int], Iterator[int | Span]]] = {
    "mov": _fragments,
    "matroska": _matroska,
    "avi": _avi,
    "flv": _flv,
    "mpeg": _program,
    "ogg": _ogg,
    "asf": _asf,
    "mxf": _mxf,
    "ivf": _ivf,
    "dhav": _dhav,
}
