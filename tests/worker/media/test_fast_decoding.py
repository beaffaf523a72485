"""`decode: fast`: the scale that a graph allows, and coordinates that stay the original's."""

import io

import cv2
import numpy as np
import PIL.Image
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import skerry
from skerry import ops
from skerry.errors import MediaError
from skerry.schema.job import JobSpec
from skerry.schema.media_options import MediaOptions
from skerry.worker.graph.builder import ir_of
from skerry.worker.graph.passes.networks.binding import Unloaded
from skerry.worker.interface.preview import Preview
from skerry.worker.jobs.pipeline.fast_decoding import for_fast_decoding
from skerry.worker.media.images import decode_items
from tests.support import models
from tests.support.graphs import noise, reloaded

OPTIONS = MediaOptions()


def graph_of(build, kind=skerry.Image):
    image = kind("image")
    outputs = build(image)
    return skerry.Graph([image], outputs if isinstance(outputs, dict) else {"out": outputs})


def demand_of(build):
    graph = ir_of(reloaded(graph_of(build)))
    picture = {"image": skerry.Image(channels=3, dtype="uint8")}
    return for_fast_decoding(graph, {"net": Unloaded("net")}, picture, "image")[1]


def jpeg(pixels, orientation=1, **how):
    exif, file = PIL.Image.Exif(), io.BytesIO()
    exif[274] = orientation
    PIL.Image.fromarray(pixels[..., ::-1]).save(file, "JPEG", quality=95, exif=exif, **how)
    return file.getvalue()


def decoded(data, by=1, options=OPTIONS):
    (item,) = decode_items(data, options, lambda width, height: by)
    return item


def small(image, size=(100, 100)):
    return ops.resize(image, size=size)


@pytest.mark.parametrize(
    ("build", "size", "divisor"),
    [
        (small, (800, 800), 8),
        (small, (799, 4000), 4),
        (small, (200, 399), 2),
        (small, (4000, 199), 1),
        (small, (50, 50), 1),
        (lambda i: small(ops.center_crop(i, fraction=0.5)), (4000, 1600), 8),
        (lambda i: small(ops.center_crop(i, fraction=0.5)), (4000, 1500), 4),
        (lambda i: small(ops.transpose(i), (400, 100)), (800, 3200), 8),
        (lambda i: small(i, (400, 100)), (800, 3200), 2),
        (lambda i: small(ops.flip(ops.convert_color(i, to="gray"))), (800, 800), 8),
        (lambda i: ops.letterbox(i, size=(100, 100))[0], (800, 200), 8),
        (lambda i: ops.stretch(i, size=(100, 100))[0], (800, 200), 2),
        (lambda i: ops.resample(i, shortest=110, size=(90, 90))[0], (1600, 800), 4),
        (lambda i: ops.resample(i, shortest=200, longest=200)[0], (1600, 800), 8),
        (lambda i: {"a": small(i), "b": small(i, (100, 300))}, (800, 800), 2),
        (lambda i: ops.median_blur(small(i)), (800, 800), 8),
    ],
)
def test_a_picture_shrinks_no_further_than_its_most_demanding_consumer_allows(build, size, divisor):
    assert demand_of(build).divisor(*size) == divisor


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lambda i: small(ops.median_blur(i)), "(median_blur) comes before any resize"),
        (lambda i: small(ops.crop(i, rect=(0, 0, 9, 9))), "(crop) cuts regions"),
        (lambda i: ops.resize(i, factor=0.1), "has a factor"),
        (lambda i: {"a": small(i), "b": ops.flip(i)}, 'output "b" has'),
        (lambda i: {"a": small(i), "b": ops.mean(i)}, "(mean)"),
        (lambda i: small(ops.convert_color(i, to="i420")), "(convert_color)"),
        (lambda i: ops.infer("net", i), "one fixed size"),
        (
            lambda i: ops.infer_list(
                "net", i, ops.parse_ssd(ops.infer("net", small(i)), ops.size(i))[0]
            ),
            "(infer_list) cuts regions",
        ),
    ],
)
def test_what_works_in_source_pixels_gets_them_all_and_is_named(build, reason):
    demand = demand_of(build)

    assert demand.divisor(8000, 8000) == 1
    assert reason in demand.words()


def test_a_network_needs_its_input_size_and_the_journal_says_so(tmp_path):
    model = models.channel_means(tmp_path / "net.onnx", (1, 3, 50, 200))
    spec = JobSpec.parse({"graph": "g", "decode": "fast", "networks": {"net": model}})
    preview = Preview(ir_of(reloaded(graph_of(lambda i: ops.infer("net", i)))), spec)

    plan = preview.plan({"image": skerry.Image(width=801, height=803, channels=3, dtype="uint8")})

    notes = [note.text for note in plan.journal if note.step == "decode"]
    assert "200x50" in notes[0]
    assert notes[1] == "a JPEG of 801x803 is decoded at 1/4"
    assert plan.inputs["image"].size == (200, 201)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(("by", "shape"), [(2, (103, 161)), (4, (51, 80)), (8, (26, 40))])
def test_a_shrunk_picture_is_the_upright_one_and_knows_its_whole_size(orientation, by, shape):
    data = jpeg(cv2.resize(noise(3, 4, 3), (321, 205)), orientation)
    whole = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)
    asked = []

    (item,) = decode_items(data, OPTIONS, lambda *size: asked.append(size) or by)

    assert asked == [item.size] == [whole.shape[1::-1]]
    assert (item.scale, item.image.shape[:2]) == (1 / by, shape[:: -1 if orientation > 4 else 1])
    expected = cv2.resize(whole, item.image.shape[1::-1], interpolation=cv2.INTER_AREA)
    assert cv2.absdiff(item.image, expected).mean() < 4


def test_a_cmyk_jpeg_says_that_it_was_decoded_whole():
    file = io.BytesIO()
    PIL.Image.new("CMYK", (64, 48)).save(file, "JPEG")

    item = decoded(file.getvalue(), 4)

    assert (item.scale, item.image.shape) == (1, (48, 64, 3))


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("kept", [0.01, 0.3, 0.9])
@pytest.mark.parametrize("tail", [b"", b"\xff\xd9", bytes(9000)], ids=["cut", "closed", "zeros"])
def test_a_damaged_jpeg_fails_alike_at_every_scale(progressive, kept, tail):
    data = jpeg(noise(96, 128, 3), progressive=progressive)
    errors = set()

    for by in (1, 2, 4, 8):
        with pytest.raises(MediaError) as caught:
            decoded(data[: int(len(data) * kept)] + tail, by)
        errors.add(str(caught.value))

    assert len(errors) == 1


def coordinates(image):
    boxed, placement = ops.letterbox(image, size=(64, 64))
    pixels = image if isinstance(image, skerry.Image) else ops.frame_bgr(image)
    square = ops.center_crop(pixels, fraction=0.9)
    _, stretched = ops.stretch(square, size=(32, 24))
    bright = ops.in_range(boxed, low=(200, 200, 200), high=(255, 255, 255))
    return {
        "sizes": ops.size(image),
        "square": ops.size(square),
        "placement": placement,
        "stretched": stretched,
        "boxes": ops.restore_boxes(placement, ops.bounding_rect(ops.find_contours(bright)[0])),
    }


@pytest.mark.parametrize("kind", [skerry.Image, skerry.VideoFrame])
def test_a_fast_job_keeps_coordinates_and_shares_no_rows_with_an_exact_one(service, tmp_path, kind):
    pixels = np.zeros((403, 1003, 3), np.uint8)
    pixels[96:304, 496:896] = 255
    (tmp_path / "a.jpg").write_bytes(jpeg(pixels))
    # The letterbox of this one is 25 wide, and would be 26 by its proportions at 1/8.
    (tmp_path / "b.jpg").write_bytes(jpeg(pixels[:399], orientation=6))
    cv2.imwrite(str(tmp_path / "c.png"), pixels)

    with skerry.Client() as client:
        jobs = [
            client.wait(client.submit(graph_of(coordinates, kind), tmp_path, decode=mode).id)
            for mode in (None, "fast", "fast")
        ]
        exact, fast, copied = (list(client.results(job.id)) for job in jobs)

    assert [(job.counts.ok, job.counts.reused) for job in jobs] == [(3, 0), (3, 0), (3, 3)]
    said = [(r["metadata"]["decode"], r["metadata"]["decode_scale"]) for r in exact + fast + copied]
    assert said == [("exact", 1)] * 3 + [("fast", 0.125), ("fast", 0.125), ("fast", 1)] * 2
    assert "64x64" in fast[0]["metadata"]["decode_note"]
    assert [(r["width"], r["height"]) for r in fast] == [(1003, 403), (399, 1003), (1003, 403)]
    assert_allclose(fast[0]["outputs"]["boxes"], [(496, 96, 400, 208)], atol=1003 / 64)
    for whole, shrunk in zip(exact, fast, strict=True):
        assert_allclose(shrunk["outputs"].pop("boxes"), whole["outputs"].pop("boxes"), atol=16)
        assert shrunk["outputs"] == whole["outputs"]


@pytest.mark.parametrize("orientation", [1, 6])
def test_a_large_pictures_memory_is_used_again_only_when_no_view_of_it_is_left(orientation):
    dark, light = (jpeg(np.full((800, 1000, 3), v, np.uint8), orientation) for v in (10, 200))
    corner = decoded(dark).image[:2, :2]

    places = {decoded(light).image.ctypes.data for _ in range(6)}

    assert_array_equal(corner, np.full((2, 2, 3), 10))
    assert corner.ctypes.data not in places
    assert len(places) <= 2
