"""A stretch of a video's pictures as a small video, which can be joined to others as it is.

A piece starts with a keyframe and has no B-frames, so its n-th packet is its n-th frame, and any
first part of it plays. Its frames are evenly spaced: their true times are the source's.
"""

import io
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import av
import cv2
import numpy as np
from av.video.frame import PictureType, VideoFrame
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from skerry.schema.media_options import ImageOptions
from skerry.worker.media.items import Coding
from skerry.worker.media.video.pixels import Converter

GROWTH = 2.5  # A piece may take so many times the bytes of its frames in the source.
_LEAST_DECIBELS = 24  # Unless its pictures have so much more detail that it would ruin them.
_BT709, _BT601 = 1, 6  # Codes of ITU-T H.273.


@dataclass(frozen=True)
class _Codec:
    encoder: str
    container: str
    options: dict[str, str]
    crf: int  # At which the loss is hard to see,
    worst: int
    halving: int  # and the rise in it that halves the size.


# A new scene gets a keyframe at once. Otherwise it would get a frame that only passes for one.
_X264 = {"preset": "veryfast", "x264-params": "bframes=0:keyint=infinite:min-keyint=1:stitchable=1"}
_VPX = {"cpu-used": "5", "deadline": "realtime", "lag-in-frames": "0", "g": "9999"}
_H264 = _Codec("libx264", "mp4", _X264, 19, 51, 6)
_VP9 = _Codec("libvpx-vp9", "webm", _VPX | {"b": "0"}, 24, 63, 12)
_VP8 = _Codec("libvpx", "webm", _VPX | {"b": "1G", "cpu-used": "-5"}, 12, 63, 16)


def _codec_for(coding: Coding) -> _Codec:
    """H.264, unless the source's container may be one that does not take it."""
    if coding.container == "ogg":
        return _VP8
    is_webm = coding.container == "matroska" and coding.codec in ("vp8", "vp9", "av1")
    return _VP9 if is_webm or coding.container == "ivf" else _H264


class Piece:
    """Takes images of one size: grey, BGR or BGRA, of 8 or 16 bits."""

    def __init__(self, coding: Coding, size: tuple[int, int]) -> None:
        self.size, self.frames = size, 0
        self._coding, self._codec = coding, _codec_for(coding)
        self._encoder = _Encoder(self._codec, self._codec.crf, coding, size)
        self._reformatter = VideoReformatter()
        self.suffix = f".{self._codec.container}"

    @property
    def length(self) -> int:
        """Its bytes so far."""
        return self._encoder.length

    def add(self, image: Any) -> None:
        if image.dtype == np.uint16:
            image = cv2.convertScaleAbs(image, alpha=1 / 257)
        if (channels := np.atleast_3d(image).shape[2]) != 3:
            image = cv2.cvtColor(image, cv2.COLOR_GRAY2BGR if channels == 1 else cv2.COLOR_BGRA2BGR)
        frame = self._reformatter.reformat(
            VideoFrame.from_ndarray(np.ascontiguousarray(image), "bgr24"),
            format=self._encoder.pixel_format,
            dst_colorspace=Colorspace.ITU709 if _is_hd(self.size) else Colorspace.ITU601,
            dst_color_range=ColorRange.MPEG,
            interpolation=_EXACT,
            threads=1,
        )
        self._encoder.add(frame)
        self.frames += 1

    def finish(self, source_bytes: float, alive: Callable[[], None] = lambda: None) -> bytes:
        """Its file, compressed again if it has outgrown its source. That calls `alive` often."""
        best = data = self._encoder.finish()
        codec, length, allowed = self._codec, self._encoder.length, max(GROWTH * source_bytes, 1)
        crf = codec.crf
        while length > allowed and crf < codec.worst:
            crf = min(crf + math.ceil(codec.halving * math.log2(length / allowed)) + 1, codec.worst)
            encoder = _Encoder(codec, crf, self._coding, self.size)
            for frame in _frames(best):
                alive()
                encoder.add(frame)
            if _decibels(best, smaller := encoder.finish(), alive) < _LEAST_DECIBELS:
                break
            data, length = smaller, encoder.length
        return data


_EXACT = 0x20 | 0x40000  # SWS_AREA and SWS_ACCURATE_RND, without which all comes out darker.


def _is_hd(size: tuple[int, int]) -> bool:
    """Some players pass over the tags, and choose the matrix by this."""
    return max(size) >= 1280 or min(size) >= 720


class _Encoder:
    def __init__(self, codec: _Codec, crf: int, coding: Coding, size: tuple[int, int]) -> None:
        self.length = self._count = 0
        self._buffer = io.BytesIO()
        self._file = av.open(self._buffer, "w", codec.container, options={"fflags": "+bitexact"})
        options = codec.options | {"crf": str(crf)}
        if codec is _VP8:  # It has no mode of constant quality.
            options |= {"qmin": str(crf), "qmax": str(crf)}
        self._stream: Any = self._file.add_stream(codec.encoder, coding.rate, options=options)
        # H.264 has odd sizes only with colour for every pixel.
        is_odd = codec is _H264 and (size[0] % 2 or size[1] % 2)
        context: Any = self._stream.codec_context
        context.width, context.height = size
        context.pix_fmt = self.pixel_format = "yuv444p" if is_odd else "yuv420p"
        context.time_base = self._tick = 1 / Fraction(coding.rate)
        context.sample_aspect_ratio = coding.pixel_aspect
        context.colorspace = _BT709 if _is_hd(size) else _BT601
        context.color_primaries = context.color_trc = _BT709
        context.color_range = ColorRange.MPEG
        context.thread_count = 1  # So that every worker writes the same bytes.

    def add(self, frame: VideoFrame) -> None:
        frame.pts, frame.time_base, frame.pict_type = self._count, self._tick, PictureType.NONE
        self._count += 1
        self._write(frame)

    def finish(self) -> bytes:
        with self._file:
            self._write(None)
        return self._buffer.getvalue()

    def _write(self, frame: VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            self.length += packet.size
            packet.duration = 1
            self._file.mux(packet)


def _frames(piece: bytes) -> Iterator[VideoFrame]:
    with av.open(io.BytesIO(piece), "r") as file:
        file.streams.video[0].codec_context.thread_count = 1
        yield from file.decode(video=0)


def _decibels(piece: bytes, copy: bytes, alive: Callable[[], None]) -> float:
    """The peak signal-to-noise ratio of the copy's brightness."""
    errors = []
    for pair in zip(_frames(piece), _frames(copy), strict=True):
        alive()
        a, b = (_brightness(frame) for frame in pair)
        errors.append(cv2.norm(a, b, cv2.NORM_L2SQR) / a.size)
    return 10 * math.log10(255**2 / max(float(np.mean(errors)), 1e-9))


def _brightness(frame: VideoFrame) -> Any:
    plane = frame.planes[0]
    return np.frombuffer(memoryview(plane), np.uint8).reshape(-1, plane.line_size)[:, : plane.width]


class PieceReader:
    """Gives the frames of pieces in BGR. It stays where it stopped, so that the next is quick."""

    def __init__(self, load: Callable[[str], bytes]) -> None:
        self._load, self._converter = load, Converter()
        self._name, self._index = "", -1
        self._ahead: Iterator[VideoFrame] = iter(())
        self._frame: VideoFrame | None = None

    def image(self, name: str, index: int) -> Any:
        if name != self._name or index < self._index:
            self._ahead, self._name, self._index = _frames(self._load(name)), name, -1
        while self._index < index:
            self._frame, self._index = next(self._ahead, None), self._index + 1
        if self._frame is None:
            raise ValueError(f"the video {name} has no frame {index}")
        return self._converter.image(self._frame, ImageOptions())
