"""Decoding a group of pictures from an emptied decoder, so that it is the same in any segment."""

from collections import deque
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import chain, islice
from typing import BinaryIO

import av
from av.video.frame import VideoFrame

from skerry.worker.media.video.container import Packet, Video
from skerry.worker.media.video.segments import Group, Pick
from skerry.worker.media.video.timeline import Numbers

_NEAR = 32  # Packets. Reading past so few is cheaper than a seek.
_TELLING = 8  # The first packets of MPEG-4.


class Decoder:
    """Takes groups in the order of the file, or in any order with a `jump` before each."""

    def __init__(self, file: BinaryIO, max_megapixels: float, threads: int, seekable: bool) -> None:
        self._file, self._max_megapixels = file, max_megapixels
        self._threads, self._seekable = threads, seekable
        self._pedantic: bool | None = None  # It is, until a fault raises the question.
        self.length = 0  # The bytes that have gone to the decoder.
        self._open()

    def _open(self) -> None:
        self.video = Video(self._file, self._max_megapixels, self._threads)
        if self._pedantic is not False:
            self.video.be_pedantic()
        self._ahead: Iterator[tuple[int, Packet]] = enumerate(self.video.packets())
        self._next = 0
        self._kept: dict[int, Packet] = {}

    def _rewind(self) -> None:
        self.close()
        self._open()

    def close(self) -> None:
        self.video.close()

    def jump(self, group: Group) -> None:
        self._kept = {}
        if group.key >= self._next:
            return
        if self._seekable:
            self._seek(group)
        else:
            self._rewind()

    def frames(self, group: Group, picks: Numbers) -> Iterator[tuple[Pick, VideoFrame]]:
        """The picked frames, up to the first that is damaged or depends on one that is."""
        done = 0
        needed = self._needed(group, picks)
        for found in self._decode(group, picks, needed):
            done += 1
            yield found
        if done == len(picks):
            return
        if in_doubt := self._pedantic is None and self.video.has_pedantic_mode:
            self._pedantic = self._keeps_the_rules()
        if in_doubt or self._threads > 1 or needed is not None:
            # Threads report damage late and lose good frames with it. Without the skipped frames,
            # a decoder may misjudge how many to hold back, and drop one that then comes too late.
            self._threads = 1
            self._rewind()
            yield from self._decode(group, picks[done:], None)

    def _keeps_the_rules(self) -> bool:
        """Some encoders bend them in ways that do no harm, and then in every keyframe."""
        failures = 0
        with closing(Video(self._file, self._max_megapixels)) as video, suppress(av.FFmpegError):
            video.be_pedantic()
            for key in islice((packet for packet in video.packets() if packet.is_keyframe), 4):
                with suppress(av.FFmpegError):
                    if [*video.decode(key), *video.decode(None)]:
                        return True
                failures += 1
                video.flush()
        # One keyframe shows no habit. But AV1's rules cover more than the codes.
        return failures < 2 and self.video.decoder.name != "libdav1d"

    def _needed(self, group: Group, picks: Numbers) -> set[int] | None:
        """The packets to decode even if no other frame refers to them. None for all."""
        if not (self._seekable and self.video.can_skip):
            return None
        needed = set(picks[:, Pick._fields.index("packet") :].ravel().tolist())  # And anchors.
        return needed if len(needed) < group.stop - group.key else None

    def _decode(
        self, group: Group, picks: Numbers, needed: set[int] | None
    ) -> Iterator[tuple[Pick, VideoFrame]]:
        wanted = (Pick(*row.tolist()) for row in picks)
        pick = next(wanted, None)
        # A frame waits until those that it was predicted from have come out whole.
        held: deque[tuple[Pick, VideoFrame]] = deque()
        damaged = group.stop
        for frame in self._output(group, needed):
            if frame.is_corrupt:
                damaged = min(damaged, frame.pts or 0)
            if pick is not None and frame.pts == pick.packet:
                held.append((pick, frame))
                pick = next(wanted, None)
            while held and held[0][0].anchor == frame.pts:
                if held[0][0].packet >= damaged:
                    return
                yield held.popleft()
        while held and held[0][0].packet < damaged:
            yield held.popleft()

    def _output(self, group: Group, needed: set[int] | None) -> Iterator[VideoFrame]:
        failed = None
        try:
            for number, packet in self._packets(group):
                self.video.skip_unreferenced(needed is not None and number not in needed)
                self.length += packet.size
                failed = number if self.video.decoder.name == "hevc" else None
                yield from self.video.decode(packet, number)
                failed = None
        except av.FFmpegError:
            if self._threads > 1:
                return
        with suppress(av.FFmpegError):
            # An HEVC picture that the decoder gave up on halfway still comes out, unmarked.
            yield from (frame for frame in self.video.decode(None) if frame.pts != failed)

    def _packets(self, group: Group) -> Iterator[tuple[int, Packet]]:
        kept, self._kept = self._kept, {}
        if not self._next and self.video.decoder.name == "mpeg4":
            self._learn(min(group.key, _TELLING))
        if self._seekable and group.key > self._next + _NEAR:
            self._seek(group)
        self.video.flush()
        for number in range(group.key, group.stop):
            packet = kept.get(number) or self._read(number)
            if packet is None:
                return
            if number >= group.next_key:
                self._kept[number] = packet
            yield number, packet

    def _learn(self, count: int) -> None:
        """Until it has seen how the encoder ends its frames, the decoder lets damage pass."""
        for number in range(count):
            with suppress(av.FFmpegError):
                self.video.decode(self._read(number))

    def _read(self, wanted: int) -> "Packet | None":
        for number, packet in self._ahead:
            self._next = number + 1
            if number == wanted:
                return packet
        return None

    def _seek(self, group: Group) -> None:
        """Stand before the keyframe. Containers seek by either stamp, and some overshoot."""
        for stamp in (group.pts, group.dts, group.dts - 1):
            with suppress(av.FFmpegError):
                self.video.container.seek(stamp, stream=self.video.stream)
                packets = self.video.packets()
                for packet in packets:
                    if packet.is_keyframe and packet.pts == group.pts:
                        self._ahead = enumerate(chain([packet], packets), group.key)
                        self._next = group.key
                        return
                    if packet.dts is not None and packet.dts > group.pts:
                        break
        self._rewind()
