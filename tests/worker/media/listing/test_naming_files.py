"""The ways in which people write a file's name, in a call or in a job file."""

import os

import cv2
import numpy as np
import pytest

import skerry
from skerry.errors import JobError, UsageError
from skerry.schema.job import JobSpec
from skerry.schema.job_file import read_job_file
from skerry.worker.media.listing.found import Found
from skerry.worker.media.listing.inputs import list_inputs


def write_photo(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), np.full((2, 3, 3), value, np.uint8))


def value_in(source):
    (item,) = skerry.read_media(source)
    return item.image[0, 0, 0]


def test_dots_after_a_link_lead_to_the_file_that_the_system_would_open(tmp_path):
    write_photo(tmp_path / "a.png", 10)
    write_photo(tmp_path / "disk/a.png", 20)
    (tmp_path / "disk/set").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "disk/set")

    assert value_in(tmp_path / "link/../a.png") == 20


def test_a_path_may_start_at_home_or_be_bytes(tmp_path, monkeypatch):
    write_photo(tmp_path / "a.png", 10)
    monkeypatch.setenv("HOME", str(tmp_path))

    assert value_in("~/a.png") == value_in(os.fsencode(tmp_path / "a.png")) == 10


def test_read_media_refuses_a_list_of_files():
    with pytest.raises(UsageError, match="one path or URL, got list"):
        skerry.read_media(["a.png"])


@pytest.mark.parametrize("suffix", ["ppm", "pgm", "pbm", "pnm", "mpo", "apng", "ivf", "y4m"])
def test_a_folder_gives_the_rarer_formats_too(tmp_path, suffix):
    (tmp_path / f"a.{suffix}").touch()

    listed = list_inputs(JobSpec(graph="graph.json", inputs=[str(tmp_path)]))

    assert list(listed) == [Found(str(tmp_path / f"a.{suffix}"))]


@pytest.mark.parametrize(
    ("text", "fix"),
    [
        ("include: [*.jpg]", r"starts with \* needs quotes"),
        ("include:\n  - **/a.jpg", r"starts with \* needs quotes"),
        ("exclude:\n  - !keep.jpg", "starts with ! needs quotes"),
        (r'inputs: ["C:\Users\me"]', "write paths with /"),
    ],
)
def test_a_name_that_yaml_misreads_is_refused_with_the_fix(tmp_path, text, fix):
    (tmp_path / "job.yaml").write_text(text)

    with pytest.raises(JobError, match=fix):
        read_job_file(tmp_path / "job.yaml", JobSpec)
