"""Which frames a video shows, when, and from which packets.

A packet's number is its place in the stream; a frame's index is its place on the screen.
"""

from array import array
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice, pairwise
from typing import BinaryIO, TypeAlias

import av
import numpy as np
from av.video.frame import PictureType
from numpy.typing import NDArray

from skerry.errors import MediaError
from skerry.worker.media.video.blanks import Blanks, lacks_its_end
from skerry.worker.media.video.container import BARE, Packet, Video
from skerry.worker.media.video.endings import is_cut, may_end_midway
from skerry.worker.media.video.holes import Span, find_holes
from skerry.worker.media.video.sharing import Headers
from skerry.worker.media.video.starts import is_start

Numbers: TypeAlias = NDArray[np.int64]

_SEEKABLE = ("mov", "matroska", "mpegts", "flv")
_UNSIZED = ("mpegts", "mpeg", "avi", "asf", *BARE)
_KEY, _HIDDEN, _SHORT = 1, 2, 4
_REORDER = 16  # No codec holds back more frames.


@dataclass(frozen=True)
class Timeline:
    packets: Numbers  # Of each frame.
    numbers: Numbers  # The index of each frame. Those that vanished in a hole keep theirs.
    ticks: Numbers  # Of each frame, since the first.
    time_base: tuple[int, int]
    keys: Numbers  # The packets at which decoding can start,
    key_pts: Numbers  # and their stamps in the file.
    key_dts: Numbers
    broken: Numbers  # The packets in or right after which data is lost.
    seekable: bool
    cut: bool
    start: int = 0  # The first frame's stamp in the file.
    afresh: bool = False  # Whether a decoder needs nothing of what comes before a key.
    pixels: int = 0  # Of a frame.
    packet_bytes: float = 0.0  # The file's length over its packets.


class _Packets:
    """One pass over the stream, decoding only doubtful keyframes. It keeps 25 bytes a packet."""

    def __init__(self, video: Video, may_decode: bool) -> None:
        self.regular = True  # Every packet has a stamp, and the clock only runs forward.
        self.restarts: list[int] = []
        self.cut = False
        self.end = 0  # Of the last packet, in the file.
        self.blanks, self.headers = Blanks(video), Headers(video)
        stamps, flags = array("q"), array("B")
        rate, base = video.stream.guessed_rate, video.stream.time_base
        self.step = max(1, round(1 / (rate * base))) if rate and base else 1
        try:
            for row in self._rows(video, may_decode):
                stamps.extend(row[:3])
                flags.append(row[3])
        except av.FFmpegError:
            self.cut = True
        self.pts, self.dts, self.offsets = np.frombuffer(stamps, np.int64).reshape(-1, 3).T
        self.flags = np.frombuffer(flags, np.uint8)

    def _rows(self, video: Video, may_decode: bool) -> Iterator[tuple[int, int, int, int]]:
        pts, last_dts, vp8 = -self.step, None, video.decoder.name == "vp8"
        has_begun = False
        for number, packet in enumerate(video.packets()):
            dts = packet.dts
            if packet.pts is None:
                self.regular = False
                pts = pts + self.step if dts is None else dts
            else:
                pts = packet.pts
            if dts is not None:
                if last_dts is not None and dts < last_dts and video.format in ("mpegts", "mpeg"):
                    self.restarts.append(number)
                last_dts = dts
            self.blanks.inspect(number, packet)
            self.end = (packet.pos or 0) + packet.size
            hidden = packet.is_discard or (vp8 and not memoryview(packet)[0] & 0x10)
            is_key = packet.is_keyframe and (not has_begun or is_start(video, packet, may_decode))
            has_begun |= is_key
            if is_key and video.format not in _SEEKABLE:
                self.headers.inspect(packet)
            flags = _KEY * is_key + _HIDDEN * hidden + _SHORT * packet.is_corrupt
            yield pts, pts if dts is None else dts, packet.pos or 0, flags

    def having(self, flag: int) -> Numbers:
        return np.flatnonzero(self.flags & flag)


def scan(file: BinaryIO, max_megapixels: float, *, may_decode: bool = True) -> Timeline:
    """Without `may_decode`, neither doubtful keyframes nor suspect packets are trusted."""
    reopen = partial(Video, file, max_megapixels)
    with closing(reopen()) as video:
        found = _Packets(video, may_decode)
        format, base = video.format, video.stream.time_base
        size, stream_id = video.container.size or 0, video.stream.id
        short = format == "mov" and any(e.pos + e.size > size for e in video.stream.index_entries)
        codec, pixels = video.decoder.name, video.decoder.width * video.decoder.height
        reorders = bool(video.decoder.has_b_frames)
        # Each field of interlaced H.264 may be a packet of its own. 1 stands for progressive.
        fields = video.decoder.name == "h264" and video.decoder.field_order > 1
    keys, count = found.having(_KEY), len(found.pts)
    cut = found.cut or short or is_cut(file, format, found.end)
    if (
        may_decode
        and codec == "hevc"
        and count
        and not cut
        and may_end_midway(file, format, stream_id)
    ):
        cut = lacks_its_end(reopen, keys.tolist(), count - 1)
    # FFmpeg's mark on a short packet is lost or misplaced in formats that need a parser.
    if count and (cut if format in _UNSIZED else found.flags[-1] & _SHORT):
        cut, count = True, count - 1
    holes, mismatches = find_holes(file, format, stream_id)
    if holes and format == "avi":
        _restamp(found, reopen)
    blank = found.blanks.damaged(reopen, keys.tolist()) if may_decode else found.blanks.suspects()
    blank = [number for number in blank if number < count]
    broken = np.union1d(_before_holes(found, holes, format), np.array(blank, np.int64))
    broken = _with_mismatches(found, broken, mismatches)
    keys = keys[keys < count]
    if base is None or not len(keys):
        raise _no_frames(cut)

    first, restartable = int(keys[0]), True
    # The trial is slow, and only tells of later keys and of frames that are shown before the first.
    if may_decode and (len(keys) > 1 or found.pts[first:].min() < found.pts[first]):
        with closing(reopen()) as video:
            first, restartable = _try_keys(video, keys)
    shown, ticks = _run_on(found, keys, count, first)
    order = np.argsort(ticks[shown], kind="stable")
    packets = shown[order]
    regular = found.regular and bool(np.diff(ticks[packets]).all())
    unordered = format in ("avi", "asf") or (format == "mxf" and cut)  # MXF's order is at its end.
    if fields or not regular or format == "mpeg" or (reorders and unordered):
        if may_decode:
            with closing(reopen()) as video:
                packets = _decoded_order(video, int(keys[0]), count)
        elif reorders or fields:
            raise MediaError("the decoder crashes on it, and only the decoder knows its order")
        else:
            packets = shown
        packets = packets[np.isin(packets, shown) | (not found.restarts)]
        times = np.sort(ticks[packets])
        if cut and reorders and len(packets):
            packets = packets[: packets.argmax()]  # A lost frame may belong before the others.
    else:
        times = ticks[packets]
        if cut and reorders and len(packets) > 1:
            certain = found.dts[count - 1] + ticks[count - 1] - found.pts[count - 1]
            packets = packets[: _before_gap(times, certain, found.step)]
    if not len(packets):
        raise _no_frames(cut)
    keys = keys if restartable else keys[:1]
    return Timeline(
        packets=packets,
        numbers=_numbers(packets, times[: len(packets)], broken),
        ticks=times[: len(packets)] - times[0],
        time_base=(base.numerator, base.denominator),
        keys=keys,
        key_pts=found.pts[keys],
        key_dts=found.dts[keys],
        broken=broken,
        seekable=format in _SEEKABLE and regular and not found.restarts,
        cut=cut,
        start=int(times[0]),
        afresh=found.headers.suffice,
        pixels=pixels,
        packet_bytes=size / count,
    )


def _before_holes(found: _Packets, holes: list[int], format: str) -> Numbers:
    after = np.searchsorted(np.maximum.accumulate(found.offsets) + 4, holes)
    if format == "mpegts" and holes:
        # Where recordings are joined the count of packets jumps, and nothing is lost.
        keys, steps = found.having(_KEY), np.diff(found.dts, prepend=0)
        on_time = keys[steps[keys] < 1.5 * np.median(steps)]
        joins = np.isin(after, [*found.restarts, *on_time])
        starts = np.append(found.offsets, 0)[after]
        after = after[~(joins & (np.abs(starts - holes) <= 4))]  # M2TS has 4 bytes in front.
    # Ogg stamps the end of a page, so the first packet after a hole gets a lost one's time.
    unplaced = after[after < len(found.pts)] if format == "ogg" else after[:0]
    return np.union1d(np.maximum(after - 1, 0), unplaced)


def _restamp(found: _Packets, reopen: Callable[[], Video]) -> None:
    """FFmpeg counts AVI's frames as they come. Only the index knows of those in a hole."""
    with closing(reopen()) as video:
        stamps = {entry.pos + 8: entry.timestamp for entry in video.stream.index_entries}
    read = zip(found.offsets.tolist(), found.dts.tolist(), strict=True)
    lost = np.maximum.accumulate([max(stamps.get(at, dts) - dts, 0) for at, dts in read], dtype=int)
    found.pts, found.dts = found.pts + lost, found.dts + lost


def _with_mismatches(found: _Packets, broken: Numbers, spans: list[Span]) -> Numbers:
    """Where nothing else tells which packet spoils a checksum, none under it can be trusted."""
    edges = np.searchsorted(np.maximum.accumulate(found.offsets), np.reshape(spans, (-1, 2)))
    unexplained = edges[np.diff(np.searchsorted(broken, edges))[:, 0] == 0]
    return np.unique(np.concatenate([broken, *(np.arange(*pair) for pair in unexplained)]))


def _numbers(packets: Numbers, times: Numbers, broken: Numbers) -> Numbers:
    """In a video of one rate, the gap in time at a hole tells how many frames were in it."""
    steps, counts = np.diff(times), np.ones(len(packets) - 1, np.int64)
    if len(broken) and len(steps) and (usual := np.median(steps)) > 0:
        even = np.abs(steps - usual) < usual / 2
        before = np.searchsorted(broken, packets[1:] - 2 * _REORDER)
        at_hole = before < np.searchsorted(broken, packets[1:] + _REORDER)
        if even.any() and (even | at_hole).all():
            counts = np.maximum(np.rint(steps / steps[even].mean()), 1).astype(np.int64)
    return np.append(0, counts.cumsum())


def _no_frames(cut: bool) -> MediaError:
    return MediaError(
        "the video ends early, before its first frame"
        if cut
        else "the video has no frame that can be decoded"
    )


def _try_keys(video: Video, keys: Numbers) -> tuple[int, bool]:
    """The packet of the first frame, and whether later keyframes can be decoded from cold.

    They cannot in a stream that refreshes its picture a stripe at a time.
    """
    start, tried = int(keys[0]), keys[1:3].tolist()
    first, restartable = None, not tried
    stop = max([start + 2 * _REORDER, *tried]) + 1
    later: list[Packet] = []
    with suppress(av.FFmpegError):
        for number, packet in islice(enumerate(video.packets()), start, stop):
            if number in tried:
                later.append(packet)
            if first is None:
                with suppress(av.FFmpegError):
                    first = next((frame.pts for frame in video.decode(packet, number)), None)
    for packet in later:
        video.decoder.flush_buffers()
        with suppress(av.FFmpegError):
            frames = [*video.decode(packet), *video.decode(None)]
            whole = any(f.pict_type == PictureType.I and not f.is_corrupt for f in frames)
            restartable = restartable or whole or packet.is_discard
    return start if first is None else first, restartable


def _run_on(found: _Packets, keys: Numbers, count: int, first: int) -> tuple[Numbers, Numbers]:
    """The packets that are shown, and every packet's time on a clock that never restarts."""
    ticks = found.pts[:count].copy()
    visible = found.flags[:count] & _HIDDEN == 0
    edges = [0, *(number for number in found.restarts if number < count), count]
    next_tick = None
    for start, stop in pairwise(edges):
        key = min([*keys[np.searchsorted(keys, start) :][:1], stop])
        visible[start:key] = False
        if key == stop:
            continue
        opening = min(ticks[key], ticks[first]) if key <= first < stop else ticks[key]
        visible[key:stop] &= ticks[key:stop] >= opening
        if next_tick is not None:
            ticks[start:stop] += next_tick - opening
        last = np.sort(ticks[key:stop])[-2:]
        next_tick = last[-1] + (last[-1] - last[0] or found.step)
    return np.flatnonzero(visible), ticks


def _decoded_order(video: Video, start: int, stop: int) -> Numbers:
    """The packets in the order that the decoder shows them, for stamps that cannot be trusted."""
    order = array("q")
    video.decoder.options |= {"skip_loop_filter": "all", "skip_idct": "all", "err_detect": "0"}
    with suppress(av.FFmpegError):
        for number, packet in islice(enumerate(video.packets()), start, stop):
            try:
                order.extend(frame.pts or 0 for frame in video.decode(packet, number))
            except av.FFmpegError:
                order.append(number)  # It keeps its place, and fails again when it is read.
        order.extend(frame.pts or 0 for frame in video.decode(None))
    packets = np.frombuffer(order, np.int64)
    packets = packets[np.sort(np.unique(packets, return_index=True)[1])]
    return packets[packets >= start]


def _before_gap(times: Numbers, certain: int, step: int) -> int:
    """How many frames of a cut file come before the first that was lost, and so have an index."""
    steps = np.diff(times)
    usual = np.median(steps[-2 * _REORDER :]) if len(steps) > _REORDER else min(step, steps.min())
    gaps = np.flatnonzero((steps > 1.5 * usual) & (times[1:] > certain))
    return int(gaps[0]) + 1 if len(gaps) else len(times)
