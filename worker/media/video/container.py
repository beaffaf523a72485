"""Opening a video so that FFmpeg sees nothing but the one file."""

import errno
import io
from collections import deque
from collections.abc import Generator, Iterator
from fractions import Fraction
from typing import Any, BinaryIO, TypeAlias

import av
from av.container import InputContainer
from av.stream import Discard, Disposition
from av.video.frame import VideoFrame
from av.video.stream import VideoStream

from skerry.errors import MediaError
from skerry.worker.media.video.leftovers import HevcCheck, Vp8Check
from skerry.worker.media.video.libvpx import Vp9Check

Packet: TypeAlias = "av.Packet[VideoStream]"

_CONTAINERS = "mov matroska avi mpegts mpeg flv asf ogg mxf ivf yuv4mpegpipe dhav".split()  # noqa: SIM905
BARE = ("h264", "hevc", "mpegvideo")  # A codec's stream with nothing around it, not even stamps.
_OPTIONS = {
    # None of these names another file, except MOV, whose references are off by default.
    "format_whitelist": ",".join((*_CONTAINERS, *BARE)),
    "protocol_whitelist": "none",
}
# Tags need not be UTF-8. PyAV 19 takes any bytes, and no longer has the argument.
_ANY_TAGS: dict[str, Any] = (
    {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
)
# These decoders mark no frame as damaged, so they have to raise.
_STRICT = ("hevc", "mjpeg", "prores", "dnxhd", "png")
_WIDEST_PIXEL = 8  # No format comes near it. A header that says more would only use up memory.
_PADDING = 128  # FFmpeg holds a frame's padded size against its limit.


class _Nameless:
    """The file without its name, so that content alone decides the format."""

    name = ""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.read, self.tell = file.read, file.tell
        self.size = file.seek(0, io.SEEK_END)
        file.seek(0)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        start = {io.SEEK_SET: 0, io.SEEK_CUR: self.tell(), io.SEEK_END: self.size}[whence]
        return self._file.seek(start + offset) if 0 <= start + offset < 2**40 else -1


def _open(file: _Nameless, options: dict[str, str]) -> InputContainer:
    head = file.read(12)
    file.seek(0)
    try:
        opened = av.open(file, "r", options=options, container_options=_OPTIONS, **_ANY_TAGS)
    except av.FFmpegError as error:
        if not head:
            cause = "the file is empty"
        elif head[4:8] in (b"ftyp", b"mdat", b"moov", b"wide"):
            cause = "the MP4 or MOV file has no whole index: its recording or copy did not finish"
        else:
            cause = "not an image or a video in a format that Skerry reads, or its start is damaged"
        raise MediaError(cause) from error
    assert isinstance(opened, InputContainer)
    return opened


def _out_of_step() -> av.FFmpegError:
    return av.InvalidDataError(errno.EILSEQ, "the codes do not end where the data does")


class Video:
    """A file's main video stream and its decoder. The file may be used by one at a time."""

    def __init__(self, file: BinaryIO, max_megapixels: float, threads: int = 1) -> None:
        self._max_megapixels = max_megapixels
        side = min(max_megapixels * 1e6, 2**31) ** 0.5
        limit = {"max_pixels": str(min(int(2 * (side + _PADDING) ** 2), 2**31 - 1))}
        self.container = _open(_Nameless(file), limit)
        try:
            self.stream = self._main_stream()
            self.decoder = self.stream.codec_context
            self.check_size(self.decoder.width, self.decoder.height)
        except MediaError:
            self.close()
            raise
        self.format = self.container.format.name.split(",")[0]
        self.decoder.thread_count = threads
        self.decoder.thread_type = "FRAME"  # Slice threads would hide damage.
        strict = {"err_detect": "explode+crccheck"} if self.decoder.name in _STRICT else {}
        self.decoder.options = limit | strict
        self.limit = limit
        self._check_before: HevcCheck | None = None
        self._check_after: Vp8Check | Vp9Check | None = None
        self._unchecked: deque[tuple[int, bytes]] = deque()

    def _main_stream(self) -> VideoStream:
        streams = self.container.streams
        moving = [s for s in streams.video if not s.disposition & Disposition.attached_pic]
        if not moving:
            raise MediaError("the file has no video" + (", only sound" if streams.audio else ""))
        known = [stream for stream in moving if stream.codec_context is not None]
        if not known:
            raise MediaError("the video's codec is not one that Skerry reads; convert it to H.264")
        main = max(
            known, key=lambda s: (bool(s.disposition & Disposition.default), s.codec_context.width)
        )
        for stream in streams:
            if stream is not main:
                stream.discard = Discard.all
        return main

    def check_size(self, width: int, height: int) -> None:
        if width * height > self._max_megapixels * 1e6:
            raise MediaError(
                f"a frame of {width}x{height} is over the limit of {self._max_megapixels:g} "
                "megapixels; raise max_megapixels to read it"
            )

    def pixel_aspect(self, frame: VideoFrame) -> Fraction:
        """The width of a pixel over its height, once the frame is upright."""
        stated = self.stream.sample_aspect_ratio
        aspect = Fraction(stated.numerator, stated.denominator) if stated else Fraction(1)
        if aspect == 1 or not 1 / _WIDEST_PIXEL <= aspect <= _WIDEST_PIXEL:
            return Fraction(1)
        return 1 / aspect if round(frame.rotation / 90) % 2 else aspect

    @property
    def rate(self) -> Fraction:
        """The usual number of frames in a second, or 30 where the header's is not credible."""
        stated = self.stream.guessed_rate
        rate = Fraction(stated.numerator, stated.denominator) if stated else Fraction(0)
        return rate.limit_denominator(1001) if 1 <= rate <= 240 else Fraction(30)

    @property
    def length_bytes(self) -> int:
        """Of the length before each unit of H.264, or 0 where start codes part them."""
        extra = self.decoder.extradata or b""
        return (extra[4] & 3) + 1 if extra[:1] == b"\1" and len(extra) > 4 else 0

    def packets(self) -> Generator[Packet, None, None]:
        """The packets from where the container stands."""
        return (packet for packet in self.container.demux(self.stream) if packet.size)

    @property
    def has_pedantic_mode(self) -> bool:
        """Whether `be_pedantic` holds the video to a rule that an encoder may harmlessly bend."""
        return self.decoder.name in ("libdav1d", "hevc", "vp8")

    def be_pedantic(self) -> None:
        """Before decoding. A frame must then have codes that end where its data does."""
        match self.decoder.name:
            case "libdav1d":
                self.decoder.options |= {"strict": "strict"}
            case "hevc":
                self._check_before = HevcCheck(self.decoder, self.limit)
            case "vp8":
                self._check_after = Vp8Check(self.decoder)
            case "vp9":
                self._check_after = Vp9Check(self.decoder.thread_count)

    @property
    def can_skip(self) -> bool:
        """Whether a frame that the codec marks as no reference is surely not needed by another.

        In HEVC a higher temporal layer may need it, and a second field has a packet of its own.
        """
        return self.decoder.name == "h264" and self.decoder.field_order <= 1

    def skip_unreferenced(self, skip: bool) -> None:
        """For the packets that follow."""
        self.decoder.skip_frame = "NONREF" if skip else "DEFAULT"

    def decode(self, packet: "Packet | None", label: int = 0) -> Iterator[VideoFrame]:
        """The frames that are due, or all for None. A frame's pts is its packet's label."""
        if packet is not None:
            packet.pts, packet.dts = label, None
            if self._check_before and not self._check_before.passes(bytes(packet)):
                raise _out_of_step()
        frames = self.decoder.decode(packet)
        if self._check_after:
            if packet is not None:
                self._unchecked.append((label, bytes(packet)))
            for frame in frames:
                while self._unchecked and self._unchecked[0][0] <= (frame.pts or 0):
                    if not self._check_after.passes(self._unchecked.popleft()[1], frame):
                        raise _out_of_step()
        return iter(frames)

    def flush(self) -> None:
        """Forget the packets so far, to go on at a keyframe."""
        self.decoder.flush_buffers()
        self._unchecked.clear()
        if self._check_before:
            self._check_before.start_group()

    def close(self) -> None:
        self.container.close()
