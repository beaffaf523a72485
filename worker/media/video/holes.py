"""Where a container is damaged in the middle. FFmpeg steps over that, and drops frames unsaid."""

import io
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from skerry.worker.media.video.endings import CLUSTER, SEGMENT, element_at, number, read_at

_BLOCK_GROUP, _BLOCKS = 0xA0, (0xA1, 0xA3)
_TS_BATCH = 4096  # Packets.


def find_holes(file: BinaryIO, format: str, stream_id: int) -> list[int]:
    """Their offsets. Only in a transport stream can more than the first be found."""
    size = file.seek(0, io.SEEK_END)
    if format == "mpegts":
        return list(_transport(file, stream_id))
    walk = {"mov": _fragments, "matroska": _matroska, "avi": _avi, "flv": _flv}.get(format)
    found = walk and walk(file, size)
    return [] if found is None else [found]


def _fragments(file: BinaryIO, size: int) -> int | None:
    at, fragmented = 0, False
    while at + 16 <= size:
        head = read_at(file, at, 16)
        length = number(head[8:] if number(head[:4]) == 1 else head[:4])
        if not head[4:8].isalnum():
            return at if fragmented else None
        if length < 8 or head[4:8] == b"mfra":
            break
        fragmented |= head[4:8] == b"moof"
        at += length
    return None


def _matroska(file: BinaryIO, size: int) -> int | None:
    at, end = 0, size
    while at + 12 <= end:
        element = element_at(file, at)
        if element is None:
            return at
        kind, start, length = element
        if kind == SEGMENT and length is not None:
            end = min(size, start + length)
        if kind in (SEGMENT, CLUSTER, _BLOCK_GROUP):
            at = start
        elif length is None or (kind in _BLOCKS and read_at(file, start, 1) == b"\0"):
            return at
        else:
            at = start + length
    return None


def _avi(file: BinaryIO, size: int) -> int | None:
    at, end = 0, min(size, 8 + number(read_at(file, 4, 4), "little"))
    while at + 12 <= end and (head := read_at(file, at, 12))[:4] != b"idx1":
        if not all(32 <= letter < 127 for letter in head[:4]):
            return at
        length = number(head[4:8], "little")
        at += 12 if head[8:] in (b"AVI ", b"movi", b"rec ") else 8 + length + length % 2
    return None


def _flv(file: BinaryIO, size: int) -> int | None:
    at = number(read_at(file, 5, 4)) + 4
    while at + 11 <= size:
        head = read_at(file, at, 4)
        if head[0] & 31 not in (8, 9, 15, 18):
            return at
        at += 15 + number(head[1:])
    return None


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
