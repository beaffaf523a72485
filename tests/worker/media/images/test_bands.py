"""What a TIFF's bands mean, and which files are a camera's raw data."""

import io

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal

import skerry
from skerry.errors import MediaError
from skerry.schema.media_options import MediaOptions
from skerry.worker.graph.ir.values import Image
from skerry.worker.jobs.pipeline.job_inputs import read_value
from skerry.worker.media.images import decode_images
from tests.support.images import assert_shows, decode, tiff

BANDS = np.random.default_rng(0).integers(1, 255, (16, 24, 13), np.uint8)
RGB = BANDS[..., :3]
GEO = [(34735, "H", 4, (1, 1, 0, 0))]


def as_grey(bands, planar="contig", **settings):
    stored = np.moveaxis(bands, 2, 0) if planar == "separate" else bands
    return tiff(stored, photometric="minisblack", planarconfig=planar, **settings)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int8", "int16", "uint32"])
@pytest.mark.parametrize("order", "<>")
def test_measurements_come_as_they_are_stored(dtype, order):
    values = (BANDS[..., 0] / 2 - 7.5 * (dtype[0] != "u")).astype(dtype)
    (read,) = decode(tiff(values, byteorder=order, compression="zlib"))
    assert_array_equal(read, values, strict=True)


@pytest.mark.parametrize("planar", ["contig", "separate"])
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
@pytest.mark.parametrize("count", [2, 4, 5, 13])
def test_every_band_is_kept(count, dtype, planar):
    bands = BANDS[..., :count].astype(dtype)
    (read,) = decode(as_grey(bands, planar, extrasamples=[0] * (count - 1)))
    assert_array_equal(read, bands, strict=True)


def test_bands_come_upright():
    (read,) = decode(as_grey(np.rot90(BANDS), extratags=[(274, "H", 1, 6)]))
    assert_array_equal(read, BANDS, strict=True)


def test_many_bands_count_towards_the_size_limit():
    with pytest.raises(MediaError, match=r"13 bands of 24x16.*max_megapixels"):
        next(decode_images(as_grey(BANDS), MediaOptions(max_megapixels=0.0004)))


@pytest.mark.parametrize(("meaning", "tags"), [(0, []), (0, GEO), (2, GEO)])
def test_infrared_in_a_fourth_band_is_no_alpha(meaning, tags):
    data = tiff(BANDS[..., :4], photometric="rgb", extrasamples=[meaning], extratags=tags)
    assert_shows(decode(data)[0], RGB, 0)


def test_alpha_is_found_in_a_map_and_behind_another_band():
    alpha = np.zeros((16, 24, 1), np.uint8)
    alpha[:8] = 255
    on_map = tiff(np.dstack([RGB, alpha]), photometric="rgb", extrasamples=[2], extratags=GEO)
    fifth = tiff(np.dstack([BANDS[..., :4], alpha]), photometric="rgb", extrasamples=[0, 2])
    for data in (on_map, fifth):
        assert_shows(decode(data)[0], np.where(alpha, RGB, 255), 0)


@pytest.mark.parametrize("bits", [10, 12, 14])
@pytest.mark.parametrize("packed", [False, True])
def test_the_largest_value_of_a_cameras_depth_is_white(bits, packed):
    white = 2**bits - 1
    ramp = np.uint16([[0, white // 3, white, white]] * 4)
    if packed:
        digits = "".join(f"{value:0{bits}b}" for value in ramp.flat)
        stored = int(digits, 2).to_bytes(2 * bits).ljust(32, b"\0")
        file = io.BytesIO(tiff(np.frombuffer(stored, "<u2").reshape(4, 4), byteorder="<"))
        with tifffile.TiffFile(file) as opened:
            opened.pages[0].tags[258].overwrite(bits)
            opened.pages[0].tags[279].overwrite(2 * bits)
        data = file.getvalue()
    else:
        data = tiff(ramp, photometric="minisblack", extratags=[(281, "H", 1, white)])
        assert_array_equal(decode(data, gray=True, depth=16, color="stored")[0], ramp)
    assert decode(data, gray=True)[0][0].tolist() == [0, 85, 255, 255]
    assert decode(data, gray=True, depth=16)[0].max() == 65535


def test_a_largest_value_that_is_only_a_statistic_changes_nothing():
    ramp = np.uint16([[0, 1000, 3000]] * 2)
    for stated in (3000, 1023):
        data = tiff(ramp, extratags=[(281, "H", 1, stated)])
        assert_array_equal(decode(data, gray=True, depth=16)[0], ramp)


def test_a_16_bit_mask_can_be_the_value_of_an_input(tmp_path):
    mask = BANDS[..., 0].astype(np.uint16)
    (tmp_path / "mask.tif").write_bytes(tiff(mask))
    read = read_value("mask", Image(channels=1, dtype="uint16"), str(tmp_path / "mask.tif"))
    assert_array_equal(read, mask, strict=True)


def behind_a_preview(below, **settings):
    with tifffile.TiffWriter(file := io.BytesIO()) as writer:
        writer.write(RGB[::2, ::2], subfiletype=int(below), subifds=int(below) or None)
        writer.write(**settings)
    return file.getvalue()


@pytest.mark.parametrize(
    "data",
    [
        tiff(RGB, extratags=[(50706, "B", 4, (1, 4, 0, 0))]),
        behind_a_preview(True, data=BANDS[..., 0], photometric="cfa"),
        behind_a_preview(False, data=BANDS[..., 0], photometric="cfa"),
        *(
            head + bytes(99)
            for head in (
                b"II*\0\x10\0\0\0CR\2\0",
                b"\0\0\0\x18ftypcrx \0\0\0\1crx isom",
                b"IIRO\x08\0\0\0",
                b"IIU\0\x18\0\0\0",
                b"FUJIFILMCCD-RAW 0201",
            )
        ),
    ],
    ids=["dng", "nef", "tif", "cr2", "cr3", "orf", "rw2", "raf"],
)
def test_a_raw_file_is_refused_as_one_and_its_preview_is_not_read(tmp_path, data):
    (tmp_path / "photo").write_bytes(data)
    with pytest.raises(MediaError, match="photo: it is a camera's raw file"):
        next(skerry.read_media(tmp_path / "photo"))


def test_an_ordinary_image_below_its_thumbnail_is_no_raw_file():
    (image,) = decode(behind_a_preview(True, data=RGB))
    assert_shows(image, RGB, 0)
