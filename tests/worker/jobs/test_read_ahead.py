import os
import threading

import pytest

from skerry.access.policy import AccessPolicy, confined
from skerry.worker.jobs import read_ahead

pytestmark = pytest.mark.skipif(not hasattr(os, "posix_fadvise"), reason="needs posix_fadvise")


@pytest.fixture
def advised(monkeypatch):
    """The number of bytes in each request to the system."""
    sizes = []
    monkeypatch.setattr(os, "posix_fadvise", lambda _file, _start, size, _how: sizes.append(size))
    return sizes


def files_of_growing_size(folder, count):
    folder.mkdir()
    for size in range(1, count + 1):
        (folder / f"{size}.jpg").write_bytes(b"x" * size)
    return [str(folder / f"{size}.jpg") for size in range(1, count + 1)]


@pytest.mark.parametrize(("cached", "expected"), [(False, [1, 2, 3, 4, 5]), (True, [1, 2, 3])])
def test_cold_files_are_all_asked_for_and_warm_ones_soon_left_alone(
    tmp_path, monkeypatch, advised, cached, expected
):
    monkeypatch.setattr(read_ahead, "_in_memory", lambda *_: cached)

    read_ahead.warm(files_of_growing_size(tmp_path / "photos", 5), threading.Event())

    assert advised == expected


def test_what_is_missing_a_pipe_or_out_of_reach_is_passed_over(tmp_path, advised):
    inside = files_of_growing_size(tmp_path / "inside", 2)
    outside = files_of_growing_size(tmp_path / "outside", 3)
    os.mkfifo(pipe := tmp_path / "inside" / "pipe.jpg")
    policy = AccessPolicy(roots=(str((tmp_path / "inside").resolve()),), hosts=(), hidden=())

    with confined(policy):
        read_ahead.warm([f"{inside[0]}.gone", str(pipe), outside[2], inside[1]], threading.Event())

    assert advised == [2]
