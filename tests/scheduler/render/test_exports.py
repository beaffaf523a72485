import csv
import io
import zipfile

import av
import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from skerry.scheduler.render.drawing import annotate
from skerry.schema.export_formats import Destination
from skerry.storage.results.result_rows import NewResult
from tests.support.samples import EXPECTED, SAMPLES
from tests.support.shown import decoded, job_with
from tests.support.videos import QUADRANTS, number_in, quadrants_of, write_video

ROLES = {"boxes": "boxes", "labels": "labels", "scores": "scores", "mask": "mask"}
GREY = 100


def export(api, job, format, **filter):
    return api.http.get(f"/v1/jobs/{job}/export", params={"format": format, **filter})


def unpacked(answer):
    with zipfile.ZipFile(io.BytesIO(answer.raise_for_status().content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def table(data):
    return list(csv.DictReader(io.StringIO(data.decode("utf-8-sig"))))


def frames_of(data):
    with av.open(io.BytesIO(data)) as file:
        frames = list(file.decode(video=0))
        times, images = [f.time for f in frames], [f.to_ndarray(format="bgr24") for f in frames]
        return times, images, file.duration / 1e6


def is_grey(pixel):
    return bool((abs(pixel.astype(int) - GREY) < 8).all())


def test_images_show_what_the_filter_keeps_and_list_what_they_lack(api, tmp_path, caplog):
    outputs = {
        "boxes": [[20, 60, 60, 60], [120, 60, 60, 60], [220, 60, 60, 60]],
        "labels": ["cat", "dog", "cat"],
        "scores": [0.9, 0.9, 0.2],
        "mask": [[0, 0], [0, 0], [0, 0], [0, 1]],
    }
    paths = [tmp_path / "outside.png", *(api.media / n / "same.png" for n in ("a", "b", "gone"))]
    for path in paths:
        path.parent.mkdir(exist_ok=True)
        cv2.imwrite(str(path), np.full((200, 300, 3), GREY, np.uint8))
    rows = [NewResult(path, 0, None, 300, 200, outputs=outputs) for path in paths]
    job = job_with(api.database, rows, roles=ROLES)
    paths[3].unlink()

    answer = export(api, job, "images", label="cat", min_score=0.5)

    files = unpacked(answer)
    held = table(files["sources.csv"])
    assert [line["source"] for line in held] == [str(path) for path in paths[1:3]]
    assert {line["source"] for line in table(files["errors.csv"])} == {str(paths[0]), str(paths[3])}
    assert len(files) == 4
    image = decoded(files[held[0]["file"]])
    assert [is_grey(image[90, x]) for x in (16, 20, 50, 79, 83)] == [True, False, True, False, True]
    assert [is_grey(image[90, x]) for x in (120, 220)] == [True, True]
    assert [is_grey(image[175, x]) for x in (75, 225)] == [True, False]
    for name in ("folder", "all.zip"):
        caplog.clear()
        Destination.checked(tmp_path / name, "images").save([answer.content])
        assert "errors.csv" in caplog.text


def test_a_video_of_sampled_frames_keeps_their_order_times_and_colours(api):
    path, numbers = write_video(api.media / "sampled.mp4", 60), range(10, 60, 10)
    found = {"boxes": [[100, 80, 20, 12]]}
    rows = [NewResult(path, n, n / 25, 128, 96, outputs=found) for n in numbers]
    job = job_with(api.database, rows, roles={"boxes": "boxes"}, video={"every": 10, "start": 0.4})

    data = export(api, job, "video").raise_for_status().content

    times, images, duration = frames_of(data)
    assert [number_in(image) for image in images] == list(numbers)
    assert_allclose([*times, duration], [0, 0.4, 0.8, 1.2, 1.6, 2], atol=0.001)
    assert_allclose(quadrants_of(images[0])[:3], QUADRANTS[:3], atol=8)
    assert abs(images[0][80, 110].astype(int) - QUADRANTS[3]).max() > 50
    assert data.index(b"avc1") < data.index(b"mdat")


def test_several_videos_need_an_archive_which_survives_a_missing_one(api):
    rows = []
    for name in ("odd_size.webm", "size_change.ts", "plain.mp4"):
        (path := api.media / name).write_bytes((SAMPLES / "videos" / name).read_bytes())
        with av.open(path) as file:
            sizes = [(frame.width, frame.height) for frame in file.decode(video=0)]
        rows += [NewResult(path, n, n / 25, *size) for n, size in enumerate(sizes)]
    job = job_with(api.database, rows)
    path.unlink()

    refusal, files = export(api, job, "video"), unpacked(export(api, job, "videos"))

    assert refusal.status_code == 422
    assert "`videos`" in refusal.json()["detail"]
    assert [line["source"] for line in table(files["errors.csv"])] == [str(path)]
    odd, changing = (frames_of(files[line["file"]])[1] for line in table(files["sources.csv"]))
    expected = EXPECTED["videos/odd_size.webm"]
    assert odd[0].shape[:2] == tuple(expected[s] + expected[s] % 2 for s in ("height", "width"))
    assert len(odd) + len(changing) == sum(row.source != str(path) for row in rows)
    assert [number_in(image) for image in odd] == list(range(len(odd)))
    assert export(api, job, "video", source=str(path)).status_code == 404


def test_a_job_of_photos_has_no_video(api):
    job = job_with(api.database, [NewResult(api.media / "a.png", 0, None, 8, 8)])

    assert [export(api, job, name).status_code for name in ("video", "videos")] == [422, 422]


def test_a_video_may_be_saved_to_a_folder_by_either_name(tmp_path):
    assert Destination.checked(tmp_path / "clips", "video").is_folder
    assert Destination.checked(tmp_path / "clips.zip", "video").format.name == "videos"
    assert Destination.checked(tmp_path / "clip.mp4").format.name == "video"


@pytest.mark.parametrize("box", [None, [-5, -5, 20, 20], [95, 0, 1e30, 9], [50, 50, -9, 0]])
def test_a_label_stays_inside_the_picture(box):
    image = Image.new("RGB", (100, 100))

    annotate(image, [{"label": "Kät\nze", "score": 0.5, "box": box}], [], (100, 100))

    assert np.asarray(image).any(axis=2).sum() > 40 * 11
