"""Offers groups of pictures to a device's own decoder. The CPU goes on from wherever that stops."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any, BinaryIO

import av
from av.video.frame import VideoFrame

from skerry.schema.media_options import MediaOptions
from skerry.worker.graph.backend import DecodedFrame, VideoDecoder, VideoFormat
from skerry.worker.graph.ir.data import Encoded
from skerry.worker.media.items import Offer
from skerry.worker.media.video.container import Packet
from skerry.worker.media.video.decoding import Decoder
from skerry.worker.media.video.leftovers import twin_of
from skerry.worker.media.video.pixels import PLAIN_FORMATS, plain_format
from skerry.worker.media.video.segments import Group, Pick
from skerry.worker.media.video.timeline import Numbers

_MOST_FAILURES = 2  # After each, the file is opened again.
_CHECKSUM = b"\0\0\1\x50\x01\x84"  # The start of HEVC's message with a picture's hash.
_HOLE = bytes(8)  # No unit holds three zeros in a row, and no start code more.
_GAP = 1.5  # Usual steps from one packet to the next.
_HELD_BACK = 16  # The most pictures that a decoder keeps before it gives out the first.
_LONGEST_WAIT = 200  # Packets, for one picture to come out.


class OffloadingDecoder(Decoder):
    """For a frame from the device, `frames` gives a stand-in with its tags, and sets `held`."""

    def __init__(
        self,
        file: BinaryIO,
        options: MediaOptions,
        threads: int,
        seekable: bool,
        offer: Offer | None,
    ) -> None:
        super().__init__(file, options.max_megapixels, threads, seekable)
        self.held: Encoded | None = None
        self._options, self._offer, self._failures = options.images, offer, 0
        self._device: VideoDecoder | None = None  # While it has a group.
        self._wanted: set[int] = set()
        self._known: tuple[VideoFrame, VideoFormat] | None = None

    def frames(self, group: Group, picks: Numbers) -> Iterator[tuple[Pick, VideoFrame]]:
        if device := self._able_device():
            self._device, done = device, 0
            self._wanted = set(picks[:, Pick._fields.index("packet")].tolist())
            try:
                for pick, frame in self._decode(group, picks, None):
                    assert self._known
                    assert isinstance(frame, DecodedFrame)
                    self.held, done = frame.image, done + 1
                    yield pick, self._known[0]
            finally:
                self._device = None
            if done == len(picks):
                return
            self._failures, picks = self._failures + 1, picks[done:]
            self._rewind()
        self.held = None
        yield from super().frames(group, picks)

    def _able_device(self) -> VideoDecoder | None:
        found, images = self.video.decoder, self._options
        is_plain = (images.channels, images.depth) == (3, 8) and found.pix_fmt in PLAIN_FORMATS
        if not (self._offer and is_plain and self._failures < _MOST_FAILURES):
            return None
        if not self._offer.is_trusted and self.video.has_pedantic_mode:
            return None  # The CPU's check takes several decodes, of which one gives the pixels.
        device = self._offer.decoder()
        return device if device and found.name in device.codecs else None

    def _output(self, group: Group, needed: set[int] | None) -> Iterator[Any]:
        if self._device is None:
            yield from super()._output(group, needed)
            return
        with suppress(av.FFmpegError, StopIteration, _Doubt):
            first = next(packets := self._packets(group))
            self._known = self._known or self._describe(first[1])
            packets = chain([first], packets)
            assert self._offer
            labelled = self._as_bare_stream(
                packets if self._offer.is_trusted else self._checked(packets)
            )
            if (yield from self._device.decode(self._known[1], labelled, self._wanted)):
                return
        yield DecodedFrame(0, True, None)  # Frames that wait for others must not count as whole.

    def _describe(self, key: Packet) -> tuple[VideoFrame, VideoFormat]:
        """The CPU decodes one frame, since only that has all the tags of container and stream."""
        decoder = self.video.decoder
        frames = [*decoder.decode(_copy(key)), *decoder.decode(None)]
        if frames and (format := plain_format(frames[0], decoder.name, self._options)):
            return frames[0], format
        self._failures = _MOST_FAILURES
        raise _Doubt

    def _checked(self, packets: Iterator[tuple[int, Packet]]) -> Iterator[tuple[int, Packet]]:
        """The CPU decodes them ahead of the device, without deblocking, and keeps no pixels."""
        twin = twin_of(self.video.decoder, skip_loop_filter="all", **self.video.limit)
        twin.thread_count, twin.thread_type = self._threads, "FRAME"
        ahead: deque[tuple[int, Packet]] = deque()
        whole: set[int | None] = set()

        def judge(packet: "Packet | None") -> None:
            for frame in twin.decode(packet):
                if frame.is_corrupt:
                    raise _Doubt
                whole.add(frame.pts)

        def is_cleared(number: int) -> bool:
            return number in whole or number not in self._wanted

        for number, packet in packets:
            (copy := _copy(packet)).pts = number
            judge(copy)
            ahead.append((number, packet))
            while len(ahead) > _HELD_BACK + self._threads and is_cleared(ahead[0][0]):
                yield ahead.popleft()
            if len(ahead) > _LONGEST_WAIT:
                raise _Doubt
        judge(None)
        if not all(is_cleared(number) for number, _ in ahead):  # FFmpeg has dropped a picture.
            raise _Doubt
        yield from ahead

    def _as_bare_stream(self, packets: Iterator[tuple[int, Packet]]) -> Iterator[tuple[int, bytes]]:
        """A device minds neither a hole, nor HEVC's checksums, nor that a reference is missing."""
        stream, name = self.video.stream, self.video.decoder.name
        # The first filter alone would leave an open group without its parameter sets.
        convert = av.BitStreamFilterContext(f"{name}_mp4toannexb,dump_extra", stream)
        step, last = 1 / (stream.average_rate or 1000) / (stream.time_base or 1), None
        for number, packet in packets:
            has_gap = last is not None and (packet.dts or last) - last > _GAP * step
            self.length += packet.size
            last, data = packet.dts, b"".join(map(bytes, convert.filter(_copy(packet))))
            if packet.has_sidedata("new_extradata") or not data or _HOLE in data:
                raise _Doubt
            if name == "hevc" and (has_gap or _CHECKSUM in data):
                raise _Doubt
            yield number, data


def _copy(packet: Packet) -> Any:
    """A filter empties what it is given, and a decoder drops what an edit list hides."""
    copy: Any = av.Packet(packet.size)
    copy.update(packet)
    copy.is_keyframe = packet.is_keyframe
    return copy


class _Doubt(Exception):
    """The device might not give what the CPU would."""
