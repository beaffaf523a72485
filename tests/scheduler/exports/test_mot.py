import io
import zipfile

import pytest

from skerry.errors import UsageError
from skerry.schema.export_formats import Destination
from skerry.storage.results.result_rows import NewResult

ROLES = {"boxes": "boxes", "labels": "labels", "scores": "scores", "tracks": "tracks"}
FOUND = {
    "boxes": [[1, 2, 3, 4], [5, 6, 7, 8], [9, 9, 9, 9]],
    "labels": ["car", "bus", "car"],
    "scores": [0.5, 0.75, 0.9],
    "tracks": [7, 2, 0],
}
LINES = b"5,2,5,6,7,8,0.75,-1,-1,-1\n5,7,1,2,3,4,0.5,-1,-1,-1\n"


def test_mot_has_a_line_for_each_tracked_box_with_frames_from_1(job_of, export):
    job = job_of([NewResult("/a.mp4", 4, outputs=FOUND)], ROLES)

    assert export(job, "mot") == LINES
    assert export(job, "mot", label="car") == LINES.splitlines(keepends=True)[1]


def test_several_videos_each_get_a_file_of_their_own(job_of, export, api):
    rows = [NewResult(source, 4, outputs=FOUND) for source in ("/1/a.mp4", "/2/A.avi", "/b.mp4")]
    job = job_of([*rows, NewResult("/c.mp4", -1, error="broken")], ROLES)

    archive = zipfile.ZipFile(io.BytesIO(export(job, "mot-files")))

    first, second, third, index = archive.namelist()
    assert (first, second[:2], third, index) == ("a.txt", "A-", "b.txt", "sources.csv")
    assert {archive.read(name) for name in (first, second, third)} == {LINES}
    assert f'"{second}","/2/A.avi"' in archive.read(index).decode()
    assert export(job, "mot", source="/b.mp4") == LINES
    assert "there are several" in api.http.get(f"/v1/jobs/{job}/export?format=mot").text


def test_a_job_without_tracks_is_refused(job_of, api):
    job = job_of([NewResult("/a.mp4", 0, outputs=FOUND)], {"boxes": "boxes"})

    assert "Run the task track" in api.http.get(f"/v1/jobs/{job}/export?format=mot").text


def test_a_name_in_txt_is_mot_only_if_that_is_said(tmp_path):
    def format_of(name, format=None):
        return Destination.checked(tmp_path / name, format).format.name

    assert (format_of("a.txt", "mot"), format_of("a", "mot")) == ("mot", "mot-files")
    assert format_of("a.txt", "csv") == "csv"
    with pytest.raises(UsageError, match="unless --format is given"):
        format_of("a.txt")
