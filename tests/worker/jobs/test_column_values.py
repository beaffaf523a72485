"""Graph inputs from a source's columns, and columns from its EXIF."""

import json

import numpy as np
import PIL.Image
import pillow_heif
import pytest
from PIL.ExifTags import GPS, IFD, Base

import skerry
from skerry.errors import JobError
from skerry.worker.jobs.pipeline.column_values import read_cell
from tests.support.in_process import LocalJobs
from tests.support.paths import MORE_SAMPLES

IMAGE, HEIGHT = skerry.Image("image"), skerry.Opaque("height", of="float")
ECHO = skerry.Graph([IMAGE, HEIGHT], {"height": HEIGHT, "size": skerry.ops.size(IMAGE)})
NOTHING = dict.fromkeys(("taken", "latitude", "longitude", "camera_model"))


@pytest.fixture
def local_jobs(tmp_path):
    made = LocalJobs(tmp_path)
    yield made
    made.database.close()


def by_manifest(local_jobs, text, column="camera_height"):
    (manifest := local_jobs.photos / "list.csv").write_text(text)
    job = local_jobs.run(ECHO, inputs=manifest, values={"height": {"column": column}})
    return job, [row["error"] or row["outputs"]["height"] for row in local_jobs.rows(job)]


def test_an_edited_value_computes_that_source_anew(local_jobs):
    text = "path,camera_height,note\n00000.png,1.5,a\n00001.png,2,b\n00002.png,3,c"
    assert by_manifest(local_jobs, text)[1] == [1.5, 2, 3]

    job, heights = by_manifest(local_jobs, text.replace(",2,", ",7,").replace("3,c", "3,d"))

    assert (heights, job.counts.reused) == ([1.5, 7, 3], 2)


def test_a_bad_cell_fails_its_source_alone(local_jobs):
    _, found = by_manifest(local_jobs, "path,camera_height\n00000.png,\n00001.png,2\n00002.png,x")

    assert found[0].endswith('values.height: column "camera_height" is empty')
    assert found[1] == 2
    assert found[2].endswith("column \"camera_height\" must be a number, got 'x'")


def test_each_named_frame_has_its_own_value(local_jobs):
    pages = [PIL.Image.new("L", (4, 4), level) for level in (0, 1)]
    pages[0].save(local_jobs.photos / "two.tif", save_all=True, append_images=pages[1:])
    text = "path,frame,camera_height\ntwo.tif,0,5\ntwo.tif,1,6"

    assert by_manifest(local_jobs, text)[1] == [5, 6]
    assert by_manifest(local_jobs, text.replace("6", "7"))[1] == [5, 7]


@pytest.mark.parametrize(
    ("of", "cell", "expected"),
    [
        ("float", " 2,5 ", 2.5),
        ("int", "3.0", 3),
        ("bool", "TRUE", True),
        ("string", 7, "7"),
        ("string", "007", "007"),
        ("rect", "(1, 2, 3, 4)", (1, 2, 3, 4)),
        ("any", None, None),
    ],
)
def test_cells_are_read_as_people_write_them(of, cell, expected):
    assert repr(read_cell("x", skerry.Opaque(of=of), "c", {"c": cell})) == repr(expected)


@pytest.mark.parametrize(
    ("columns", "message"),
    [({"c": "1,500"}, "must be a number"), ({"c": "nan"}, "got"), ({"cc": 1}, 'no column "c"')],
)
def test_what_is_unclear_is_refused(columns, message):
    with pytest.raises(JobError, match=message):
        read_cell("x", HEIGHT, "c", columns)


def test_a_column_cannot_hold_an_image(local_jobs):
    graph = skerry.Graph([IMAGE, other := skerry.Image("other")], {"sum": IMAGE + other})

    with pytest.raises(JobError, match=r"values\.other: a column holds numbers"):
        local_jobs.listed(graph, values={"other": {"column": "c"}})


def photo(path, taken="2026:03:04 05:06:07", south=(10, 30, 0), west=(20, 15, 0)):
    exif = PIL.Image.Exif()
    exif[Base.Model] = "Trail 9 "
    exif[IFD.Exif] = {Base.DateTimeOriginal: taken, Base.OffsetTimeOriginal: "+02:00"}
    place = {GPS.GPSLatitude: south, GPS.GPSLongitude: west}
    exif[IFD.GPSInfo] = place | {GPS.GPSLatitudeRef: "S", GPS.GPSLongitudeRef: "W"}
    image = PIL.Image.fromarray(np.zeros((16, 16, 3), np.uint8))
    image = pillow_heif.from_pillow(image) if path.suffix == ".heic" else image
    image.save(path, exif=exif.tobytes())


def test_exif_becomes_columns_that_survive_reuse_and_feed_the_graph(local_jobs, tmp_path):
    (folder := tmp_path / "trail").mkdir()
    for suffix in ("jpg", "png", "webp", "tif", "heic", "avif"):
        photo(folder / f"a.{suffix}")
    job = {"inputs": folder, "images": {"exif": True}, "values": {"height": {"column": "latitude"}}}
    local_jobs.run(ECHO, **job)

    again = local_jobs.run(ECHO, **job)

    place = {"latitude": -10.5, "longitude": -20.25}
    expected = {"taken": "2026-03-04T05:06:07+02:00", **place, "camera_model": "Trail 9"}
    rows = local_jobs.rows(again)
    assert [(row["columns"], row["outputs"]["height"]) for row in rows] == [(expected, -10.5)] * 6
    assert again.counts.reused == 6


def test_the_rows_of_an_earlier_job_get_their_exif(local_jobs):
    photo(local_jobs.photos / "00000.png")
    first = local_jobs.run()

    job = local_jobs.run(inputs=[{"job": first.id}], images={"exif": True})

    assert [row["columns"]["latitude"] for row in local_jobs.rows(job)] == [-10.5, *[None] * 4]


def test_what_a_file_does_not_say_is_null_and_a_manifest_wins(local_jobs):
    photo(local_jobs.photos / "unset.jpg", "0000:00:00 00:00:00", (0, 0, 0), (0, 0, 0))
    (local_jobs.photos / "broken.jpg").write_bytes(b"\xff\xd8\xff\xe1\xff\xffExif")
    manifest = local_jobs.photos / "list.csv"
    manifest.write_text("path,camera_model\n00000.png,Mine\nbroken.jpg,\nunset.jpg,")
    local_jobs.run(inputs=manifest)

    job = local_jobs.run(inputs=manifest, images={"exif": True})

    models = ("Mine", None, "Trail 9")
    expected = [NOTHING | {"camera_model": model} for model in models]
    assert [row["columns"] for row in local_jobs.rows(job)] == expected
    assert job.counts.reused == 2


def test_a_sample_photo_says_when_and_where_it_was_taken(local_jobs):
    name, keys = "exif_time_gps.jpg", ("taken", "latitude", "longitude")
    expected = json.loads((MORE_SAMPLES / "expected.json").read_bytes())[name]

    (row,) = local_jobs.rows(local_jobs.run(inputs=MORE_SAMPLES / name, images={"exif": True}))

    assert [row["columns"][key] for key in keys] == [expected[key] for key in keys]
