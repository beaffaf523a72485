"""Writes MP4 files that browsers play: H.264 in 4:2:0, of an even size, with the index first."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from skerry.errors import UnavailableError, cause

LONGEST_SIDE = 3840
_TICKS = 30_000  # In a second. It fits the usual rates, and MP4 holds a gap of 19 hours in it.
_BT709 = 1
# With no look-ahead, the encoder holds few frames, and gives their packets in order.
_OPTIONS = {"preset": "veryfast", "tune": "zerolatency", "crf": "20", "g": "60"}


class EncodingError(UnavailableError):
    """The fault is this machine's, such as a full disk, and not a source's."""


def canvas_for(width: int, height: int) -> tuple[int, int]:
    scale = min(1, LONGEST_SIDE / max(width, height))
    width, height = (max(1, round(side * scale)) for side in (width, height))
    return width + width % 2, height + height % 2


class Encoder:
    """Shows each frame at its own time, counted from the first, until the next one is due."""

    def __init__(self, path: Path, size: tuple[int, int]) -> None:
        self.size = size
        self._start: float | None = None
        self._ticks, self._step = -1, _TICKS  # A lone frame lasts for a second.
        self._reformatter = VideoReformatter()
        with _reported():
            self._file = av.open(str(path), "w", "mp4", options={"movflags": "+faststart"})
            self._stream = self._file.add_stream("libx264", 30, options=_OPTIONS)
        codec = self._stream.codec_context
        codec.width, codec.height = size
        codec.pix_fmt = "yuv420p"
        self._stream.time_base = codec.time_base = Fraction(1, _TICKS)
        codec.colorspace = codec.color_primaries = codec.color_trc = _BT709
        codec.color_range = ColorRange.MPEG
        codec.thread_count = 2

    def add(self, rgb: bytes, seconds: float) -> None:
        if self._start is None:
            self._start, self._ticks = seconds, 0
        else:
            self._step = max(1, round((seconds - self._start) * _TICKS) - self._ticks)
            self._ticks += self._step
        pixels = np.frombuffer(rgb, np.uint8).reshape(self.size[1], self.size[0], 3)
        with _reported():
            frame = self._reformatter.reformat(
                av.VideoFrame.from_ndarray(pixels, "rgb24"),
                format="yuv420p",
                dst_colorspace=Colorspace.ITU709,
                dst_color_range=ColorRange.MPEG,
            )
            frame.pts, frame.time_base = self._ticks, Fraction(1, _TICKS)
            self._write(frame)

    def close(self) -> None:
        with _reported(), self._file:
            self._write(None)

    def _write(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._step  # It counts only for the last, which has no successor.
            self._file.mux(packet)


@contextmanager
def _reported() -> Iterator[None]:
    try:
        yield
    except (av.FFmpegError, OSError, ValueError) as error:
        raise EncodingError(f"cannot write an H.264 video: {cause(error)}") from None
