"""Decodes video on the card's own engines, into images that stay there.

It calls the driver's library itself. FFmpeg and PyNvVideoCodec do not pass on that a picture was
damaged, and the engines then hide the damage.
"""

import ctypes
import logging
from collections.abc import Callable, Container, Generator, Iterable
from ctypes import byref, c_void_p
from functools import cache, partial
from typing import Any

from skerry.errors import cause
from skerry.worker.backends.torch.cuda import driver
from skerry.worker.backends.torch.cuda.driver import call
from skerry.worker.backends.torch.decoders import nvcuvid
from skerry.worker.backends.torch.device import Accelerator, torch
from skerry.worker.backends.torch.transfer import held_image
from skerry.worker.backends.torch.values import Held
from skerry.worker.graph.backend import DecodedFrame, VideoDecoder, VideoFormat
from skerry.worker.graph.ir.data import Encoded

log = logging.getLogger(__name__)

_DELAY = 2  # Pictures. The engine works on these while an earlier one is fetched.
_SPARE_SURFACES = _DELAY + 2


@cache
def library() -> Any:
    try:
        return ctypes.CDLL(nvcuvid.LIBRARY)
    except OSError:
        log.warning(
            "video is decoded on the CPU, as the driver's %s is missing. In a container, add "
            "`video` to NVIDIA_DRIVER_CAPABILITIES",
            nvcuvid.LIBRARY,
        )
        return None


class Nvdec(VideoDecoder):
    """Setting an engine up takes a tenth of a second, so it is kept while the format stays."""

    codecs = tuple(nvcuvid.CODECS)

    def __init__(self, device: Accelerator) -> None:
        self.device, self.calls = device, library()
        self.handle, self._layout = c_void_p(), b""
        self._colours: tuple[VideoFormat, int] | None = None

    def __del__(self) -> None:
        self._close()

    def _close(self) -> None:
        if self.handle:
            self.calls.cuvidDestroyDecoder(self.handle)
        self.handle, self._layout = c_void_p(), b""

    def decode(
        self, format: VideoFormat, packets: Iterable[tuple[int, bytes]], wanted: Container[int]
    ) -> Generator[DecodedFrame, None, bool]:
        parser = _Parser(self, format, wanted)
        try:
            for label, data in packets:
                yield from parser.feed(label, data)
                if parser.failed:
                    return False
            yield from parser.feed(-1, b"")
            return not parser.failed
        finally:
            parser.close()

    def prepare(self, format: VideoFormat, found: nvcuvid.Format) -> int:
        """Returns the number of surfaces. Raises OSError unless the stream is as was said."""
        if self._colours is None or self._colours[0] is not format:
            self._colours = format, found.colours
        left, top, right, bottom = found.shown
        is_plain = found.progressive and not (found.luma_bits_over_8 or found.chroma_bits_over_8)
        if not (is_plain and found.chroma == nvcuvid.CHROMA_420):
            raise OSError("it is not progressive, of 8 bits and 4:2:0")
        if (right - left, bottom - top) != format.size or found.colours != self._colours[1]:
            raise OSError("its size or its colours have changed")
        options = nvcuvid.DecoderOptions(
            width=found.width,
            height=found.height,
            surfaces=found.surfaces + _SPARE_SURFACES,
            codec=found.codec,
            chroma=found.chroma,
            flags=nvcuvid.PREFER_ENGINES,
            largest=(found.width, found.height),
            shown=tuple(found.shown),
            output_size=format.size,
            outputs=2,
        )
        if bytes(options) != self._layout:
            self.device.videos.wait()
            self._close()
            call(self.calls.cuvidCreateDecoder, byref(handle := c_void_p()), byref(options))
            self.handle, self._layout = handle, bytes(options)
        return int(options.surfaces)


class _Parser:
    """Takes one group of pictures apart, and calls back for each to be decoded and to be shown."""

    def __init__(self, decoder: Nvdec, format: VideoFormat, wanted: Container[int]) -> None:
        self._decoder, self._format, self._wanted = decoder, format, wanted
        self._calls, self._device = decoder.calls, decoder.device
        self._handle, self.failed = c_void_p(), False
        self._label, self._labels = 0, dict[int, int]()  # Of this packet, and by surface.
        self._shown: list[DecodedFrame] = []
        self._options: Any = nvcuvid.ParserOptions(
            codec=nvcuvid.CODECS[format.codec],
            surfaces=1,
            error_threshold=100,  # Per cent. So it drops no damaged picture unseen.
            delay=_DELAY,
            on_format=self._callback(self._on_format),
            on_picture=self._callback(self._on_picture),
            on_display=self._callback(self._on_display),
        )

    def feed(self, label: int, data: bytes) -> list[DecodedFrame]:
        """The frames that are due, or all after no data."""
        flags = nvcuvid.END_OF_PICTURE if data else nvcuvid.END_OF_STREAM
        self._label, self._shown = label, []
        try:
            with self._device.videos.working():
                if not self._handle:
                    made = byref(self._handle), byref(self._options)
                    call(self._calls.cuvidCreateVideoParser, *made)
                packet = nvcuvid.Packet(flags, len(data), data or None)
                call(self._calls.cuvidParseVideoData, self._handle, byref(packet))
        except (OSError, RuntimeError) as error:
            self._fail(error)
        return self._shown

    def close(self) -> None:
        if self._handle:
            self._calls.cuvidDestroyVideoParser(self._handle)
        self._options, self._shown = None, []  # Its callbacks refer to this object.

    def _fail(self, error: Exception) -> None:
        log.debug("NVDEC leaves a video to the CPU: %s", cause(error))
        self.failed = True

    def _callback(self, method: Callable[[int], int | None]) -> Any:
        def guarded(_: int, address: int | None) -> int:
            try:
                return 0 if self.failed else (address and method(address)) or 1
            except Exception as error:  # None can pass through the library.
                self._fail(error)
                return 0

        return nvcuvid.Callback(guarded)

    def _on_format(self, address: int) -> int:
        return self._decoder.prepare(self._format, nvcuvid.Format.from_address(address))

    def _on_picture(self, address: int) -> None:
        picture = nvcuvid.Picture.from_address(address)
        if picture.is_field:
            raise OSError("it is interlaced")
        self._labels[picture.surface] = self._label
        call(self._calls.cuvidDecodePicture, self._decoder.handle, c_void_p(address))

    def _on_display(self, address: int) -> None:
        calls, handle = self._calls, self._decoder.handle
        surface = ctypes.c_int.from_address(address).value
        label, status = self._labels.pop(surface), nvcuvid.Status()
        pixels, pitch = ctypes.c_uint64(), ctypes.c_uint()
        how = nvcuvid.MappingOptions(progressive=1, stream=driver.current_stream())
        # This waits for the engine, so even a frame that is not wanted needs it for its status.
        call(calls.cuvidMapVideoFrame64, handle, surface, byref(pixels), byref(pitch), byref(how))
        try:
            call(calls.cuvidGetDecodeStatus, handle, surface, byref(status))
            image = None
            if label in self._wanted:
                image = from_nv12(self._device, self._format, pixels.value, pitch.value)
        finally:
            call(calls.cuvidUnmapVideoFrame64, handle, pixels)
        self._shown.append(DecodedFrame(label, status.status != nvcuvid.DECODED_WHOLE, image))


def from_nv12(device: Accelerator, format: VideoFormat, address: int, pitch: int) -> Encoded:
    """On the stream of the videos."""
    (width, height), launch = format.size, device.launcher()
    assert launch
    store = torch.empty(3 * width * height, dtype=torch.uint8, device=device.name)
    launch("from_nv12", width * height, [address, store, pitch, width, height, *format.matrix])
    shape = (width, height, 3) if format.orientation > 4 else (height, width, 3)
    held = Held(store, 0, device.videos)
    on_host = partial(held_image, held, shape, format.orientation)
    return Encoded(b"", shape, format.orientation, on_host, "nvdec", held)
