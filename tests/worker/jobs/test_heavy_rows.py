"""A transaction takes only so much, however quickly the rows are made."""

import pytest

from skerry.storage.queue import commits
from skerry.worker.jobs import commit
from tests.support.in_process import LocalJobs
from tests.support.photos import write_images
from tests.support.videos import write_video


@pytest.fixture
def transactions(monkeypatch):
    """The number of rows in each. The graph gives four numbers a row, and ten fill one."""
    sizes, whole, part = [], commits.commit, commits.checkpoint

    def counted_commit(database, lease, outcome):
        sizes.append(len(outcome.rows))
        return whole(database, lease, outcome)

    def counted_checkpoint(database, lease, rows, *more):
        sizes.append(len(rows))
        return part(database, lease, rows, *more)

    monkeypatch.setattr(commit, "MOST_VALUES", 10)
    monkeypatch.setattr(commits, "commit", counted_commit)
    monkeypatch.setattr(commits, "checkpoint", counted_checkpoint)
    return sizes


def test_a_chunk_of_images_ends_when_it_is_full(tmp_path, transactions):
    local = LocalJobs(tmp_path)
    write_images(tmp_path / "many", 60)

    job = local.run(inputs=tmp_path / "many")

    assert job.counts.ok == sum(transactions) == 60
    assert max(transactions) == 3


def test_a_video_is_stored_a_few_frames_at_a_time(tmp_path, transactions):
    local = LocalJobs(tmp_path)
    write_video(tmp_path / "clip.mp4", 100)

    job = local.run(inputs=tmp_path / "clip.mp4")

    assert [row["frame"] for row in local.rows(job)] == list(range(100))
    assert max(transactions) == 3
