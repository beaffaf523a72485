"""Fields in inputs become columns, which filters, views and exports have."""

import csv
import io
import random
import zipfile

import pytest
from sqlalchemy import text

from skerry.errors import JobError, UsageError
from skerry.scheduler.exports import formats
from skerry.schema.job import JobSpec
from skerry.schema.records import ResultFilter
from skerry.storage.export import spreadsheet
from skerry.storage.results import result_rows
from skerry.worker.media.listing.found import Found
from skerry.worker.media.listing.inputs import list_inputs
from tests.support.in_process import LocalJobs
from tests.support.photos import write_images


@pytest.fixture
def local_jobs(tmp_path):
    made = LocalJobs(tmp_path)
    yield made
    made.database.close()


def listed(folder, pattern):
    spec = JobSpec(task="detect", inputs=f"{folder}/{pattern}")
    found = (entry for entry in list_inputs(spec) if isinstance(entry, Found))
    return {entry.source.removeprefix(f"{folder}/"): entry.columns for entry in found}


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        (
            "{camera}",
            {"n/d/a.jpg": {"camera": "n"}, "s 1/a.jpg": {"camera": "s 1"}, "stray.jpg": 0},
        ),
        ("{camera}/d", {"n/d/a.jpg": {"camera": "n"}, "s/e/a.jpg": 0, ".n/d/a.jpg": 0}),
        ("{site}_{id}.jpg", {"x_07.JPG": {"site": "x", "id": "07"}, "y.jpg": 0}),
        ("cam={camera}/**/*.jpg", {"cam=n/a/b/c.jpg": {"camera": "n"}, "n/c.jpg": 0}),
        ("**/{label}/*.jpg", {"a/b/cat/c.jpg": {"label": "cat"}}),
        ("{camera}/{camera}.jpg", {"n/n.jpg": {"camera": "n"}, "n/s.jpg": 0}),
        ("{camera}", {"{camera}/a.jpg": None, "n/a.jpg": 0}),
        ("{raw}/{camera}", {"{raw}/n/a.jpg": {"camera": "n"}, "other/n/a.jpg": 0}),
        ("{camera}.jpg", {"{camera}.jpg": None, "n.jpg": 0}),
    ],
)
def test_a_field_is_a_wildcard_whose_match_is_a_column(tmp_path, pattern, expected):
    for name in expected:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()

    assert listed(tmp_path, pattern) == {name: c for name, c in expected.items() if c != 0}


def test_fields_reach_into_archives(tmp_path):
    with zipfile.ZipFile(tmp_path / "train.zip", "w") as archive:
        archive.writestr("cat/a.jpg", b"")

    assert listed(tmp_path, "{split}.zip!/{label}") == {
        "train.zip!/cat/a.jpg": {"split": "train", "label": "cat"}
    }


def test_fields_that_touch_are_refused(tmp_path):
    with pytest.raises(JobError, match="nothing tells where"):
        listed(tmp_path, "{a}{b}")


def test_columns_are_in_filters_views_and_exports(local_jobs, tmp_path, monkeypatch):
    counts = {"east": 4, "north": 1, "south": 7, "west": 3}
    for camera, count in counts.items():
        write_images(tmp_path / "cams" / camera, count)
    job = local_jobs.run(inputs=tmp_path / "cams/{camera}", day="2026-03-01")
    database, rng = local_jobs.database, random.Random(0)

    for _ in range(20):
        monkeypatch.setattr(result_rows, "_SCANNED", rng.randint(1, 6))
        cameras = sorted(rng.sample(sorted(counts), rng.randint(1, 3)))
        only, limit = ResultFilter.parse(where={"camera": cameras}), rng.randint(1, 5)
        page, found = {"cursor": None, "more": True}, []
        while page["more"]:
            page = result_rows.page(database, job.id, page["cursor"], limit, only)
            assert len(page["results"]) <= limit
            found += [row["columns"]["camera"] for row in page["results"]]
        assert found == [camera for camera in cameras for _ in range(counts[camera])]

    with pytest.raises(UsageError, match=r"no column .camra.*camera"):
        result_rows.page(database, job.id, None, 9, ResultFilter.parse(where="camra=north"))
    selection = formats.select(database, None, job, ResultFilter.parse(where="camera=north"), None)
    (row,) = csv.DictReader(io.StringIO(b"".join(spreadsheet.pieces(selection)).decode()))
    assert (row["camera"], row["day"], row["job"]) == ("north", "2026-03-01", job.id)
    query = "SELECT columns ->> 'camera', day, count(*) FROM items GROUP BY 1, 2 ORDER BY 1"
    with database.read() as connection:
        grouped = [(camera, str(day), n) for camera, day, n in connection.execute(text(query))]
    assert grouped == [(camera, "2026-03-01", count) for camera, count in counts.items()]
