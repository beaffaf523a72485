"""libvpx refuses a VP9 frame whose codes do not end where its data does. FFmpeg's decoder does not.

PyAV's libvpx is built for 8 bits only. OpenCV's has every depth, but no Python interface.
"""

import ctypes
import weakref
from functools import cache

import av
import cv2
from av.video.frame import VideoFrame

from skerry.worker.media.video.leftovers import packet_of

_NAME = "libvpx-vp9"
_ABI_VERSION = 12  # Of libvpx 1.8 and later, which refuses to start under another.
_CONTEXT_WORDS = 32  # More than a vpx_codec_ctx_t takes.


@cache
def _opencvs_library() -> ctypes.CDLL | None:
    """Its symbols are found through the extension that links it."""
    try:
        library = ctypes.CDLL(cv2._native.__file__)  # type: ignore[attr-defined]
        library.vpx_codec_vp9_dx.restype = ctypes.c_void_p
        library.vpx_codec_build_config.restype = ctypes.c_char_p
    except (AttributeError, OSError):
        return None
    return library if b"--enable-vp9-highbitdepth" in library.vpx_codec_build_config() else None


class _DeepDecoder:
    def __init__(self, library: ctypes.CDLL, threads: int) -> None:
        self._library, self._context = library, (ctypes.c_void_p * _CONTEXT_WORDS)()
        codec, config = ctypes.c_void_p(library.vpx_codec_vp9_dx()), (ctypes.c_uint * 3)(threads)
        flags = ctypes.c_long(0)
        self._works = not library.vpx_codec_dec_init_ver(
            self._context, codec, config, flags, _ABI_VERSION
        )
        weakref.finalize(self, library.vpx_codec_destroy, self._context)

    def accepts(self, data: bytes) -> bool:
        return not self._works or not self._library.vpx_codec_decode(
            self._context, data, len(data), None, ctypes.c_long(0)
        )


class Vp9Check:
    """FFmpeg still makes the pictures, and goes first: it alone keeps to the limit on size."""

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._shallow = av.CodecContext.create(_NAME, "r") if _NAME in av.codecs_available else None
        if self._shallow:
            self._shallow.thread_count = threads
        self._deep: _DeepDecoder | None = None

    def passes(self, data: bytes, frame: VideoFrame) -> bool:
        if frame.format.components[0].bits > 8:
            if self._deep is None and (library := _opencvs_library()):
                self._deep = _DeepDecoder(library, self._threads)
            return self._deep is None or self._deep.accepts(data)
        try:
            if self._shallow:
                self._shallow.decode(packet_of(data))  # type: ignore[attr-defined]
        except av.FFmpegError:
            return False
        return True
