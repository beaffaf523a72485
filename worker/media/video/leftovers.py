"""Finds frames of HEVC and VP8 whose codes do not end where their data does.

Foreign bytes put an arithmetic decoder out of step: it fills the picture with data left over, or
reads on past the end. FFmpeg reports neither, so copies of the frame are decoded. Noise in place
of the last bytes changes a sound picture, and noise after them does not.
"""

import random
import re
import struct
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, cast

import av
import numpy as np
from av.video.codeccontext import VideoCodecContext
from av.video.frame import VideoFrame
from numpy.typing import NDArray

Planes = list[NDArray[Any]]  # Empty for data that does not decode.

# None holds a zero, which could make a start code.
_NOISES = [random.Random(seed).randbytes(64).replace(b"\0", b"U") for seed in range(6)]
_TAIL = 16
_SHORTEST = 48  # Bytes. In fewer, the header leaves too few codes to judge by.
_BLOCK = 64  # The side of HEVC's largest block.
_FIRST_OTHER_UNIT, _SUFFIX_SEI, _PICTURE_HASH = 32, 40, b"\x84"
_PARAMETER_SETS = (32, 33, 34)
_SKIPPED_LEADING = (8, 9)
_MANY_BLOCKS = 200
_REMEMBERED = 300  # Packets.
_START_CODE = re.compile(b"\0\0\1")


def packet_of(data: bytes) -> "av.Packet[Any]":
    """With the padding that decoders need, and no side data."""
    packet: av.Packet[Any] = av.Packet(len(data))
    packet.update(data)
    return packet


def twin_of(decoder: VideoCodecContext, **options: str) -> VideoCodecContext:
    twin = cast(VideoCodecContext, av.CodecContext.create(decoder.name, "r"))
    twin.extradata, twin.thread_count, twin.options = decoder.extradata, 1, options
    return twin


def _planes(frame: VideoFrame) -> Planes:
    """Views of the decoder's own memory."""
    size = 1 + (frame.format.components[0].bits > 8)
    return [
        np.ndarray((p.height, p.width), f"u{size}", memoryview(p), strides=(p.line_size, size))
        for p in frame.planes
    ]


def _same(one: Planes, other: Planes) -> bool:
    return len(one) == len(other) and all(map(np.array_equal, one, other))


def _but_the_last_block(planes: Planes) -> Planes:
    parts = []
    for plane in planes:
        rows, columns = (_BLOCK * plane.shape[k] // planes[0].shape[k] for k in (0, 1))
        parts += [plane[:-rows], plane[-rows:, :-columns]]
    return parts


def _kind(unit: bytes) -> int:
    return unit[0] >> 1 & 63


def _unpadded(unit: bytes) -> bytes:
    """Without the zeros, plain or escaped, with which an encoder keeps up its rate."""
    unit = unit.rstrip(b"\0")
    if unit.endswith(b"\0\0\3"):
        return unit[: unit.index(b"\0\0", len(unit.rstrip(b"\0\3")))]
    return unit


def _as_trailing(unit: bytes) -> bytes:
    """A decoder skips a leading picture whose references it lacks. Their syntax is the same."""
    return bytes([unit[0] & 3]) + unit[1:] if _kind(unit) in _SKIPPED_LEADING else unit


def _tail_is_read(unit: bytes, decode: Callable[[bytes], Planes]) -> bool:
    plain = decode(unit)
    copies = (unit[:-_TAIL] + noise[:_TAIL] for noise in _NOISES)
    return not plain or not all(_same(plain, decode(copy)) for copy in copies)


class HevcCheck:
    """HEVC's codes do not depend on other pictures, so the copies are decoded without them."""

    def __init__(self, decoder: VideoCodecContext, limit: dict[str, str]) -> None:
        extra = decoder.extradata or b""
        is_annex_b = len(extra) < 23 or extra.startswith((b"\0\0\1", b"\0\0\0\1"))
        self._length_bytes = 0 if is_annex_b else (extra[21] & 3) + 1
        options = limit | {"flags": "+output_corrupt", "flags2": "+showall+ignorecrop"}
        self._new_twin = partial(twin_of, decoder, **options)
        self._twin = self._new_twin(skip_loop_filter="all", err_detect="explode")
        self._sets: dict[bytes, None] = {}  # The parameter sets, the latest last.
        self._earlier: deque[bytes] = deque(maxlen=_REMEMBERED)
        self._cleared = 0

    def start_group(self) -> None:
        self._earlier.clear()
        self._cleared = 0

    def passes(self, data: bytes) -> bool:
        units = [unit for unit in self._units(data) if len(unit) > 2]
        base = [unit for unit in units if not (unit[0] & 1 or unit[1] >> 3)]  # Of the layers.
        if sets := [unit for unit in base if _kind(unit) in _PARAMETER_SETS]:
            kept = [old for old in self._sets if old not in sets]
            self._sets = dict.fromkeys((kept + sets)[-_REMEMBERED:])
            self._alone(sets)
        hashed = any(_kind(u) == _SUFFIX_SEI and u.startswith(_PICTURE_HASH, 2) for u in base)
        slices = [_as_trailing(_unpadded(u)) for u in base if _kind(u) < _FIRST_OTHER_UNIT]
        sound = hashed or all(
            self._is_sound(slices[:k], unit, k == len(slices) - 1)
            for k, unit in enumerate(slices)
            if len(unit) >= _SHORTEST
        )
        self._earlier.append(data)
        return sound

    def _is_sound(self, others: list[bytes], unit: bytes, is_last: bool) -> bool:
        """A quick look, which clears nearly every sound slice, and else the proof."""
        before = others[:1]  # The first slice opens the picture.
        plain = self._alone([*before, unit])
        if not plain and is_last and len(others) > 1:  # It may go on from the slices before.
            before = others
            plain = self._alone([*before, unit])
        if not plain:
            return True
        altered = self._alone([*before, unit[:-_TAIL] + _NOISES[0][:_TAIL]])
        if not _same(plain, altered):
            is_large = plain[0].size > _MANY_BLOCKS * _BLOCK**2
            if is_large and _same(_but_the_last_block(plain), _but_the_last_block(altered)):
                return True  # The data lasted to the end.
            if _same(plain, self._alone([*before, unit + _NOISES[0]])):
                return True
        afresh = partial(self._afresh, (), before)
        if not _same(afresh(unit), afresh(unit + _NOISES[0])):
            return False
        if _tail_is_read(unit, afresh) or self._cleared > 2:  # Each further proof costs a group.
            return True
        # The last codes may be of motion alone, which shows only with the pictures that move.
        is_read = _tail_is_read(unit, partial(self._afresh, self._earlier, others))
        self._cleared += is_read
        return is_read

    def _afresh(self, earlier: Iterable[bytes], before: list[bytes], unit: bytes) -> Planes:
        """In a new decoder, whose memory is the same each time."""
        twin, found = self._new_twin(), []
        parts = (self._join([*self._sets]), *earlier, self._join([*before, unit]))
        packets = [packet_of(data) for data in parts if data]
        packets[-1].pts = 1
        for packet in (*packets, None):
            with suppress(av.FFmpegError):
                found += [_planes(frame) for frame in twin.decode(packet) if frame.pts == 1]
        return found[0] if found else []

    def _alone(self, units: list[bytes]) -> Planes:
        copies = []
        with suppress(av.FFmpegError):
            for frame in self._twin.decode(packet_of(self._join(units))) + self._twin.decode(None):
                planes = _planes(frame)
                copies = [plane.copy() for plane in planes]
                for plane in planes:  # What the next slice leaves unwritten must not vary.
                    plane.fill(1 << frame.format.components[0].bits - 1)
        self._twin.flush_buffers()
        return copies

    def _units(self, data: bytes) -> Iterator[bytes]:
        if not (width := self._length_bytes):
            yield from _START_CODE.split(data)[1:]
            return
        at = 0
        while length := int.from_bytes(data[at : at + width]):
            yield data[at + width : (at := at + width + length)]

    def _join(self, units: list[bytes]) -> bytes:
        width = self._length_bytes
        return b"".join(
            (len(u[: 256**width - 1]).to_bytes(width) + u[: 256**width - 1])
            if width
            else b"\0\0\1" + u
            for u in units
        )


def vp8_modes_end(data: bytes) -> int:
    """The modes of all blocks come first, coded with fixed odds: noise has real runs there."""
    tag = int.from_bytes(data[:3], "little")
    return min((3 if tag & 1 else 10) + (tag >> 5), len(data))


def _last_partition(data: bytes) -> int:
    """Where it starts, at the latest: whatever passes for a table of sizes is taken for one."""
    start = vp8_modes_end(data)
    for others in (7, 3, 1):
        table = range(start, start + 3 * others, 3)
        end = table.stop + sum(int.from_bytes(data[at : at + 3], "little") for at in table)
        if end <= len(data):
            return end
    return start


class Vp8Check:
    """One twin gets noise after the data. The other gets it within, and is then put right."""

    def __init__(self, decoder: VideoCodecContext) -> None:
        self._longer, self._altered = twin_of(decoder), twin_of(decoder)

    def passes(self, data: bytes, frame: VideoFrame) -> bool:
        if len(data) >= 10 and not data[0] & 1:  # So that a keyframe's blocks show whole.
            sides = (
                min(-(-(side & 0x3FFF) // 16) * 16, 0x3FFF)
                for side in struct.unpack_from("<HH", data, 6)
            )
            data = data[:6] + struct.pack("<HH", *sides) + data[10:]
        codes, is_shown = data.rstrip(b"\0"), data[0] & 16
        is_judged = is_shown and len(codes) - _last_partition(data) >= _SHORTEST
        # An encoder may leave out the last zeros, and flushes a few bytes that are never read.
        longer = data + bytes(_TAIL) + _NOISES[0] if is_judged else data
        altered = codes[: -2 * _TAIL] + _NOISES[0] if is_judged else data
        try:
            pictures = (
                self._longer.decode(packet_of(longer)),
                self._altered.decode(packet_of(altered)),
            )
        except av.FFmpegError:
            return False
        if not (is_judged and all(pictures)):
            return True
        right, wrong = (_planes(frames[0]) for frames in pictures)
        is_read = not _same(right, wrong)
        for source, reference in zip(right, wrong, strict=True):
            reference[:] = source
        shown = _planes(frame)
        cropped = [a[: b.shape[0], : b.shape[1]] for a, b in zip(right, shown, strict=True)]
        return is_read and _same(shown, cropped)
