"""Finds packets in which a stretch was overwritten with one byte, as failed disks and copies do.

The arithmetic decoders of HEVC, VP8, VP9 and AV1 make a picture of any bytes. A run of equal bytes
is no proof, though: it may be padding. So a suspect is decoded twice, once with noise in place of
the run. Padding is never read, and gives the same picture. A video without runs is not decoded.
"""

import random
import re
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from functools import partial
from itertools import islice

import av
import numpy as np
import simplejpeg

from skerry.worker.media.video.container import Packet, Video
from skerry.worker.media.video.holes import crc_msb_first
from skerry.worker.media.video.leftovers import packet_of, vp8_modes_end

Span = tuple[int, int]

# The shortest run that the codec's own data does not hold. H.264 and HEVC never have three zeros.
_IMPOSSIBLE = {"h264": 16, "hevc": 16, "vp8": 256, "vp9": 64, "av1": 64}
# These have codes of fixed length for flat areas, so that a real run can have any length.
_FIXED_CODES = re.compile(r"wmv\d|msmpeg4v\d|vc1|flv1|h263p?|theora|huffyuv|ffvhuff")
_SUSPECT = {"mjpeg": 64, "rawvideo": 512}
_LONG = 256
_ONES = 128  # Erased flash memory reads as FF.
_MARGIN = 4  # A start code or a length may lie at either end of a run.
_HEVC_FILLER = re.compile(rb"\x4c[\x01-\x07]")
_TAIL = 24
_PAST_THE_END = 2**31, 2**31 + 64
_TRIALS = 8
_AFTER = 32  # Packets, within which a frame that is not shown has its effect.


class Blanks:
    """Is shown each packet of a stream, and then tells which are damaged."""

    def __init__(self, video: Video) -> None:
        decoder = video.decoder
        self._codec = codec = decoder.codec.canonical_name
        self._width, self._length_bytes = decoder.width, video.length_bytes
        shortest = (
            _LONG if _FIXED_CODES.fullmatch(codec) else (_IMPOSSIBLE | _SUSPECT).get(codec, 0)
        )
        if codec == "rawvideo" and not _has_limited_range(video):
            shortest = 0
        self._needles = [bytes(shortest)] if shortest else []
        if shortest and codec != "h264":  # It may store white samples plainly.
            self._needles.append(b"\xff" * max(shortest, _ONES))
        self._checksums = codec == "ffv1"
        self._ending = b""  # Of the packet before.
        self._damaged: set[int] = set()
        self._runs: dict[int, list[Span]] = {}
        self._tails: dict[int, tuple[int, Span, Span]] = {}  # A byte, its run, the data's end.

    def inspect(self, number: int, packet: Packet) -> None:
        if self._checksums and any(crc_msb_first(bytes(packet))):
            # FFV1 may end each slice so that it sums to 0. Its decoder hides a mismatch.
            self._checksums = number > 0
            self._damaged |= {number} if number else set()
        if self._needles:
            data = bytes(packet)
            if self._codec in ("h264", "hevc") and data.startswith(b"\xff" * _MARGIN):
                self._damaged.add(number)  # It is neither a length nor a start code.
            elif runs := list(self._find(data)):
                self._judge(number, data, runs)
            self._ending = data[-_MARGIN:]

    def _judge(self, number: int, data: bytes, runs: list[Span]) -> None:
        codec = self._codec
        if codec == "rawvideo":
            (start, stop), row = runs[0], max(self._width // 2, 1)
            odd = start % row and (stop % row or stop == len(data))
            if odd and data.count(data[start : start + _TAIL]) == (stop - start) // _TAIL:
                self._damaged.add(number)
        elif (
            runs[0][0] == 0
            and codec in _IMPOSSIBLE | _SUSPECT
            and not data.startswith(b"\1", runs[0][1])
        ):
            # Only a start code may have zeros before it. The blank may begin in the last packet.
            self._damaged |= {number, number - (self._ending == data[:_MARGIN])}
        elif codec == "mjpeg":
            self._damaged |= set() if _is_whole_jpeg(data) else {number}
        else:
            self._suspect(number, data, runs)

    def _suspect(self, number: int, data: bytes, runs: list[Span]) -> None:
        fixed_codes_end = 0
        if self._codec == "vp8":
            fixed_codes_end = vp8_modes_end(data)
        elif self._codec not in _IMPOSSIBLE:
            fixed_codes_end = len(data.rstrip(data[-1:]))
        for start, stop in runs:
            inner = start + _MARGIN, stop - _MARGIN
            if stop < fixed_codes_end - _TAIL:
                tail = fixed_codes_end - max(_TAIL, (fixed_codes_end - stop) // 8)
                self._tails[number] = data[start], inner, (tail, fixed_codes_end)
            elif self._codec == "h264" and self._ends_unit(data, stop):
                continue  # The decoder drops these zeros, and notices if it then lacks data.
            elif self._codec in _IMPOSSIBLE and stop > fixed_codes_end + _TAIL:
                self._runs.setdefault(number, []).append(inner)

    def _ends_unit(self, data: bytes, stop: int) -> bool:
        if not (width := self._length_bytes):
            return data[stop : stop + 1] in (b"", b"\1")
        at = 0
        while at < stop - width and (length := int.from_bytes(data[at : at + width])):
            at += width + length
        return at <= stop

    def _find(self, data: bytes) -> Iterator[Span]:
        for needle in self._needles:
            stop = 0
            while (start := data.find(needle, stop)) >= 0:
                other = re.compile(b"[^\\x%02x]" % needle[0]).search(data, start)
                stop = other.start() if other else len(data)
                filler = self._codec == "hevc" and _HEVC_FILLER.fullmatch(data, start - 2, start)
                if not (filler and needle[0]):
                    yield start, stop

    def suspects(self) -> list[int]:
        return sorted({*self._damaged, *self._runs, *self._tails})

    def damaged(self, reopen: Callable[[], Video], keys: list[int]) -> list[int]:
        found = self._damaged | set(_read_as_data(reopen, keys, self._runs))
        # Real codes end where their data ends. After a blank, the picture is full before that.
        real: dict[int, int] = {}  # The longest run of each byte that has proved to be real.
        trials = 0
        for number, (byte, run, tail) in self._tails.items():
            length = run[1] - run[0]
            if length <= 1.5 * real.get(byte, 0):
                continue
            if (trials := trials + 1) > _TRIALS:
                found |= set() if byte in real else {number}
                continue
            is_read = partial(_is_read, reopen, keys, number)
            overruns = "huff" in self._codec and is_read(_PAST_THE_END)  # The others raise then.
            if (overruns or not is_read(tail)) and is_read(run):
                found.add(number)
            else:
                real[byte] = length
        return sorted(found)


def lacks_its_end(reopen: Callable[[], Video], keys: list[int], number: int) -> bool:
    """Whether the decoder reads on past the end of a packet, which only a cut one makes it do."""
    return _is_read(reopen, keys, number, _PAST_THE_END)


def _is_read(reopen: Callable[[], Video], keys: list[int], number: int, span: Span) -> bool:
    return bool(_read_as_data(reopen, keys, {number: [span]}))


def _has_limited_range(video: Video) -> bool:
    """It has no 0 and no 255. Made-up pictures do, but in shapes or bands, not in one odd run."""
    format = video.decoder.format
    return bool(format and format.name.startswith("yuv4") and video.decoder.color_range != 2)


def _is_whole_jpeg(data: bytes) -> bool:
    try:
        simplejpeg.decode_jpeg(data, "GRAY", min_factor=8, min_height=1, min_width=1, strict=True)
    except ValueError as error:
        # Cameras pad between the markers, and FFmpeg reads kinds of JPEG that this does not.
        spare = re.search(r"(\d+) extraneous bytes before marker 0xd[0-79]", str(error))
        if spare and not re.search(rb"(\x00{%d}|\xff{%d})\xff[\xd0-\xd9]" % ((_MARGIN,) * 2), data):
            return int(spare[1]) < _TAIL
        return not re.search("[Pp]remature end|bad Huffman|instead of RST", str(error))
    return True


def _read_as_data(
    reopen: Callable[[], Video], keys: list[int], spans: Mapping[int, list[Span]]
) -> list[int]:
    """In each group of pictures, the first packet whose spans have a say in a picture."""
    groups: dict[int, list[int]] = {}
    for number in sorted(spans):
        groups.setdefault(bisect_right(keys, number), []).append(number)
    groups.pop(0, None)  # Before the first keyframe.
    if not groups:
        return []
    stops = {g: min([*keys[g : g + 1], suspects[-1] + _AFTER]) for g, suspects in groups.items()}
    windows: list[list[int]] = []
    for group, stop in stops.items():
        start = keys[max(group - 2, 0)]  # In an open group, frames need the group before.
        if windows and start <= windows[-1][1]:
            windows[-1][1] = stop
        else:
            windows.append([start, stop])
    differing, done = [], 0
    with closing(reopen()) as twin, closing(reopen()) as video:
        packets = enumerate(video.packets())
        for start, stop in windows:
            window, done = islice(packets, start - done, stop - done), stop
            differing += sorted(_differing(video, twin, window, spans))
    found = []
    for group, suspects in groups.items():
        place = bisect_left(differing, suspects[0])
        if place < len(differing) and differing[place] < stops[group]:
            found.append(suspects[bisect_right(suspects, differing[place]) - 1])
    return found


def _differing(
    video: Video,
    twin: Video,
    packets: Iterator[tuple[int, Packet]],
    spans: Mapping[int, list[Span]],
) -> set[int]:
    """The packets whose pictures change with the noise, and those with spans that do not decode."""
    plain: dict[int, int | None] = {}
    noisy: dict[int, int | None] = {}
    with suppress(av.FFmpegError):  # The container may be damaged too.
        for number, packet in packets:
            _decode(video, packet, number, plain)
            altered = _with_noise(packet, spans[number]) if number in spans else packet
            _decode(twin, altered, number, noisy)
    for each, digests in ((video, plain), (twin, noisy)):
        _decode(each, None, -1, digests)
        each.decoder.flush_buffers()
    failed = {number for number in spans if plain.get(number, 0) is None}
    return failed | {n for n in plain.keys() | noisy.keys() if plain.get(n, 0) != noisy.get(n, 0)}


def _decode(
    video: Video, packet: "Packet | None", number: int, digests: dict[int, int | None]
) -> None:
    try:
        for frame in video.decode(packet, number):
            digest = 0
            for plane in frame.reformat(format="yuv420p", threads=1).planes:
                shape, strides = (plane.height, plane.width), (plane.line_size, 1)
                samples = np.ndarray(shape, np.uint8, memoryview(plane), strides=strides)
                digest = zlib.crc32(samples.tobytes(), digest)
            digests[frame.pts or 0] = digest
    except av.FFmpegError:
        digests[number] = None


def _with_noise(packet: Packet, spans: list[Span]) -> Packet:
    data = bytearray(bytes(packet))
    for start, stop in spans:
        data[start:stop] = (
            random.Random(0).randbytes(stop - start).replace(b"\0", b"U")
        )  # No start code.
    return packet_of(bytes(data))
