"""Jobs over long videos, manifests, archives, tensors and object storage."""

import json
import os
import zipfile

import cv2
import numpy as np
import pytest

import skerry
from skerry import ops
from tests.support.photos import mean_graph, write_images
from tests.support.processes import json_lines
from tests.support.processes import skerry as command
from tests.support.s3 import s3  # noqa: F401
from tests.support.videos import number_in, write_video


@pytest.fixture
def run(tmp_path):
    def run_job(graph, status=0, env=None, **job):
        graph.save(tmp_path / "graph.json")
        (tmp_path / "job.json").write_text(json.dumps({"graph": "graph.json", **job}))
        out = tmp_path / "out.jsonl"
        command("run", tmp_path / "job.json", "--out", out, status=status, env=env)
        return json_lines(out.read_text())

    return run_job


def band_graph():
    """Gives the brightness of the eight cells that spell a frame's number."""
    image = skerry.Image("image")
    band = ops.resize(ops.crop(image, rect=(0, 44, 128, 8)), size=(8, 1), interpolation="area")
    late = ops.desync(image, every=100)
    outputs = {"band": ops.reshape(band, shape=(8, 3)), "index": ops.frame_index(image)}
    return skerry.Graph([image], {**outputs, "rare": ops.frame_time(late)})


def number_of(row):
    return number_in(np.uint8([row["outputs"]["band"]]).repeat(2, axis=1))


@pytest.mark.parametrize("name", ["split.mp4", "whole.avi"])
def test_a_long_video_gives_each_frame_one_row(service, tmp_path, name):
    write_video(tmp_path / name, 700)

    with skerry.Client() as client:
        job = client.wait(client.submit(band_graph(), tmp_path / name).id)
        rows = list(client.results(job.id))

    assert (job.state, job.progress, job.counts.sources_done) == ("succeeded", 1, 1)
    assert [(row["frame"], row["outputs"]["index"]) for row in rows] == [(n, n) for n in range(700)]
    assert [number_of(row) for row in rows] == [n % 256 for n in range(700)]
    assert [row["time"] for row in rows] == pytest.approx([n / 25 for n in range(700)])
    rare = [row["outputs"]["rare"] for row in rows if row["outputs"]["rare"] is not None]
    assert rare == pytest.approx([0, 4, 8, 12, 16, 20, 24])


def test_a_cut_long_video_keeps_its_frames_and_gets_one_failed_row(run, tmp_path):
    whole = write_video(tmp_path / "whole.mp4", 900, muxer={"movflags": "faststart"}).read_bytes()
    (tmp_path / "cut.mp4").write_bytes(whole[: len(whole) * 3 // 4])
    expected = []
    with pytest.raises(skerry.MediaError) as caught:
        expected.extend(item.index for item in skerry.read_media(tmp_path / "cut.mp4", every=2))

    failure, *rows = run(band_graph(), inputs="cut.mp4", video={"every": 2}, status=3)

    assert (failure["frame"], failure["error"]) == (-1, str(caught.value))
    assert [row["frame"] for row in rows] == expected
    assert 250 < len(rows) < 450
    assert [number_of(row) for row in rows] == [n % 256 for n in expected]


def test_a_graph_that_takes_a_frame_gets_nv12_from_a_video_and_bgr_from_a_photo(run, tmp_path):
    write_video(tmp_path / "clip.mp4", 2)
    write_images(tmp_path / "photos", 1)
    frame = skerry.VideoFrame("frame")

    rows = run(skerry.Graph([frame], {"frame": ops.copy(frame)}), inputs=["clip.mp4", "photos"])

    assert [row["outputs"]["frame"]["format"] for row in rows] == ["NV12", "NV12", "BGR"]
    assert (rows[0]["width"], rows[0]["height"]) == (128, 96)


def test_a_manifests_columns_reach_the_rows_and_a_file_named_twice_runs_once(run, tmp_path):
    write_images(tmp_path / "photos", 2)
    lines = [
        "Sightings",
        "",
        "File;Tag",
        "photos/00001.png;007",
        "gone.png;é",
        "./photos/00001.png;007",
    ]
    (tmp_path / "list.csv").write_text("\r\n".join(lines), encoding="utf-16", newline="")

    rows = run(mean_graph(), inputs=["list.csv", "photos"], status=3)

    assert [(row["source"], row["status"], row["columns"]) for row in rows] == [
        (f"{tmp_path}/gone.png", "failed", {"Tag": "é"}),
        (f"{tmp_path}/photos/00000.png", "ok", {}),
        (f"{tmp_path}/photos/00001.png", "ok", {"Tag": "007"}),
    ]


def test_a_member_of_an_archive_is_read_and_can_be_named_again(run, tmp_path):
    with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive:
        archive.write(*write_images(tmp_path / "photos", 1), "100% é.png")
        archive.write(write_video(tmp_path / "clip.mp4", 3), "deep/clip.mp4")

    rows = run(mean_graph(), inputs="set.zip")

    assert [row["frame"] for row in rows] == [0, 0, 1, 2]
    assert next(skerry.read_media(rows[0]["source"])).image[0, 0].tolist() == [0, 0, 200]


def test_image_options_reach_the_graph(run, tmp_path):
    cv2.imwritemulti(str(tmp_path / "pages.tif"), [np.full((4, 6), v, np.uint16) for v in (9, 999)])

    images = {"depth": 16, "gray": True, "pages": "all"}
    rows = run(mean_graph(), inputs="pages.tif", images=images)

    assert [(row["frame"], row["outputs"]["mean"][0]) for row in rows] == [(0, 9), (1, 999)]


def test_a_tensor_file_passes_untouched_and_numbers_that_are_not_finite_are_null(run, tmp_path):
    np.save(tmp_path / "numbers.npy", np.float32([1.5, np.nan, -np.inf]))
    tensor = skerry.Tensor("tensor")

    (row,) = run(skerry.Graph([tensor], {"same": ops.copy(tensor)}), inputs="numbers.npy")

    assert (row["width"], row["outputs"]) == (None, {"same": [1.5, None, None]})


def test_a_job_reads_from_and_writes_to_s3_through_passing_failures(run, s3):  # noqa: F811
    for number in range(8):  # Three pages of a listing.
        s3.put(
            f"in/{number}.png",
            cv2.imencode(".png", np.full((4, 4, 3), number, np.uint8))[1].tobytes(),
        )
    s3.failures.update(GET=2, PUT=1)
    image = skerry.Image("image")
    env = os.environ | {"SKERRY_ARTIFACTS": "s3://media/out"}

    rows = run(skerry.Graph([image], {"plus": image + 100}), inputs="s3://media/in/", env=env)

    assert [row["source"] for row in rows] == [f"s3://media/in/{n}.png" for n in range(8)]
    stored = [np.frombuffer(s3.get(row["outputs"]["plus"]["artifact"]), np.uint8) for row in rows]
    assert [cv2.imdecode(data, cv2.IMREAD_COLOR).max() for data in stored] == list(range(100, 108))
    assert s3.failures == {"GET": 0, "PUT": 0}


def test_a_video_with_no_chosen_frame_is_listed_as_skipped(run, tmp_path):
    write_video(tmp_path / "clip.mp4", 10)

    for _ in ("computed", "not reused"):
        assert run(mean_graph(), inputs="clip.mp4", video={"start": 60}) == []

    job, _ = json.loads(command("jobs", "--json").stdout)
    assert job["counts"]["skipped"] == 1
    assert "none of its frames" in command("results", job["id"], "--skipped").stdout
