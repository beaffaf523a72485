"""Tagged colours become sRGB. Little CMS and the standards' formulas give the expected values."""

import io
import json
import struct
import subprocess
import sys
import zlib

import imagecodecs
import numpy as np
import PIL.Image
import pillow_heif
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import skerry
from skerry.errors import MediaError
from skerry.schema.media_options import MediaOptions
from skerry.worker.graph.ir.data import Encoded
from skerry.worker.media.images import prepare_item
from skerry.worker.media.preloading import preload
from skerry.worker.media.seeking import ItemReader
from tests.support.images import assert_shows, decode, save, scene, tagged_jxl, tiff, with_chunks
from tests.support.paths import MORE_SAMPLES
from tests.support.samples import quadrants

MORE = MORE_SAMPLES
EXPECTED = json.loads((MORE / "expected.json").read_text("utf-8"))
SCENE = scene(EXPECTED["icc_p3.jpg"]["patch_rgb"])
SRGB, ADOBE = imagecodecs.cms_profile("srgb"), imagecodecs.cms_profile("adobergb")
with PIL.Image.open(MORE / "icc_p3.jpg") as photo:
    P3 = photo.info["icc_profile"]
PQ, HLG = 16, 18


def little_cms(image, source, target):
    exact = imagecodecs.CMS.FLAGS.NOOPTIMIZE
    return imagecodecs.cms_transform(image, source, target, colorspace="rgb", intent=1, flags=exact)


IN_P3 = little_cms(SCENE, SRGB, P3)


def profile(space, connection, **tags):
    header = bytearray(128)
    header[8:24], header[36:40] = b"\2\x10\0\0scnr" + space + connection, b"acsp"
    table, bodies = len(tags).to_bytes(4), b""
    for name, body in tags.items():
        table += struct.pack(">4sII", name.encode(), 132 + 12 * len(tags) + len(bodies), len(body))
        bodies += body + bytes(-len(body) % 4)
    return (128 + len(table + bodies)).to_bytes(4) + bytes(header[4:]) + table + bodies


def fixed(*numbers):
    return np.rint(np.multiply(numbers, 65536)).astype(">i4").tobytes()


def with_curve(curve):
    red, green, blue = (0.6097, 0.3111, 0.0195), (0.2053, 0.6257, 0.0609), (0.1492, 0.0632, 0.7446)
    points = {"rXYZ": red, "gXYZ": green, "bXYZ": blue}
    tags = {name: b"XYZ \0\0\0\0" + fixed(*point) for name, point in points.items()}
    return profile(b"RGB ", b"XYZ ", **tags, rTRC=curve, gTRC=curve, bTRC=curve)


def hdr(transfer):
    """The scene in BT.2020 with its white at 203 nits, by BT.2087, BT.2100 and BT.2408."""
    level = SCENE / 255
    light = ((level + 0.055) / 1.055) ** 2.4
    wide = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]
    nits = 203 * light @ np.transpose(wide)
    if transfer == PQ:
        y = (nits / 10_000) ** 0.1593017578125
        signal = ((0.8359375 + 18.8515625 * y) / (1 + 18.6875 * y)) ** 78.84375
    else:
        e = nits / 1000 * (nits @ [0.2627, 0.6780, 0.0593] / 1000)[..., None] ** (-0.2 / 1.2)
        log = 0.17883277 * np.log(np.maximum(12 * e - 0.28466892, 1e-9)) + 0.55991073
        signal = np.where(e <= 1 / 12, np.sqrt(3 * e), log)
    return np.rint(signal * 65535).astype(np.uint16)


def with_codes(kind, deep, primaries, transfer):
    if kind == "PNG":
        return with_chunks(imagecodecs.png_encode(deep), cICP=bytes([primaries, transfer, 0, 1]))
    if kind == "AVIF":
        codes = {"primaries": primaries, "transfer": transfer}
        return imagecodecs.avif_encode(deep >> 6, level=95, bitspersample=10, speed=10, **codes)
    if kind == "HEIF":
        codes = {"color_primaries": primaries, "transfer_characteristics": transfer}
        image = pillow_heif.from_bytes("RGB;16", (96, 64), deep.tobytes())
        image.save(file := io.BytesIO(), quality=95, chroma=444, matrix_coefficients=9, **codes)
        return file.getvalue()
    codes = {12: 11}.get(primaries, primaries), transfer  # It numbers P3 apart from its white.
    return tagged_jxl(deep, codes=codes, lossy=kind == "lossy JXL")


def with_profile(kind, rgb, icc):
    if "JXL" in kind:
        return tagged_jxl(rgb, icc=icc, lossy=kind == "lossy JXL")
    if kind == "GIF":
        data, parts = save(kind, rgb), [icc[at : at + 255] for at in range(0, len(icc), 255)]
        at, blocks = 13 + (6 << (data[10] & 7)), b"".join(bytes([len(p)]) + p for p in parts)
        return data[:at] + b"!\xff\x0bICCRGBG1012" + blocks + b"\0" + data[at:]
    if kind == "BMP":
        data = save(kind, rgb)
        more = struct.pack("<16x4s52xII4x", b"DEBM", len(data) + 70, len(icc))
        return data[:10] + struct.pack("<II", 138, 124) + data[18:54] + more + data[54:] + icc
    return (
        save(kind, rgb, icc_profile=icc, quality=95)
        if kind != "TIFF"
        else tiff(rgb, iccprofile=icc)
    )


@pytest.mark.parametrize("name", [n for n in EXPECTED if n.endswith((".jpg", ".tif", ".jxl"))])
def test_each_further_sample_gives_what_it_was_built_from(name):
    entry, (item,) = EXPECTED[name], skerry.read_media(MORE / name)

    assert list(item.size) == entry.get("size", [96, 64])
    if "bands" in entry:
        assert item.image.shape[2] == entry["bands"]
    elif "mean" in entry:
        assert item.image.mean() == entry["mean"]
    else:
        assert_shows(item.image, scene(entry["patch_rgb"]), entry["tolerance"])


@pytest.mark.parametrize(
    "kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF", "GIF", "BMP", "JXL"]
)
def test_a_profile_is_applied_unless_the_stored_colours_are_wanted(kind):
    data = with_profile(kind, IN_P3, P3)
    assert_shows(decode(data)[0], SCENE, 6)
    assert_shows(decode(data, depth=16)[0], SCENE * np.uint16(257), 6 * 257)
    assert_shows(decode(data, color="stored")[0], IN_P3, 3)


def test_a_lossy_jpeg_xl_with_a_profile_is_srgb():
    assert_shows(decode(with_profile("lossy JXL", IN_P3, P3))[0], SCENE, 5)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize(
    "icc",
    [
        P3,
        ADOBE,
        with_curve(b"curv" + bytes(8)),
        with_curve(b"curv\0\0\0\0\0\0\0\1\1\xcd"),
        with_curve(b"curv\0\0\0\0\0\0\0\3\0\0\x30\0\xff\xff"),
        with_curve(b"para\0\0\0\0\0\1\0\0" + fixed(2, 1.1, -0.1)),
        with_curve(b"para\0\0\0\0\0\2\0\0" + fixed(2, 0.9, 0.05, 0.05)),
        with_curve(b"para\0\0\0\0\0\4\0\0" + fixed(2.4, 0.9, 0.05, 0.08, 0.1, 0.03, 0.02)),
    ],
    ids=range(8),
)
def test_any_colour_converts_as_little_cms_has_it(icc, dtype):
    top = np.iinfo(dtype).max
    rgb = np.random.default_rng(0).integers(0, top + 1, (300, 200, 3), dtype)
    (image,) = decode(tiff(rgb, iccprofile=icc), depth=8 * rgb.itemsize)
    assert_allclose(image[..., ::-1], little_cms(rgb, icc, SRGB).astype(int), atol=top / 250)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF"])
def test_a_grey_profile_is_applied_to_grey_and_to_nothing_else(kind):
    linear = profile(b"GRAY", b"XYZ ", kTRC=b"curv" + bytes(8))
    gray = scene([0, 55, 128, 255])[..., 0]
    assert_shows(
        decode(with_profile(kind, gray, linear))[0], scene([[v] * 3 for v in (0, 128, 188, 255)]), 1
    )
    assert_shows(decode(with_profile(kind, SCENE, linear))[0], SCENE, 2)


@pytest.mark.parametrize("kind", ["JPEG", "TIFF"])
def test_inks_go_through_their_profile(kind):
    # A press whose every ink is grey: cyan alone gives a lightness of 50, and black gives none.
    lightness = [0 if k else 0x7F80 if c else 0xFF00 for c, _, _, k in np.ndindex(2, 2, 2, 2)]
    grid = np.array([[level, 0x8000, 0x8000] for level in lightness], ">u2").tobytes()
    line = b"\0\0\xff\xff"
    table = (
        b"mft2\0\0\0\0\4\3\2\0" + fixed(*np.eye(3).flat) + b"\0\2\0\2" + line * 4 + grid + line * 3
    )
    inks = scene([[0, 0, 0, 0], [255, 0, 0, 0], [0, 255, 0, 0], [0, 0, 0, 255]])
    image = PIL.Image.frombytes("CMYK", (96, 64), inks.tobytes())
    data = save(kind, image, icc_profile=profile(b"CMYK", b"Lab ", A2B0=table))

    assert_shows(decode(data)[0], scene([[v] * 3 for v in (255, 119, 255, 0)]), 3)
    assert_shows(decode(data, color="stored")[0], np.asarray(image.convert("RGB")), 3)


@pytest.mark.parametrize("kind", ["PNG", "AVIF", "HEIF", "JXL", "lossy JXL"])
@pytest.mark.parametrize("codes", [(12, 13), (9, PQ), (9, HLG)])
def test_wide_and_hdr_colours_that_are_tagged_by_codes_become_the_scene(kind, codes):
    deep = IN_P3 * np.uint16(257) if codes[1] == 13 else hdr(codes[1])
    data = with_codes(kind, deep, *codes)
    assert_shows(decode(data)[0], SCENE, 8 if "lossy" in kind else 4)
    assert_shows(decode(data, color="stored", depth=16)[0], deep, 4 * 257)


def test_hdr_highlights_keep_their_order():
    ramp = np.linspace(0, 65535, 64).astype(np.uint16).repeat(3).reshape(1, 64, 3)
    levels = decode(with_codes("PNG", ramp, 9, PQ), depth=16)[0][0, :, 1].astype(int)
    assert (np.diff(levels) > 0).all()
    assert (levels[0], levels[-1] // 256) == (0, 255)


def test_a_pngs_gamma_counts_unless_it_means_srgb_or_lies_on_measurements():
    png, linear = save("PNG", np.full((8, 8, 3), 55, np.uint8)), (100_000).to_bytes(4)
    heights = save("PNG", np.full((8, 8), 5000, np.uint16))
    assert decode(with_chunks(png, gAMA=linear))[0].max() == 128
    assert decode(with_chunks(png, gAMA=linear, sRGB=b"\0"))[0].max() == 55
    assert decode(with_chunks(png, gAMA=(45455).to_bytes(4)))[0].max() == 55
    assert decode(with_chunks(heights, gAMA=linear), depth=16)[0].max() == 5000


@pytest.mark.parametrize("gamma", [100_000, 55_556])
def test_a_gray_pngs_gamma_leaves_a_masks_classes_alone(gamma):
    mask = np.arange(64, dtype=np.uint8).reshape(8, 8)
    data = with_chunks(save("PNG", mask), gAMA=gamma.to_bytes(4))
    assert_array_equal(decode(data)[0][..., 0], mask)


def test_transparency_is_blended_after_the_conversion():
    data = save("PNG", np.dstack([IN_P3, np.full((64, 96), 51, np.uint8)]), icc_profile=P3)
    assert_shows(decode(data)[0], np.rint(SCENE * 0.2 + 204).astype(np.uint8), 1)


@pytest.mark.parametrize("order", "<>")
def test_a_camera_that_is_set_to_adobe_rgb_says_so_in_exif_alone(order):
    def directory(tag, kind, count, value):
        return struct.pack(f"{order}HHHI", 1, tag, kind, count) + value + bytes(4)

    def photo(rules):
        head = {"<": b"II*\0\x08\0\0\0", ">": b"MM\0*\0\0\0\x08"}[order]
        links = [
            directory(t, 4, 1, struct.pack(f"{order}I", at)) for t, at in [(34665, 26), (40965, 44)]
        ]
        return save(
            "JPEG",
            stored,
            exif=b"".join([b"Exif\0\0", head, *links, directory(1, 2, 4, rules)]),
            quality=95,
        )

    stored = little_cms(SCENE, SRGB, ADOBE)
    assert_shows(decode(photo(b"R03\0"))[0], SCENE)
    assert_shows(decode(photo(b"R98\0"))[0], stored, 2)


def test_hdr_tags_outrank_a_profile_beside_them():
    data = save("AVIF", np.full_like(SCENE, 130), icc_profile=P3)  # 100 nits, half of white.
    at = data.index(b"colrnclx") + 8
    assert_shows(
        decode(data[:at] + struct.pack(">HH", 9, PQ) + data[at + 4 :])[0],
        np.full_like(SCENE, 187),
        3,
    )


def test_a_profile_in_several_segments_is_joined():
    assert_shows(decode(save("JPEG", IN_P3, icc_profile=P3 + bytes(140_000)))[0], SCENE)


def test_a_damaged_profile_fails_and_names_the_way_past_it():
    holed = with_chunks(save("PNG", IN_P3), iCCP=b"p\0\0" + zlib.compress(P3)[:20] + bytes(200))
    for data in (save("JPEG", IN_P3, icc_profile=P3[:200]), holed):
        with pytest.raises(MediaError, match=r"profile is damaged.*`color: stored`"):
            decode(data)
        assert_shows(decode(data, color="stored")[0], IN_P3)
    assert_shows(decode(save("JPEG", SCENE, icc_profile=b"none"))[0], SCENE)


def test_every_quick_way_to_read_a_jpeg_converts_too():
    path, options = MORE / "icc_p3.jpg", MediaOptions()
    data = path.read_bytes()
    with path.open("rb") as file:
        thumbnail, _ = ItemReader(file, options).read(0, side=48)
    images = [
        preload([str(path)], options)[str(path)][0].decode().image,
        prepare_item(data, options, lambda *size: 2, None).decode().image,
        prepare_item(data, options, None, lambda: True).decode().image,
        thumbnail,
    ]
    assert [image.shape[1] for image in images] == [96, 48, 96, 48]
    for image in images:
        assert_allclose(quadrants(image), quadrants(SCENE[..., ::-1]), atol=5)


def test_an_srgb_jpeg_is_read_as_an_untagged_one_is(tmp_path):
    tagged = save("JPEG", SCENE, icc_profile=SRGB)
    (tmp_path / "a.jpg").write_bytes(tagged)
    program = f"""
import sys, skerry
next(skerry.read_media({str(tmp_path / "a.jpg")!r}))
print({{"PIL", "imagecodecs"}} & set(sys.modules))
"""
    assert_array_equal(decode(tagged), decode(save("JPEG", SCENE)))
    assert isinstance(
        prepare_item(tagged, MediaOptions(), None, lambda: True).decode().image, Encoded
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
