"""What a large file costs follows its image, and a limit is met before the cost."""

import io
import os
import struct
import tracemalloc
import zlib
from pathlib import Path

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image

import skerry
from skerry.errors import MediaError
from skerry.schema.media_options import MediaOptions
from skerry.worker.media.images import content_of, decode_images, detect, is_image

GB, MB = 10**9, 10**6
PIXELS = np.random.default_rng(0).integers(0, 255, (48, 64, 3), np.uint8)
SAMPLES = Path(__file__).parents[3] / "data"


def encoded(format):
    file = io.BytesIO()
    if format == "NPY":
        np.save(file, PIXELS)
    elif format == "JXL":
        return bytes(imagecodecs.jpegxl_encode(PIXELS))
    elif format == "HEIF":
        pillow_heif.from_pillow(Image.fromarray(PIXELS)).save(file)
    else:
        Image.fromarray(PIXELS).save(file, format)
    return file.getvalue()


def sparse(path, start, size=3 * GB):
    path.write_bytes(start)
    os.truncate(path, size)
    return path


def measured(read):
    """What it returns or raises, and the most memory that it held."""
    tracemalloc.start()
    try:
        try:
            outcome = read()
        except MediaError as error:
            outcome = str(error)
        return outcome, tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def images_of(path, **options):
    return measured(lambda: [item.image for item in skerry.read_media(path, **options)])


FORMATS = ["JPEG", "PNG", "WEBP", "GIF", "BMP", "PPM", "TIFF", "NPY", "AVIF", "HEIF", "JXL"]


@pytest.mark.parametrize("format", FORMATS)
def test_a_tail_of_gigabytes_is_not_read(tmp_path, format):
    (plain := tmp_path / "plain").write_bytes(data := encoded(format))
    (expected,) = skerry.read_media(plain)

    (image,), peak = images_of(sparse(tmp_path / "tailed", data))

    assert_array_equal(image, expected.image, strict=True)
    assert peak < 200 * MB


@pytest.mark.parametrize("format", FORMATS)
def test_an_image_over_the_limit_is_refused_by_its_header(tmp_path, format):
    problem, peak = images_of(sparse(tmp_path / "big", encoded(format)), max_megapixels=0.002)

    assert "megapixels; raise max_megapixels" in problem
    assert peak < 50 * MB


@pytest.mark.parametrize("shape", [(32_000, 32_000, 3), (1000, 1000, 1000, 3), (3 * GB,)])
def test_a_huge_tensor_of_any_shape_is_refused(tmp_path, shape):
    np.lib.format.open_memmap(path := tmp_path / "big.npy", "w+", np.uint8, shape)

    problem, peak = images_of(path)

    assert "over 250 megapixels" in problem
    assert peak < 10 * MB


@pytest.mark.parametrize("format", ["JPEG", "PNG", "GIF"])
def test_a_download_that_stopped_in_a_file_of_its_full_size_is_refused(tmp_path, format):
    problem, peak = images_of(sparse(tmp_path / "cut", encoded(format)[:1500]))

    assert "ends early" in problem or "cut short" in problem
    assert peak < 20 * MB


@pytest.mark.parametrize(("kind", "readable"), [(b"prVt", True), (b"IDAT", False)])
def test_a_huge_chunk_of_a_small_png_is_not_read(tmp_path, kind, readable):
    data = encoded("PNG")
    path = sparse(tmp_path / "a.png", data[:33] + struct.pack(">I4s", GB, kind), 33 + 12 + GB)
    with path.open("ab") as file:
        file.write(data[33:])

    outcome, peak = images_of(path)

    assert peak < 10 * MB
    if readable:
        assert_array_equal(outcome[0], PIXELS[..., ::-1])
    else:
        assert "1,000 MB of data, far more than its pixels need" in outcome


def test_a_stack_is_read_a_page_at_a_time(tmp_path):
    path = tmp_path / "stack.tif"
    stack = tifffile.memmap(path, shape=(100, 1000, 1000), dtype="u1", photometric="minisblack")
    stack[:, 0, 0] = range(100)
    stack.flush()

    marks, peak = measured(lambda: [item.image[0, 0, 0] for item in skerry.read_media(path)])

    assert marks == list(range(100))
    assert peak < 20 * MB


def test_a_jpeg_ends_at_its_marker_wherever_the_blocks_meet(monkeypatch):
    from skerry.worker.media.images.formats import jpeg_markers

    data = encoded("JPEG")
    comment = b"\xff\xfe\x00\x04\xff\xd9"  # An end marker inside a segment is none.
    data = data[:2] + comment + data[2:]
    monkeypatch.setattr(detect, "LARGE", 0)
    for size in range(2, 40):
        monkeypatch.setattr(jpeg_markers, "HEAD", size)
        assert content_of(io.BytesIO(data + b"\xff\xd9tail"), MediaOptions()) == data


def test_every_sample_reads_the_same_when_it_is_taken_for_large(monkeypatch):
    def outcome(content):
        try:
            return [zlib.crc32(image) for image in decode_images(content(), MediaOptions())]
        except MediaError:
            return "refused"

    monkeypatch.setattr(detect, "LARGE", 0)
    files = {path: path.read_bytes() for path in SAMPLES.glob("*media/**/*.*")}
    images = {path: data for path, data in files.items() if is_image(data[:4096])}
    assert len(images) > 20
    for path, data in images.items():
        with path.open("rb") as file:
            large = outcome(lambda file=file: content_of(file, MediaOptions()))
        assert large == outcome(lambda data=data: data), path
