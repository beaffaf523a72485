"""Every image format, from the samples and from files that are built here."""

import io
import struct
import subprocess
import sys

import cv2
import imagecodecs
import numpy as np
import PIL.Image
import pillow_heif
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skerry.errors import MediaError
from skerry.schema.media_options import MediaOptions
from skerry.worker.media.images import decode_images, is_image
from tests.support.images import assert_shows, decode, npy, save, tiff
from tests.support.samples import EXPECTED, SAMPLES, quadrants, samples

CORNERS = np.array(
    [[[210, 40, 50, 255], [40, 190, 60, 128]], [[45, 60, 205, 64], [225, 205, 55, 200]]]
)
RGBA = CORNERS.repeat(32, 0).repeat(48, 1).astype(np.uint8)
RGB = RGBA[..., :3].copy()
ON_WHITE = np.rint(255 - (255 - RGB) * (RGBA[..., 3:] / 255)).astype(np.uint8)
DEEP = RGBA.astype(np.uint16) * 257 - 100  # Lost on the way through 8 bits.
NOISE = np.random.default_rng(0).integers(1, 256, (3, 64, 96, 3), np.uint8)
# How a picture is stored if this orientation is to make it upright, from the EXIF standard.
STORED = {
    1: lambda a: a,
    2: lambda a: a[:, ::-1],
    3: lambda a: a[::-1, ::-1],
    4: lambda a: a[::-1],
    5: lambda a: a.swapaxes(0, 1),
    6: lambda a: np.rot90(a),
    7: lambda a: a[::-1, ::-1].swapaxes(0, 1),
    8: lambda a: np.rot90(a, -1),
}
PAGED = ["PNG", "WEBP", "TIFF", "GIF", "AVIF", "HEIF", "JXL"]
FORMATS = ["JPEG", "BMP", "PPM", *PAGED]


@pytest.fixture(autouse=True)
def decoders_are_silent(capfd, caplog):
    yield
    assert capfd.readouterr().err == ""
    assert caplog.get_records("call") == []


@pytest.mark.parametrize("name", samples("image", "images/"))
def test_a_sample_reads_as_it_was_built(name):
    entry, data = EXPECTED[name], (SAMPLES / name).read_bytes()
    pages = decode(data)

    assert_array_equal(decode(data, pages="first"), pages[:1])
    assert pages[0].shape == (entry["height"], entry["width"], 3)
    wanted = entry.get("pages_bgr", [entry["quadrants_bgr"]])
    assert_allclose([quadrants(page) for page in pages], wanted, atol=entry["tolerance"])


@pytest.mark.parametrize("name", samples("fail", "images/"))
def test_a_broken_sample_is_refused(name):
    with pytest.raises(MediaError, match=r"ends early|empty|not an image"):
        next(decode_images((SAMPLES / name).read_bytes(), MediaOptions()))


def test_videos_and_text_are_not_taken_for_images():
    heads = [path.read_bytes()[:4096] for path in (SAMPLES / "videos").iterdir()]
    assert not any(map(is_image, [*heads, b"", b"BMW parts, listed by number", b"P1 is done"]))


@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
def test_every_orientation_comes_upright_with_every_option(kind, orientation):
    exif = PIL.Image.Exif()
    exif[274] = orientation
    # Pillow crashes as it writes a turned AVIF animation, and turns only the first page of a HEIF.
    pages = [RGB] if kind in ("JPEG", "AVIF", "HEIF") else [RGB, ~RGB]
    data = save(kind, *map(STORED[orientation], pages), exif=exif.tobytes())

    assert_shows(decode(data)[0], RGB)
    assert_shows(decode(data, gray=True)[0], np.asarray(PIL.Image.fromarray(RGB).convert("L")))
    deep = decode(data, depth=16, alpha=True, pages="all")
    for page, rgb in zip(deep, pages, strict=True):
        opaque = np.dstack([rgb, np.full((64, 96), 255)]).astype(np.uint16) * 257
        assert_shows(page, opaque, 6 * 257)


@pytest.mark.parametrize("kind", ["PNG", "WEBP", "TIFF", "AVIF", "HEIF", "JXL"])
def test_alpha_is_shown_on_white_unless_it_is_kept_or_dropped(kind):
    data = save(kind, RGBA)
    assert_shows(decode(data)[0], ON_WHITE)
    assert_shows(decode(data, depth=16)[0], ON_WHITE * np.uint16(257), 6 * 257)
    assert_shows(decode(data, gray=True)[0], np.asarray(PIL.Image.fromarray(ON_WHITE).convert("L")))
    assert_shows(decode(data, alpha=True)[0], RGBA)
    assert_shows(decode(data, background="none")[0], RGB)


def test_blending_agrees_with_pillow_for_any_pixel():
    rgba = np.random.default_rng(1).integers(0, 256, (64, 96, 4), np.uint8)
    white = PIL.Image.new("RGBA", (96, 64), "white")
    wanted = np.asarray(PIL.Image.alpha_composite(white, PIL.Image.fromarray(rgba)))
    assert_allclose(decode(save("PNG", rgba))[0], wanted[..., 2::-1].astype(int), atol=1)


@pytest.mark.parametrize(("image", "key"), [(RGB, (210, 40, 50)), (RGB[..., 0], 210)])
def test_a_pngs_transparent_colour_is_white(image, key):
    assert decode(save("PNG", image, transparency=key))[0][0, 0].tolist() == [255] * 3


def test_a_bmp_whose_alpha_is_unused_is_opaque():
    def bmp(rgba):
        return cv2.imencode(".bmp", rgba[..., [2, 1, 0, 3]])[1].tobytes()

    assert_shows(decode(bmp(RGBA))[0], ON_WHITE, 1)
    assert_shows(decode(bmp(RGBA * np.uint8([1, 1, 1, 0])))[0], RGB, 0)


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "JXL"])
def test_grey_keeps_its_alpha(kind):
    assert_shows(decode(save(kind, RGBA[..., [0, 3]]))[0], ON_WHITE[..., [0, 0, 0]], 1)
    assert_shows(decode(save(kind, RGBA[..., [0, 3]]), alpha=True)[0], RGBA[..., [0, 0, 0, 3]], 0)


def test_premultiplied_alpha_does_not_darken():
    stored = np.dstack([np.rint(RGB * (RGBA[..., 3:] / 255)), RGBA[..., 3]]).astype(np.uint8)
    assert_shows(decode(tiff(stored, photometric="rgb", extrasamples=[1]))[0], ON_WHITE, 2)


@pytest.mark.parametrize("kind", ["PNG", "GIF"])
def test_a_transparent_palette_entry_is_white(kind):
    image = PIL.Image.fromarray(RGB).quantize(4)
    data = save(kind, image, transparency=image.getpixel((0, 0)))
    assert_shows(decode(data)[0], np.where(RGBA[..., 3:] == 255, 255, RGB), 0)
    assert [q[3] for q in quadrants(decode(data, alpha=True)[0])] == [0, 255, 255, 255]


@pytest.mark.parametrize(
    ("kind", "mode", "settings"),
    [
        *[(kind, mode, {}) for kind in ("PNG", "TIFF", "BMP") for mode in ("1", "L", "P")],
        *[(kind, "L", {}) for kind in ("JPEG", "AVIF", "HEIF", "GIF", "PPM")],
        *[("TIFF", "RGB", {"compression": c}) for c in ("jpeg", "tiff_lzw", "packbits")],
        *[("TIFF", "1", {"compression": c}) for c in ("group3", "group4")],
        ("TIFF", "YCbCr", {"compression": "jpeg"}),
        ("TIFF", "CMYK", {}),
        ("TIFF", "CMYK", {"compression": "jpeg"}),
        ("JPEG", "CMYK", {}),
        ("JPEG", "CMYK", {"progressive": True}),
        ("JPEG", "RGB", {"keep_rgb": True}),
        ("PPM", "1", {}),
    ],
)
def test_every_kind_of_pixel_becomes_bgr(kind, mode, settings):
    image = PIL.Image.fromarray(RGB).convert(mode)
    assert_shows(decode(save(kind, image, **settings))[0], np.asarray(image.convert("RGB")))


def deep_heif():
    file = io.BytesIO()
    pillow_heif.from_bytes("RGBA;16", (96, 64), DEEP.tobytes()).save(file, quality=-1, chroma=444)
    return file.getvalue()


@pytest.mark.parametrize(
    ("build", "tolerance"),
    [
        (lambda: cv2.imencode(".png", DEEP[..., [2, 1, 0, 3]])[1].tobytes(), 0),
        (lambda: tiff(DEEP, byteorder=">", bigtiff=True, tile=(16, 16), compression="zlib"), 0),
        (lambda: tiff(np.moveaxis(DEEP, 2, 0), photometric="rgb", planarconfig="separate"), 0),
        (lambda: imagecodecs.avif_encode(DEEP >> 4, level=100, bitspersample=12), 32),
        (lambda: imagecodecs.avif_encode(DEEP >> 6, level=100, bitspersample=10), 70),
        (deep_heif, 160),
    ],
)
def test_deep_samples_are_kept_or_scaled(build, tolerance):
    data = build()
    assert_shows(decode(data, depth=16, alpha=True)[0], DEEP, tolerance)
    assert_shows(decode(data, background="none")[0], RGB, 1 if tolerance else 0)


def test_a_deep_avif_animation_gives_every_frame():
    frames = np.stack([DEEP, ~DEEP])[..., :3]
    data = imagecodecs.avif_encode(frames >> 6, level=100, bitspersample=10)
    for page, wanted in zip(decode(data, depth=16, pages="all"), frames, strict=True):
        assert_shows(page, wanted, 257)


@pytest.mark.parametrize("orientation", STORED)
def test_a_deep_tiff_with_alpha_comes_upright(orientation):
    data = tiff(STORED[orientation](DEEP), extratags=[(274, "H", 1, orientation)])
    assert_shows(decode(data, depth=16, alpha=True)[0], DEEP, 0)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".pgm", ".ppm"])
def test_every_16_bit_value_is_divided_by_257(suffix):
    ramp = np.arange(2**16, dtype=np.uint16).reshape(256, 256)
    data = cv2.imencode(suffix, np.dstack([ramp] * 3) if suffix == ".ppm" else ramp)[1].tobytes()
    assert_array_equal(decode(data, gray=True)[0], np.rint(ramp / 257))
    assert_array_equal(decode(data, gray=True, depth=16)[0], ramp)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".pgm", ".jxl"])
def test_a_16_bit_mask_fails_and_names_the_depth_that_keeps_it(suffix):
    def file(image):
        return save("JXL", image) if suffix == ".jxl" else cv2.imencode(suffix, image)[1].tobytes()

    mask = np.arange(96, dtype=np.uint16).reshape(8, 12) % 21
    with pytest.raises(MediaError, match=r"no higher than 20.*`depth: 16`"):
        decode(file(mask))
    assert_array_equal(decode(file(mask), depth=16, gray=True)[0], mask, strict=True)
    assert not decode(file(mask * 0))[0].any()
    assert next(decode_images(file(mask), MediaOptions(), to_show=True)).shape == (8, 12, 3)


@pytest.mark.parametrize("kind", PAGED)
def test_pages_come_whole_and_in_order(kind):
    pages = [RGB, RGB.copy(), RGB.copy()]  # Encoders store only the corner that changes.
    pages[1][:32, :48], pages[2][32:, 48:] = 20, 240
    for page, wanted in zip(decode(save(kind, *pages)), pages, strict=True):
        assert_shows(page, wanted)


@pytest.mark.parametrize("kind", ["PNG", "WEBP", "TIFF", "GIF", "JXL"])
def test_pages_before_a_cut_are_kept(kind):
    pages = decode_images(save(kind, *NOISE)[:-900], MediaOptions(images={"pages": "all"}))
    assert [next(pages).shape, next(pages).shape] == [(64, 96, 3)] * 2
    with pytest.raises(MediaError, match="page 3"):
        next(pages)


@pytest.mark.parametrize("kind", FORMATS)
def test_trailing_data_is_ignored(kind):
    assert_shows(decode(save(kind, RGB) + b"trailer" * 9 + bytes(99), pages="all")[-1], RGB)


def test_an_mpos_image_of_no_stated_kind_is_no_page():
    (page,) = decode(save("MPO", RGB, ~RGB), pages="all")
    assert_shows(page, RGB)


def test_spare_bytes_in_a_jpeg_are_harmless_and_hide_no_cut():
    data = save("JPEG", RGB).replace(b"\xff\xdb", b"spare\xff\xdb", 1)
    assert_shows(decode(data)[0], RGB)
    assert_shows(decode(data[:-2] + b"spare" * 9 + data[-2:])[0], RGB)
    with pytest.raises(MediaError, match="ends early"):
        decode(data[:-60] + data[-2:])


def test_a_progressive_jpeg_closed_between_scans_is_refused():
    data = save("JPEG", NOISE[0], progressive=True)
    with pytest.raises(MediaError, match="ends early"):
        decode(data[: data.rfind(b"\xff\xda")] + data[-2:])


@pytest.mark.parametrize(
    ("kind", "count", "settings"),
    [
        *[(kind, 1, {}) for kind in FORMATS],
        *[(kind, 3, {}) for kind in PAGED],
        ("JPEG", 1, {"progressive": True}),
        ("WEBP", 1, {"lossless": True}),
        *[("TIFF", 3, {"compression": c}) for c in ("jpeg", "tiff_lzw")],
        *[("tifffile", 1, {"compression": c}) for c in ("jpeg", "lzw", "zlib", "packbits")],
    ],
)
def test_a_file_that_ends_early_is_refused(kind, count, settings):
    data = (
        tiff(NOISE[0], **settings) if kind == "tifffile" else save(kind, *NOISE[:count], **settings)
    )
    zeros_are_pixels = kind in ("BMP", "PPM") or (kind == "TIFF" and not settings)
    for cut in [*range(1, 200, 7), *np.linspace(200, len(data) - 50, 25, dtype=int)]:
        for tail in [b""] if zeros_are_pixels else [b"", bytes(len(data) - cut)]:
            with pytest.raises(MediaError):
                list(decode_images(data[:cut] + tail, MediaOptions(images={"pages": "all"})))


@pytest.mark.parametrize("level", [0, 128, 255])
@pytest.mark.parametrize("settings", [{}, {"lossless": True}])
def test_a_flat_webp_is_not_taken_for_a_zero_filled_one(level, settings):
    flat = np.full((1000, 1500, 3), level, np.uint8)
    assert_shows(decode(save("WEBP", flat, **settings))[0], flat)


@pytest.mark.parametrize("kind", FORMATS)
def test_only_max_megapixels_limits_the_size(kind, monkeypatch):
    data = save(kind, RGB)
    monkeypatch.setattr(PIL.Image, "MAX_IMAGE_PIXELS", 100)
    assert_shows(next(decode_images(data, MediaOptions(max_megapixels=0.0062))), RGB)
    with pytest.raises(MediaError, match=r"96x64 it is over 0\.006 megapixels"):
        next(decode_images(data, MediaOptions(max_megapixels=0.006)))


@pytest.mark.parametrize("kind", ["TIFF", "HEIF"])
def test_each_page_is_held_to_the_limit(kind):
    options = MediaOptions(images={"pages": "all"}, max_megapixels=0.01)
    pages = decode_images(save(kind, RGB, RGB.repeat(2, 0)), options)
    assert_shows(next(pages), RGB)
    with pytest.raises(MediaError, match="page 2: at 96x128"):
        next(pages)


def test_the_limit_needs_only_the_header():
    with pytest.raises(MediaError, match="20000x20000 it is over 250 megapixels"):
        decode(save("PNG", RGB)[:16] + struct.pack(">II", 20_000, 20_000))


@pytest.mark.parametrize("dtype", [">f4", "<i8", "bool", "float16"])
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3, 5)])
def test_a_tensor_comes_as_it_is_in_native_order(dtype, shape):
    tensor = np.arange(np.prod(shape)).reshape(shape).astype(dtype, order="F")
    (read,) = decode(npy(tensor), gray=True)
    assert_array_equal(read, tensor.astype(tensor.dtype.name), strict=True)
    assert read.flags.c_contiguous


def test_a_tensor_of_objects_or_with_data_missing_is_refused():
    with pytest.raises(MediaError, match="not object"):
        decode(npy(np.array([{}])))
    with pytest.raises(MediaError, match="ends early"):
        decode(npy(np.ones(3)).replace(b"(3,), }" + b" " * 12, b"(3000000000000,), }"))


def test_a_plain_jpeg_loads_no_other_decoder():
    program = f"""
import sys
from skerry.schema.media_options import MediaOptions
from skerry.worker.media.images import decode_images
with open({str(SAMPLES / "images/orientation_6.jpg")!r}, "rb") as file:
    next(decode_images(file.read(), MediaOptions()))
print({{"PIL", "pillow_heif", "imagecodecs", "tifffile"}} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
