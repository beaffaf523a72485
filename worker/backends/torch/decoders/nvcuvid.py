"""The structures of the driver's video library, as cuviddec.h and nvcuvid.h lay them out."""

from ctypes import (
    CFUNCTYPE,
    Structure,
    c_char_p,
    c_int,
    c_longlong,
    c_short,
    c_ubyte,
    c_uint,
    c_ulong,
    c_void_p,
)

LIBRARY = "libnvcuvid.so.1"
CODECS = {"h264": 4, "hevc": 8}  # Only for these does it tell of damage.
CHROMA_420 = 1
PREFER_ENGINES = 4
END_OF_STREAM, END_OF_PICTURE = 1, 8
DECODED_WHOLE = 2  # Of cuvidDecodeStatus. The others are "error" and "error concealed".

Callback = CFUNCTYPE(c_int, c_void_p, c_void_p)


class Format(Structure):
    """The start of CUVIDEOFORMAT."""

    _fields_ = (
        ("codec", c_int),
        ("frame_rate", c_uint * 2),
        ("progressive", c_ubyte),
        ("luma_bits_over_8", c_ubyte),
        ("chroma_bits_over_8", c_ubyte),
        ("surfaces", c_ubyte),
        ("width", c_uint),
        ("height", c_uint),
        ("shown", c_int * 4),
        ("chroma", c_int),
        ("bit_rate", c_uint),
        ("aspect", c_int * 2),
        ("colours", c_uint),
    )


class Packet(Structure):
    """CUVIDSOURCEDATAPACKET."""

    _fields_ = (("flags", c_ulong), ("size", c_ulong), ("data", c_char_p), ("time", c_longlong))


class Picture(Structure):
    """The start of CUVIDPICPARAMS."""

    _fields_ = (("macroblocks", c_int * 2), ("surface", c_int), ("is_field", c_int))


class ParserOptions(Structure):
    """CUVIDPARSERPARAMS."""

    _fields_ = (
        ("codec", c_int),
        ("surfaces", c_uint),
        ("clock_rate", c_uint),
        ("error_threshold", c_uint),
        ("delay", c_uint),
        ("reserved", c_uint * 5),
        ("user", c_void_p),
        ("on_format", Callback),
        ("on_picture", Callback),
        ("on_display", Callback),
        ("rest", c_void_p * 8),
    )


class DecoderOptions(Structure):
    """CUVIDDECODECREATEINFO. Zeros ask for NV12, with no deinterlacing."""

    _fields_ = (
        ("width", c_ulong),
        ("height", c_ulong),
        ("surfaces", c_ulong),
        ("codec", c_int),
        ("chroma", c_int),
        ("flags", c_ulong),
        ("bits_over_8", c_ulong),
        ("intra_only", c_ulong),
        ("largest", c_ulong * 2),
        ("reserved", c_ulong),
        ("shown", c_short * 4),
        ("output_format", c_int),
        ("deinterlacing", c_int),
        ("output_size", c_ulong * 2),
        ("outputs", c_ulong),
        ("rest", c_ulong * 7),
    )


class MappingOptions(Structure):
    """CUVIDPROCPARAMS."""

    _fields_ = (
        ("progressive", c_int),
        ("reserved", c_uint * 13),
        ("stream", c_void_p),
        ("rest", c_uint * 50),
    )


class Status(Structure):
    """CUVIDGETDECODESTATUS."""

    _fields_ = (("status", c_int), ("reserved", c_uint * 31), ("rest", c_void_p * 8))
