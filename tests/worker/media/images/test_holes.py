"""Zeros amid a file's data fail it, and the zeros that code a flat area do not."""

import functools

import cv2
import imagecodecs
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skerry.errors import MediaError
from skerry.schema.media_options import MediaOptions
from skerry.worker.media.images import decode_images
from tests.support.images import assert_shows, decode, save, tiff

RANDOM = np.random.default_rng(0)
SMOOTH = cv2.resize(RANDOM.integers(0, 256, (6, 8, 3), np.uint8), (256, 160))
PHOTO = np.clip(SMOOTH + RANDOM.normal(0, 12, SMOOTH.shape), 1, 255).astype(np.uint8)
WRITERS = {
    "jpeg": functools.partial(save, "JPEG"),
    "fine jpeg": functools.partial(save, "JPEG", quality=100, subsampling=0),
    "optimized jpeg": functools.partial(save, "JPEG", optimize=True),
    "progressive jpeg": functools.partial(save, "JPEG", progressive=True),
    "png": functools.partial(save, "PNG"),
    "gif": functools.partial(save, "GIF"),
    "webp": functools.partial(save, "WEBP", method=2),
    "lossless webp": functools.partial(save, "WEBP", lossless=True, method=1),
    "webp's alpha": lambda rgb: save("WEBP", np.dstack([rgb // 255, rgb[..., 0]]), method=1),
    "animated webp": lambda rgb: save("WEBP", rgb, ~rgb, method=1),
    "avif": functools.partial(save, "AVIF", speed=10),
    "animated avif": lambda rgb: save("AVIF", rgb, ~rgb[::-1], speed=10),
    "heif": functools.partial(save, "HEIF"),
    "jpeg xl": functools.partial(save, "JXL"),
    "lossy jpeg xl": functools.partial(save, "JXL", lossless=False, distance=1.5),
    "quickest jpeg xl": functools.partial(imagecodecs.jpegxl_encode, lossless=True, effort=1),
    "quickest lossy jpeg xl": functools.partial(imagecodecs.jpegxl_encode, distance=1, effort=1),
    "zstd tiff": functools.partial(tiff, compression="zstd", predictor=True),
    **{
        f"{name} tiff": functools.partial(save, "TIFF", compression=name)
        for name in ("jpeg", "tiff_lzw", "tiff_adobe_deflate", "packbits")
    },
    "webp tiff": functools.partial(
        tiff, compression="webp", compressionargs={"level": 80, "lossless": False}
    ),
    "group 3 fax": lambda rgb: save("TIFF", rgb[..., 0] > 128, compression="group3"),
    "group 4 fax": lambda rgb: save("TIFF", rgb[..., 0] > 128, compression="group4"),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_a_lost_sector_fails_the_file_wherever_it_lies(kind):
    data = WRITERS[kind](PHOTO)
    for at in np.linspace(len(data) // 8, len(data) - 900, 12, dtype=int):
        with pytest.raises(MediaError):
            decode(data[:at] + bytes(512) + data[at + 512 :])


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize("level", [0, 255])
def test_a_mostly_flat_image_is_whole(kind, level):
    page = np.full((768, 1024, 3), level, np.uint8)
    page[300:332, :64] = PHOTO[:32, :64]
    assert decode(WRITERS[kind](page))[0].shape == page.shape


def test_a_short_hole_in_zstandards_huffman_codes_fails_the_file():
    data = WRITERS["zstd tiff"](PHOTO)
    for at in np.linspace(len(data) // 8, len(data) - 900, 12, dtype=int):
        with pytest.raises(MediaError):
            decode(data[:at] + bytes(64) + data[at + 64 :])


@pytest.mark.parametrize("kind", ["quickest jpeg xl", "quickest lossy jpeg xl"])
def test_a_hole_is_found_in_a_jpeg_xl_of_several_sections(kind):
    data = WRITERS[kind](np.tile(PHOTO, (2, 2, 1)))
    for at in np.linspace(len(data) // 8, len(data) - 2000, 4, dtype=int):
        with pytest.raises(MediaError):
            decode(data[:at] + bytes(512) + data[at + 512 :])


def test_zeros_that_an_avifs_writer_put_there_are_no_hole():
    data = save("AVIF", PHOTO, speed=10)
    size = len(data) - data.index(b"mdat") - 4
    padding = b"\x7a\x41" + bytes(64) + b"\x80"  # A unit that AV1 has for this purpose.
    padded = data.replace(size.to_bytes(4), (size + len(padding)).to_bytes(4), 1)
    padded = padded.replace((size + 8).to_bytes(4), (size + 8 + len(padding)).to_bytes(4), 1)
    assert_array_equal(decode(padded + padding), decode(data))


@pytest.mark.parametrize(
    "settings", [{"quality": 100}, {"quality": 0, "lossless": True}], ids=["lossy", "lossless"]
)
def test_a_webp_may_end_in_the_zeros_of_a_flat_area(settings):
    page = np.zeros((768, 1024, 3), np.uint8)
    page[:160, :256] = PHOTO
    data = save("WEBP", page, method=0, **settings)
    assert data.endswith(bytes(512))
    assert_array_equal(decode(data)[0], cv2.imdecode(np.frombuffer(data, np.uint8), 1))
    with pytest.raises(MediaError, match="ends early"):
        decode(data[:4096].ljust(len(data), b"\0"))


def test_the_frames_before_a_hole_are_kept():
    data = WRITERS["animated webp"](PHOTO)
    frames = decode_images(data[:-2000] + bytes(512) + data[-1488:], MediaOptions())
    assert_shows(next(frames), PHOTO)
    with pytest.raises(MediaError, match="page 2: the WebP is damaged"):
        next(frames)


@pytest.mark.parametrize("kind", ["jpeg", "optimized jpeg"])
def test_zeros_before_a_jpegs_end_are_padding_only_if_the_image_is_whole_without_them(kind):
    data = WRITERS[kind](PHOTO)
    assert_array_equal(decode(data[:-2] + bytes(4096) + data[-2:]), decode(data))
    with pytest.raises(MediaError):
        decode(data[:-600] + bytes(4096) + data[-2:])


@pytest.mark.parametrize("kind", ["progressive jpeg", "optimized jpeg", "webp", "lossless webp"])
@pytest.mark.parametrize("period", [2, 8, 16])
def test_a_regular_pattern_is_whole(kind, period):
    rows, columns = np.indices((512, 512)) * 2 // period
    board = np.dstack([(rows + columns) % 2 * 200 + 20] * 3).astype(np.uint8)
    assert decode(WRITERS[kind](board))[0].shape == board.shape
