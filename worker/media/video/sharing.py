"""How workers share a video that has no exact seeking, and how many of them should.

A segment's reader starts at the top of the file. It passes over the packets before its first
keyframe or, if a decoder would remember something of them, decodes them as one pass does.
"""

import re
from dataclasses import dataclass

from skerry.worker.media.video.container import Packet, Video

# A keyframe of these starts afresh. Others may hold on to a palette or to an earlier picture, and
# MPEG-4 judges damage by the frames that it has seen.
_AFRESH = ("h264", "hevc", "vp8", "vp9", "mjpeg", "ffv1", "huffyuv", "rawvideo")
# The first byte of each unit that a decoder remembers from one keyframe to the next.
_REMEMBERED = {"h264": rb"[\x27\x47\x67\x28\x48\x68]", "hevc": rb"[\x40\x42\x44]"}
_HEAD = 4096  # The bytes of a keyframe that hold them.

_SPARE = 0.05  # What sharing may add to a video's work.
# Seconds on one core. They are fixed, so that a job is split in the same way on every run.
_OPENING = 0.02
_PASSING_A_PACKET = 5e-6
_PASSING_A_BYTE, _FETCHING_A_BYTE = 1e-9, 2e-8
_DECODING_A_PIXEL = 1e-9
NETWORK_SECONDS = 0.02  # For a frame. A small detector takes more.


class Headers:
    """Watches for a keyframe that needs the headers of an earlier one, other than the first.

    Two recordings that were joined have those. Every decoder gets the first from the container.
    """

    def __init__(self, video: Video) -> None:
        codec = video.decoder.codec.canonical_name
        self.suffice = codec in _AFRESH and video.decoder.pix_fmt != "pal8"
        kind = _REMEMBERED.get(codec)
        self._units = kind and re.compile(rb"\0\0\x01(%b.*?)(?=\0\0\x01)" % kind, re.DOTALL)
        self._first: set[bytes] | None = None
        self._changed: set[int] = set()  # The kinds of units.

    def inspect(self, key: Packet) -> None:
        if not (self._units and self.suffice):
            return
        units = {unit.rstrip(b"\0") for unit in self._units.findall(memoryview(key)[:_HEAD])}
        self._first = units if self._first is None else self._first
        self._changed |= {unit[0] for unit in units - self._first}
        self.suffice = self._changed <= {unit[0] for unit in units}


@dataclass(frozen=True)
class Costs:
    """What a job knows of its work, beside the decoding."""

    frame_seconds: float = 0.0  # The least that its graph takes for a frame.
    is_remote: bool = False

    def of_work(self, frames: int, pixels: float) -> float:
        """The seconds to decode so many pixels, and to run the graph on so many frames."""
        return frames * self.frame_seconds + pixels * _DECODING_A_PIXEL

    def further_segments(self, work: float, packets: float, length: float, pixels: float) -> float:
        """How many more the work makes up for, if each first reads and decodes so much."""
        byte = _FETCHING_A_BYTE if self.is_remote else _PASSING_A_BYTE
        reading = _OPENING + packets * _PASSING_A_PACKET + length * byte
        return _SPARE * work / (reading + self.of_work(0, pixels))
