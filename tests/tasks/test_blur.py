import io
import os
import zipfile
from pathlib import Path

import av
import cv2
import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal
from onnx import helper
from PIL import Image, ImageSequence
from skimage import data

import skerry
from skerry.errors import JobError
from tests.client.conftest import client, resources, url  # noqa: F401
from tests.support.callers import Callers
from tests.support.models import save_model
from tests.support.new_versions import heard, names_in, write_clip
from tests.support.paths import ROOT
from tests.support.second_opinion import UltraFace
from tests.support.tasks import BOXES, color_detector, colored, write_colors
from tests.support.truth import truth
from tests.support.videos import packet_spans, textured

RED_BOX = np.s_[4:20, 4:20]  # Where the tiny detector finds "red", in an image that is red enough.


def exported(callers, **job):
    answer = callers.guest.post("/v1/jobs", json={"task": "blur", "model": "best.onnx", **job})
    assert answer.status_code == 201, answer.text
    callers.work_off(job_id := answer.json()["id"])
    route = f"/v1/jobs/{job_id}/export"
    return zipfile.ZipFile(io.BytesIO(callers.guest.get(route, params={"format": "media"}).content))


def test_what_the_detector_finds_is_hidden_and_bridged_across_segments(folder, callers):
    def draw(number, width, height):
        seen = 110 <= number < 116 or 130 <= number < 135
        return np.full((height, width, 3), (0, 0, 255) if seen else (60, 60, 60), np.uint8)

    write_clip(folder / "photos/clip.mp4", range(160), size=(64, 64), draw=draw)
    options = {"only": "red", "style": "fill", "margin": 0, "threshold": 0.8}

    archive = exported(callers, inputs="photos", options=options)

    archive.extractall(out := folder.parent / "out")
    assert names_in(out) == ["black.png", "clip.mp4", "red.png", "yellow.png"]
    expected = cv2.imread("photos/red.png")
    expected[RED_BOX] = 0
    assert_array_equal(cv2.imread(str(out / "red.png")), expected)
    frames = [item.image for item in skerry.read_media(out / "clip.mp4")]
    filled = [number for number, image in enumerate(frames) if image[RED_BOX].mean() < 20]
    assert (len(frames), filled) == (160, list(range(98, 147)))  # 12 frames are under 0.5 s.


def test_a_damaged_and_sampled_video_has_no_frame_that_is_not_hidden(folder, callers):
    def draw(number, width, height):
        return textured(number, width, height) | np.uint8([0, 0, 224])

    path = write_clip(folder / "clip.mp4", range(160), size=(64, 64), draw=draw, sound=None)
    content = bytearray(path.read_bytes())
    start, size = packet_spans(content)[64]
    content[start : start + size] = bytes(size)
    path.write_bytes(content)
    options = {"only": "red", "style": "fill"}

    archive = exported(callers, inputs="clip.mp4", options=options, video={"every": 2})

    archive.extractall(out := folder.parent / "out")
    frames = [item.image for item in skerry.read_media(out / "clip.mp4")]
    assert 70 < len(frames) < 80
    assert all(image[RED_BOX].mean() < 20 for image in frames)
    assert "damaged" in (out / "errors.csv").read_text()


def test_an_animation_is_bridged_by_its_own_timing_and_pages_are_not(folder, callers):
    # The face is seen only in frame 62, so its bridge crosses the end of the first 64 pages.
    frames = [colored(red=255) if n == 62 else colored(60, 60 + n % 2 * 40, 60) for n in range(70)]
    first, *others = (Image.fromarray(frame[..., ::-1]) for frame in frames)
    (folder / "in").mkdir()
    for name in ("a.gif", "a.png", "a.webp", "a.avif", "a.tif"):
        first.save(folder / "in" / name, save_all=True, append_images=others, duration=120)
    options = {"only": "red", "style": "fill", "threshold": 0.8}

    archive = exported(callers, inputs="in", options=options)

    filled = {}
    for name in archive.namelist():
        with Image.open(io.BytesIO(archive.read(name))) as image:
            pages = (np.asarray(page.convert("RGB")) for page in ImageSequence.Iterator(image))
            filled[name] = [n for n, page in enumerate(pages) if page[RED_BOX].mean() < 20]
    bridged = {f"a.{kind}": list(range(58, 67)) for kind in ("gif", "png", "webp", "avif")}
    assert filled == {**bridged, "a.tif": [62]}


def test_faces_and_other_things_are_hidden_by_two_networks(folder, callers):
    color_detector(folder / "faces.onnx", names=("hand", "face", "foot"))
    options = {"only": "face,red", "style": "fill", "margin": 0, "threshold": 0.5}
    networks = {"faces": {"model": "faces.onnx"}}

    archive = exported(callers, inputs="photos", options=options, networks=networks)

    expected = cv2.imread("photos/yellow.png")
    for x, y, width, height in (BOXES["red"], BOXES["green"]):
        expected[y : y + height, x : x + width] = 0
    assert_array_equal(cv2.imread(archive.extract("yellow.png", folder.parent)), expected)


def test_a_download_that_lacks_a_file_says_so_in_its_name(folder, callers):
    (folder / "photos/cut.png").write_bytes((folder / "photos/red.png").read_bytes()[:50])
    job = {"task": "blur", "model": "best.onnx", "inputs": "photos", "options": {"only": "red"}}
    callers.work_off(job_id := callers.guest.post("/v1/jobs", json=job).json()["id"])

    def name(**query):
        answer = callers.guest.get(f"/v1/jobs/{job_id}/export", params=query)
        return answer.headers["Content-Disposition"].rpartition(job_id)[2]

    assert name(format="media") == "-media-incomplete.zip"
    assert name(format="media", source=str(folder / "photos/red.png")) == "-media.zip"
    assert name(format="csv") == ".csv"


def test_uploaded_files_come_back_in_their_folders(client, tmp_path):  # noqa: F811
    (tmp_path / "own").mkdir()
    write_colors(tmp_path / "own/day")
    model = color_detector(tmp_path / "shared/best.onnx")
    job = client.submit("blur", tmp_path / "own", model=model, options={"only": "red"})
    callers = Callers()
    callers.work_off(job.id)
    callers.database.close()

    job.export(out := tmp_path / "out", format="media")

    assert names_in(out) == ["day/black.png", "day/red.png", "day/yellow.png"]


def test_every_face_of_a_crowd_is_hidden(tmp_path):
    cells = np.zeros((1, 5, 2100), np.float32)  # Of a YOLO at 320 pixels: a box and a score each.
    rows, columns = np.divmod(np.arange(400), 20)
    cells[0, 0, :400], cells[0, 1, :400] = columns * 16 + 8, rows * 16 + 8
    cells[0, 2:4], cells[0, 4, :400] = 16, 0.9
    nodes = [
        helper.make_node("ReduceMin", ["images"], ["one"], keepdims=0),
        helper.make_node("Mul", ["one", "cells"], ["output0"]),
    ]
    ports = {"images": ("float32", (1, 3, 320, 320))}, {"output0": ("float32", cells.shape)}
    model = onnx.load(save_model(path := tmp_path / "faces.onnx", nodes, *ports, {"cells": cells}))
    said = {"task": "detect", "stride": "32", "imgsz": "[320, 320]", "names": "{0: 'face'}"}
    helper.set_model_props(model, said)
    onnx.save(model, path)
    image = skerry.Image("image")
    hidden = skerry.tasks.blur(image, model=str(path), style="fill", margin=0)

    done = skerry.compile(skerry.Graph([image], hidden))(np.full((320, 320, 3), 255, np.uint8))

    assert (len(done["boxes"]), done["picture"].max()) == (400, 0)


def test_a_model_without_faces_is_refused_and_not_taken_to_have_found_none(folder):
    with pytest.raises(JobError, match=r"no class for faces.*only=red,green,no"):
        skerry.tasks.blur(skerry.Image("image"), model="best.onnx")


@pytest.fixture
def models():
    if not (folder := os.environ.get("SKERRY_TEST_MODELS")):
        pytest.skip("set SKERRY_TEST_MODELS to a folder that has YuNet and UltraFace")
    return Path(folder, "yunet_n_dynamic.onnx"), UltraFace(f"{folder}/ultraface_rfb_320.onnx")


@pytest.mark.big
@pytest.mark.parametrize("style", ["blur", "pixelate"])
def test_a_second_detector_finds_none_of_the_faces_of_real_photos(models, tmp_path, style):
    model, second = models
    found, left = 0, []
    for number, photos in enumerate([truth("coco/images"), ROOT / "examples/photos"]):
        job = skerry.run("blur", photos, model=model, options={"style": style})
        job.export(out := tmp_path / str(number), format="media")
        for path in sorted(photos.iterdir()):
            before, after = second.still_found(
                cv2.imread(str(path)), cv2.imread(str(out / path.name))
            )
            found += len(before)
            left += [(path.name, int(face[0]) // 50, int(face[1]) // 50) for face in after]

    assert found >= 15
    assert set(left) <= {("000000001353.jpg", 5, 3)}  # It takes a toy train's rails for a face.


@pytest.mark.big
@pytest.mark.parametrize("crf", ["23", "40"])
def test_a_clip_of_a_real_face_loses_it_and_keeps_length_sound_and_size(models, tmp_path, crf):
    model, second = models
    photo = data.astronaut()[..., ::-1]

    def pan(number, width, height):
        return np.ascontiguousarray(photo[:height, number : number + width])

    how = {"size": (320, 320), "draw": pan, "options": {"crf": crf, "g": "250"}}
    source = write_clip(tmp_path / "clip.mp4", range(150), **how)

    skerry.run("blur", source, model=model).export(out := tmp_path / "out", format="media")

    new = out / "clip.mp4"
    frames = zip(skerry.read_media(source), skerry.read_media(new), strict=True)
    faces = [second.still_found(old.image, made.image) for old, made in frames]
    assert sum(len(before) for before, _ in faces) >= 140
    assert not any(after for _, after in faces)
    assert_array_equal(heard(new)[0], heard(source)[0])
    with av.open(str(source)) as old, av.open(str(new)) as made:
        assert made.duration == old.duration
        assert made.streams.video[0].bit_rate <= 3 * old.streams.video[0].bit_rate
