import csv
import io
import random

import cv2
import numpy as np
import pytest
from PIL import Image

from skerry.errors import JobError
from skerry.scheduler.exports import formats
from skerry.schema.records import ResultFilter
from skerry.storage.export import spreadsheet
from skerry.storage.queue import source_columns
from skerry.worker.media.listing.inputs import check_inputs, list_inputs
from tests.support.in_process import LocalJobs
from tests.support.inputs import job
from tests.support.videos import write_video


@pytest.fixture
def local_jobs(tmp_path):
    made = LocalJobs(tmp_path)
    yield made
    made.database.close()


@pytest.fixture
def manifest(tmp_path):
    def write(text, name="m.csv"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


def columns_by_item(local_jobs, done):
    return {
        (r["source"].rpartition("/")[2], r["frame"]): r["columns"] for r in local_jobs.rows(done)
    }


@pytest.mark.parametrize(
    "text",
    [
        "path,x\na.jpg,1\nb.jpg,1\n./a.jpg,2",
        "path,frame,x\na.mp4,3,1\na.mp4,4,1\na.mp4,3,2",
        "path,frame\na.mp4,\nb.mp4,4\na.mp4,3",
        "path,frame\na.mp4,3\nb.mp4,4\na.mp4,",
        "path,frame\na.jpg,3\nb.jpg,4\na.jpg,5",
    ],
)
def test_rows_that_contradict_each_other_are_refused_before_the_job(manifest, text):
    for read in (check_inputs, lambda spec: list(list_inputs(spec))):
        with pytest.raises(JobError, match=r"m\.csv, line 2 and line 4 both name .*/a\."):
            read(job(manifest(text)))


def test_a_contradiction_is_found_across_manifests_and_folders(manifest, tmp_path):
    (tmp_path / "set").mkdir()
    (tmp_path / "set/a.jpg").touch()
    both = manifest("path,x\nset,1"), manifest("path,x\nset/a.jpg,2", "n.csv")

    with pytest.raises(JobError, match=r"m\.csv, line 2 and .*n\.csv, line 2"):
        list(list_inputs(job(*both)))


def test_an_equal_row_is_one_source(manifest):
    [entry] = list_inputs(job(manifest("path,x\na.jpg,1\na.jpg,1")))

    assert entry.columns == {"x": "1"}


def test_a_file_that_a_folder_also_holds_keeps_its_columns(local_jobs, manifest):
    name = min(path.name for path in local_jobs.photos.iterdir())

    done = local_jobs.run(inputs=[local_jobs.photos, manifest(f"path,x\nphotos/{name},1")])

    assert (done.counts.ok, columns_by_item(local_jobs, done)[name, 0]) == (5, {"x": "1"})


def test_frames_are_gathered_however_far_apart_their_rows_are(manifest):
    rows = [(f"{video}.mp4", frame) for video in range(20) for frame in range(0, 90, 7)]
    random.Random(0).shuffle(rows)
    text = "path,Frame,x\n" + "".join(f"{name},{n}.0,{name}@{n}\n" for name, n in rows)

    listed = {e.source.rpartition("/")[2]: e.columns for e in list_inputs(job(manifest(text)))}

    assert list(listed) == list(dict.fromkeys(name for name, _ in rows))
    for name, frame in rows:
        assert source_columns.named_frames(listed[name]) == set(range(0, 90, 7))
        assert source_columns.of_frame(listed[name], frame)["x"] == f"{name}@{frame}"


def test_only_the_named_frames_run_each_with_its_own_columns(local_jobs, manifest, tmp_path):
    write_video(tmp_path / "v.mp4", 200)
    whole = local_jobs.run(inputs=tmp_path / "v.mp4")
    frames = [199, 0, *range(50, 190)]  # Enough to be split into segments.

    done = local_jobs.run(
        inputs=manifest("path,frame,x\n" + "".join(f"v.mp4,{n},x{n}\n" for n in frames))
    )

    assert columns_by_item(local_jobs, done) == {
        ("v.mp4", n): {"frame": str(n), "x": f"x{n}"} for n in frames
    }
    expected = [row["outputs"] for row in local_jobs.rows(whole) if row["frame"] in frames]
    assert [row["outputs"] for row in local_jobs.rows(done)] == expected
    assert local_jobs.run(inputs=tmp_path / "v.mp4").counts.ok == 200


def test_filtered_frames_of_an_export_are_those_frames(local_jobs, manifest, tmp_path):
    def exported(done):
        selection = formats.select(local_jobs.database, None, done, ResultFilter(), None)
        return b"".join(spreadsheet.pieces(selection)).decode()

    write_video(tmp_path / "v.mp4", 40)
    lines = exported(local_jobs.run(inputs=manifest("path,url\nv.mp4,home"))).splitlines()
    frames = [2, 3, 17, 30, 39]

    done = local_jobs.run(inputs=manifest("\n".join([lines[0], *(lines[n + 1] for n in frames)])))

    again = list(csv.DictReader(io.StringIO(exported(done))))
    assert [(int(row["frame"]), int(row["columns.frame"])) for row in again] == [
        (n, n) for n in frames
    ]


def test_pages_are_frames_and_a_still_keeps_its_frame_as_a_column(local_jobs, manifest, tmp_path):
    first, *others = (Image.new("RGB", (8, 6), (n, n, n)) for n in (10, 20, 30))
    first.save(tmp_path / "scan.tif", save_all=True, append_images=others)
    for name in ("f7.png", "f8.jpg"):
        cv2.imwrite(str(tmp_path / name), np.zeros((6, 8, 3), np.uint8))

    done = local_jobs.run(inputs=manifest("path,frame\nscan.tif,2\nf7.png,7\nf8.jpg,8"))

    assert columns_by_item(local_jobs, done) == {
        ("scan.tif", 2): {"frame": "2"},
        ("f7.png", 0): {"frame": "7"},
        ("f8.jpg", 0): {"frame": "8"},
    }


def test_a_frame_past_the_end_gets_a_failed_row(local_jobs, manifest, tmp_path):
    write_video(tmp_path / "v.mp4", 10)

    failed, ok = local_jobs.rows(local_jobs.run(inputs=manifest("path,frame\nv.mp4,3\nv.mp4,900")))

    assert (ok["frame"], ok["status"]) == (3, "ok")
    assert "frame 900" in failed["error"]
