"""What annotated exports show: a graph's own image, and pixels that are not square."""

from fractions import Fraction

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose

import skerry
from skerry import ops
from skerry.storage.results.result_rows import NewResult
from skerry.worker.graph.ir.frames import Frame
from skerry.worker.graph.ir.values import Image
from skerry.worker.jobs.run import to_json
from tests.scheduler.render.test_exports import export, frames_of, table, unpacked
from tests.support.shown import decoded, job_with
from tests.support.videos import write_video

SECRET, HIDDEN = (250, 250, 250), (200, 40, 40)


def graph_of(**makers):
    image = skerry.Image("image")
    return skerry.Graph([image], {name: make(image) for name, make in makers.items()})


def blur(image):
    return ops.median_blur(image, size=5)


def small(image):
    return ops.resize(image, size=(64, 48))


def filled(color, size=(128, 96)):
    return np.full((size[1], size[0], 3), color, np.uint8)


@pytest.fixture
def photo_job(api, tmp_path):
    """A job of one white photo, and of one on which the graph failed."""

    def make(graph, outputs, roles=None):
        good, bad = (api.media / f"{tmp_path.name}-{name}.png" for name in ("good", "bad"))
        for path in (good, bad):
            cv2.imwrite(str(path), filled(SECRET))
        rows = [NewResult(bad, 0, width=128, height=96, error="no memory")]
        if outputs is not None:
            stored = {n: to_json(v, Image(), api.resources.artifacts) for n, v in outputs.items()}
            rows.append(NewResult(good, 0, width=128, height=96, outputs=stored))
        return job_with(api.database, rows, graph=graph, roles=roles, max_failure_rate=1)

    return make


def jpegs(files):
    return [decoded(data) for name, data in files.items() if name.endswith(".jpg")]


def test_the_graphs_image_is_exported_under_its_overlays_and_no_source_is(api, photo_job):
    mask = np.zeros((96, 128), np.uint8)
    mask[:, 100:] = 255
    outputs = {"blurred": filled(HIDDEN), "mask": mask, "boxes": [[10, 10, 40, 40]]}
    job = photo_job(graph_of(blurred=blur), outputs, {"boxes": "boxes", "mask": "mask"})

    files = unpacked(export(api, job, "images"))

    (image,) = jpegs(files)
    assert_allclose(image[70, 70], HIDDEN, atol=4)
    assert not np.allclose(image[30, 10], HIDDEN, atol=20), "the box's edge"
    assert not np.allclose(image[70, 115], HIDDEN, atol=20), "the mask"
    assert ["no memory" in row["error"] for row in table(files["errors.csv"])] == [True]


def nv12(color):
    luma, chroma = np.full((96, 128), color[0], np.uint8), np.full((48, 64, 2), color[1:], np.uint8)
    return Frame("NV12", [luma, chroma])


@pytest.mark.parametrize(
    ("make", "value", "shown"),
    [
        (lambda image: small(blur(image)), filled(HIDDEN, (64, 48)), filled(HIDDEN, (64, 48))),
        (small, filled(SECRET, (64, 48)), filled(SECRET)),
        (blur, filled(HIDDEN) / np.float32(255), filled(HIDDEN)),
        (blur, nv12((16, 128, 128)), filled(0)),
    ],
    ids=["blurred and shrunk", "only shrunk", "floats", "a frame"],
)
def test_other_forms_of_image_are_shown_unless_they_only_copy_the_source(
    api, photo_job, make, value, shown
):
    job = photo_job(graph_of(out=make), {"out": value})

    assert_allclose(jpegs(unpacked(export(api, job, "images")))[-1], shown, atol=4)


def test_the_sources_boxes_are_not_drawn_on_an_image_that_was_mirrored(api, photo_job):
    graph = graph_of(out=lambda image: ops.flip(image))
    job = photo_job(graph, {"out": filled(HIDDEN), "boxes": [[10, 10, 40, 40]]}, {"boxes": "boxes"})

    assert_allclose(jpegs(unpacked(export(api, job, "images"))), [filled(HIDDEN)], atol=4)


def test_no_source_is_shown_where_every_item_failed(api, photo_job):
    assert jpegs(unpacked(export(api, photo_job(graph_of(out=blur), None), "images"))) == []


def test_a_job_with_two_such_images_is_refused(api, photo_job):
    job = photo_job(graph_of(one=blur, two=blur), {"one": filled(HIDDEN), "two": filled(SECRET)})

    answer = export(api, job, "images")

    assert (answer.status_code, '"one", "two"' in answer.json()["detail"]) == (422, True)


def video_job(api, path, size, outputs=None, failed=(), **how):
    rows = [
        NewResult(
            path, n, n / 25, *size, *(("no memory", None) if n in failed else (None, outputs))
        )
        for n in range(3)
    ]
    return job_with(api.database, rows, max_failure_rate=1, **how)


def test_a_video_has_the_graphs_frames_and_none_on_which_it_failed(api):
    path = write_video(api.media / "faces.mp4", frames=3)
    outputs = {"out": to_json(filled(HIDDEN), Image(), api.resources.artifacts)}
    whole, partly = (video_job(api, path, (128, 96), outputs, failed) for failed in ((), (0,)))

    files = unpacked(export(api, partly, "videos"))

    (video,) = (data for name, data in files.items() if name.endswith(".mp4"))
    assert_allclose(frames_of(export(api, whole, "video").content)[1], [filled(HIDDEN)] * 3, atol=6)
    assert_allclose(frames_of(video)[1], [filled(HIDDEN)] * 2, atol=6)
    assert [row["frame"] for row in table(files["errors.csv"])] == ["0"]
    assert export(api, partly, "video").status_code == 409


@pytest.mark.parametrize(
    ("aspect", "turn", "stored", "shown"),
    [("2", 0, (48, 64), (96, 64)), ("1/2", 0, (48, 64), (48, 128)), ("2", 90, (64, 48), (64, 96))],
)
def test_pixels_that_are_not_square_keep_the_pictures_proportions(api, aspect, turn, stored, shown):
    def prepare(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(aspect)
        if turn:
            stream.set_display_rotation(turn)

    path = write_video(api.media / f"{shown[1]}.mp4", frames=3, size=(48, 64), prepare=prepare)
    made = {"out": to_json(filled(HIDDEN, stored), Image(), api.resources.artifacts)}
    job, blurred = video_job(api, path, stored, {}), video_job(api, path, stored, made)

    images = [
        frames_of(export(api, job, "video").content)[1][0],
        frames_of(export(api, blurred, "video").content)[1][0],
        jpegs(unpacked(export(api, job, "images")))[0],
        decoded(api.http.get(f"/v1/jobs/{job}/picture", params={"source": str(path)}).content),
    ]

    assert [image.shape[1::-1] for image in images] == [shown] * 4
