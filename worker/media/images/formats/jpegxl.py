"""JPEG XL, still or animated.

imagecodecs' own function tells neither the size before it decodes nor the colours' space, and holds
all frames at once. So the libjxl that it brings is called directly.
"""

import ctypes
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ctypes import byref, c_size_t, c_uint32, c_void_p
from functools import cache, partial
from importlib import import_module
from itertools import islice
from typing import Any

import numpy as np

from skerry.errors import MediaError
from skerry.schema.media_options import MediaOptions
from skerry.worker.media.images.holes import hole_in, runs_of
from skerry.worker.media.images.large_files import LARGE, FileBytes, most_bytes
from skerry.worker.media.images.pixels import Page, check_size

_DONE, _ERROR, _NEEDS_INPUT, _NEEDS_BUFFER = 0, 1, 2, 5
_BASIC_INFO, _COLOR, _FULL_IMAGE = 0x40, 0x100, 0x1000
_OF_ORIGINAL, _OF_PIXELS = 0, 1
_SAMPLE_TYPES = {"f4": 0, "u1": 2, "u2": 3, "f2": 5}
_TRANSFER, _LINEAR = 20, 8  # The word of a colour encoding that names its curve, and one curve.
_ROOM = 256  # In words: more than any of libjxl's structures takes.
_TRIALS = 3  # Each costs a decoding, so only the longest runs of each filler are tried.
_STEP, _TAIL = 64, 8  # Bytes.
_ON_PIXELS = ctypes.CFUNCTYPE(None, c_void_p, c_size_t, c_size_t, c_size_t, c_void_p)


class _BasicInfo(ctypes.Structure):
    _fields_ = (
        ("container", c_uint32),
        ("width", c_uint32),
        ("height", c_uint32),
        ("bits", c_uint32),
        ("exponent_bits", c_uint32),
        ("tone_mapping", c_uint32 * 4),
        ("original_profile", c_uint32),
        ("preview", c_uint32),
        ("animation", c_uint32),
        ("orientation", c_uint32),
        ("colors", c_uint32),
        ("extra_channels", c_uint32),
        ("alpha_bits", c_uint32),
        ("rest", c_uint32 * _ROOM),
    )


class _PixelFormat(ctypes.Structure):
    _fields_ = (
        ("channels", c_uint32),
        ("type", c_uint32),
        ("endianness", c_uint32),
        ("align", c_size_t),
    )


def read(data: bytes, options: MediaOptions) -> Iterator[Any]:
    """Each frame as a `Page`. One band of floats is measurements, and comes as it is stored."""
    spoilt = _first_with_hole(data, options)
    for number, frame in enumerate(_frames(data, options)):
        if number == spoilt:
            raise hole_in("JPEG XL", "zeros or FF bytes")
        yield frame


def _frames(data: bytes, options: MediaOptions, *, clip: bool = True) -> Iterator[Any]:
    with _decoder(data) as decoder:
        info = _basic_info(decoder)
        check_size(info.width, info.height, options)
        _advance(decoder)
        profile = _profile(decoder, info)
        if profile[16:20] == b"CMYK":
            raise MediaError("a CMYK JPEG XL cannot be read; convert it to RGB or to TIFF")
        channels = info.colors + bool(info.alpha_bits)
        measured = channels == 1 and info.exponent_bits > 0
        dtype = "f4" if measured else "u2" if info.bits > 8 else "u1"
        if not clip:  # Altered data may change only what is whiter than white.
            dtype = "f4" if info.original_profile and info.bits > 8 else "f2"
        layout = _PixelFormat(channels, _SAMPLE_TYPES[dtype])
        while _advance(decoder) == _NEEDS_BUFFER:
            pixels = np.empty((info.height, info.width, channels), dtype)
            buffer = c_void_p(pixels.ctypes.data), c_size_t(pixels.nbytes)
            _call("SetImageOutBuffer", decoder, byref(layout), *buffer)
            _advance(decoder)
            bits = 16 if info.bits == 16 else None
            yield pixels[..., 0] if measured else Page(pixels, profile=profile, bits=bits)


def needed(file: FileBytes, options: MediaOptions) -> bytes:
    """Only decoding would tell where it ends, but a still image cannot go on for ever."""
    with _decoder(head := file[:LARGE]) as decoder:  # Metadata may come first.
        info = _basic_info(decoder)
    del head
    most = most_bytes(info.width, info.height, options)
    return file[:] if info.animation else file[:most]


def is_single(data: bytes) -> bool:
    with _decoder(data) as decoder:
        return not _basic_info(decoder).animation


def _first_with_hole(data: bytes, options: MediaOptions) -> int | None:
    """The lowest efforts use prefix codes, which have no final state for libjxl to check.

    Zeros are the shortest code, and ones repeat a value at length. So past a hole a section's
    pixels are done before its data is, and its last bytes have no say in them.
    """
    offsets = sorted(
        stop - 1
        for byte in (0, 0xFF)
        for _, stop in sorted(runs_of(byte, data), key=lambda run: run[0] - run[1])[:_TRIALS]
    )
    if not offsets:
        return None
    digest = cache(lambda number: _digest(data, number, options))
    with suppress(ValueError, MediaError):  # The reading itself will come to that fault.
        rough = _section_ends(data, offsets, _STEP, options)
        near = [before for _, before, _ in rough]
        for number, _, end in _section_ends(data, near, 1, options) if near else ():
            with suppress(ValueError, MediaError):
                digest_of = partial(_digest, number=number, options=options)
                altered = map(digest_of, _with_other_tails(data, end))  # One copy at a time.
                if all(each == digest(number) for each in altered):
                    return number
    return None


def _with_other_tails(data: bytes, end: int) -> Iterator[bytes]:
    """The file with the end of a section inverted, and then cleared.

    A sound section may end in the length of a repeat, which can grow unseen but cannot shrink.
    Without loss its last bit counts, where a lossy one's may be rounded away.
    """
    with _decoder(data) as decoder:
        is_exact = _basic_info(decoder).original_profile
    tail = data[end - _TAIL : end]
    if is_exact:
        tail = tail[max(len(tail.rstrip(b"\0")) - 1, 0) :]
    for other in (bytes(byte ^ 0xFF for byte in tail), bytes(len(tail))):
        if other != tail:
            whole = memoryview(data)
            yield b"".join((whole[: end - len(tail)], other, whole[end:]))


def _digest(data: bytes, number: int, options: MediaOptions) -> int:
    frame = next(islice(_frames(data, options, clip=False), number, None), b"")
    return zlib.crc32(frame.pixels if isinstance(frame, Page) else frame)


def _section_ends(
    data: bytes, offsets: list[int], step: int, options: MediaOptions
) -> Iterator[tuple[int, int, int]]:
    """The frame of the section at each offset, and the step within which the section ends.

    libjxl is given the file bit by bit, and hands out pixels as soon as a section is whole.
    """
    rows: list[int] = []
    on_pixels = _ON_PIXELS(lambda _opaque, _x, y, _count, _pixels: rows.append(y))
    with _decoder(head := data[: offsets[0]]) as decoder:
        info = _basic_info(decoder)
        check_size(info.width, info.height, options)
        if info.extra_channels > bool(info.alpha_bits):  # Their data has no say in the picture.
            return
        layout = _PixelFormat(info.colors, _SAMPLE_TYPES["u1"])
        given, frames = len(head), 0

        def give(stop: int) -> None:
            nonlocal given, frames
            start, given = given - _library().JxlDecoderReleaseInput(decoder), stop
            piece = np.frombuffer(data, np.uint8)[start:stop]  # A view, where a slice would copy.
            _call("SetInput", decoder, c_void_p(piece.ctypes.data), c_size_t(len(piece)))
            while (status := _call("ProcessInput", decoder)) not in (_DONE, _NEEDS_INPUT):
                frames += status == _FULL_IMAGE
                if status == _NEEDS_BUFFER:
                    _call("SetImageOutCallback", decoder, byref(layout), on_pixels, None)

        for offset in offsets:
            if offset < given:
                continue
            give(offset)
            rows.clear()
            number, before = frames, given
            while not rows and given < len(data):
                before = given
                give(min(given + step, len(data)))
            if rows:
                yield number, before, given


@cache
def _library() -> Any:
    """A library's symbols can be found through any module that is linked to it."""
    library = ctypes.CDLL(import_module("imagecodecs._jpegxl").__file__)
    library.JxlDecoderCreate.restype = c_void_p
    library.JxlDecoderReleaseInput.restype = c_size_t
    return library


@contextmanager
def _decoder(data: bytes) -> Iterator[c_void_p]:
    decoder = c_void_p(_library().JxlDecoderCreate(None))
    if not decoder:
        raise MemoryError
    try:
        _call("SubscribeEvents", decoder, _BASIC_INFO | _COLOR | _FULL_IMAGE)
        _call("SetUnpremultiplyAlpha", decoder, 1)
        _call("SetInput", decoder, data, c_size_t(len(data)))
        yield decoder
    finally:
        _library().JxlDecoderDestroy(decoder)


def _call(name: str, *arguments: Any) -> int:
    status: int = getattr(_library(), f"JxlDecoder{name}")(*arguments)
    if status == _ERROR:
        raise ValueError("libjxl cannot decode it")
    return status


def _advance(decoder: c_void_p) -> int:
    if (status := _call("ProcessInput", decoder)) == _NEEDS_INPUT:
        raise MediaError("the JPEG XL ends early")
    return status


def _basic_info(decoder: c_void_p) -> _BasicInfo:
    """The size is that of the upright image."""
    _advance(decoder)
    _call("GetBasicInfo", decoder, byref(info := _BasicInfo()))
    return info


def _profile(decoder: c_void_p, info: _BasicInfo) -> bytes:
    """The ICC profile of the pixels that will come. libjxl makes one from the file's tags."""
    library, encoding = _library(), (c_uint32 * _ROOM)()
    has_tags = library.JxlDecoderGetColorAsEncodedProfile(decoder, _OF_ORIGINAL, encoding) == _DONE
    if has_tags and info.colors == 1 and encoding[_TRANSFER] == _LINEAR:
        return b""  # Labels and measurements are tagged so, for want of a tag that says nothing.
    if not has_tags and not info.original_profile:  # It would come as linear light, in 8 bits.
        library.JxlColorEncodingSetToSRGB(encoding, info.colors == 1)
        _call("SetPreferredColorProfile", decoder, encoding)
    _call("GetICCProfileSize", decoder, _OF_PIXELS, byref(size := c_size_t()))
    profile = ctypes.create_string_buffer(size.value)
    _call("GetColorAsICCProfile", decoder, _OF_PIXELS, profile, size)
    return profile.raw
