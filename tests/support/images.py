"""Builds image files in memory, and reads them."""

import ctypes
import io
import struct
import zlib
from importlib import import_module

import imagecodecs
import numpy as np
import PIL.Image
import pillow_heif
import tifffile
from numpy.testing import assert_allclose

from skerry.schema.media_options import MediaOptions
from skerry.worker.media.images import decode_images, is_image
from tests.support.samples import quadrants

pillow_heif.register_heif_opener()


def save(kind, *pages, **settings):
    if kind == "JXL":
        frames = np.stack(pages) if len(pages) > 1 else pages[0]
        return imagecodecs.jpegxl_encode(frames, **{"lossless": True, "effort": 2, **settings})
    first, *rest = (p if isinstance(p, PIL.Image.Image) else PIL.Image.fromarray(p) for p in pages)
    if rest:
        settings |= {"save_all": True, "append_images": rest}
    if kind == "HEIF":
        settings["enc_params"] = {"preset": "ultrafast"}
    first.save(file := io.BytesIO(), kind, **settings)
    return file.getvalue()


def tiff(array, **settings):
    tifffile.imwrite(file := io.BytesIO(), array, **settings)
    return file.getvalue()


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def decode(data, **images):
    assert is_image(data[:4096])
    return list(decode_images(data, MediaOptions(images=images)))


def assert_shows(image, rgb, tolerance=6):
    wanted = rgb if rgb.ndim == 2 else rgb[..., [2, 1, 0, 3][: rgb.shape[2]]]
    assert (image.shape, image.dtype) == (wanted.shape, wanted.dtype)
    assert image.flags.c_contiguous
    assert image.flags.writeable
    assert_allclose(quadrants(image), quadrants(wanted), atol=tolerance)


def scene(colors, dtype=np.uint8):
    """Four flat quadrants, 96x64."""
    return np.reshape(colors, (2, 2, -1)).repeat(32, 0).repeat(48, 1).astype(dtype)


def with_chunks(png, **chunks):
    added = [(name.encode() + body) for name, body in chunks.items()]
    packed = (struct.pack(">I", len(c) - 4) + c + zlib.crc32(c).to_bytes(4) for c in added)
    return png[:33] + b"".join(packed) + png[33:]


def tagged_jxl(rgb, *, icc=None, codes=None, lossy=False, orientation=1):
    """imagecodecs writes no colour tags, so this asks its libjxl."""
    jxl = ctypes.CDLL(import_module("imagecodecs._jpegxl").__file__)
    jxl.JxlEncoderCreate.restype = jxl.JxlEncoderFrameSettingsCreate.restype = ctypes.c_void_p
    encoder, size = ctypes.c_void_p(jxl.JxlEncoderCreate(None)), ctypes.c_size_t
    info, color = (ctypes.c_uint32 * 128)(), (ctypes.c_uint32 * 128)()
    jxl.JxlEncoderInitBasicInfo(info)
    info[1:4] = rgb.shape[1], rgb.shape[0], 8 * rgb.itemsize
    info[9], info[12] = not lossy, orientation
    assert jxl.JxlEncoderSetBasicInfo(encoder, info) == 0
    if icc:
        assert jxl.JxlEncoderSetICCProfile(encoder, icc, size(len(icc))) == 0
    else:
        jxl.JxlColorEncodingSetToSRGB(color, 0)
        color[6], color[20] = codes
        assert jxl.JxlEncoderSetColorEncoding(encoder, color) == 0
    settings = ctypes.c_void_p(jxl.JxlEncoderFrameSettingsCreate(encoder, None))
    jxl.JxlEncoderSetFrameLossless(settings, not lossy)
    layout = (ctypes.c_uint32 * 6)(3, 1 + rgb.itemsize)
    assert jxl.JxlEncoderAddImageFrame(settings, layout, rgb.tobytes(), size(rgb.nbytes)) == 0
    jxl.JxlEncoderCloseInput(encoder)
    out = ctypes.create_string_buffer(2**18)
    at, left = ctypes.c_void_p(ctypes.addressof(out)), size(len(out))
    assert jxl.JxlEncoderProcessOutput(encoder, ctypes.byref(at), ctypes.byref(left)) == 0
    jxl.JxlEncoderDestroy(encoder)
    return out.raw[: -left.value]
