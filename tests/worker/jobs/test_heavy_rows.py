"""A transaction takes only so much, however quickly the rows are made."""

import cv2
import numpy as np
import pytest

from skerry.storage.queue import commits, control, leases
from skerry.worker.jobs import commit, read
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


@pytest.fixture
def stack(tmp_path, monkeypatch):
    """Twenty pages, each as bright as its number, of which two are run on the spot."""
    monkeypatch.setattr(read, "SHORT_CLIP_FRAMES", 2)
    pages = [np.full((8, 8, 3), number, np.uint8) for number in range(20)]
    assert cv2.imwritemulti(str(tmp_path / "stack.tiff"), pages)
    return tmp_path / "stack.tiff"


def run_one_chunk(local, job_id):
    """The worker finds no other waiting."""
    with pytest.MonkeyPatch.context() as patch:
        local.runner.run_next(
            job_id=job_id, claimed=lambda _: patch.setattr(leases, "claim", lambda *_, **__: None)
        )


def brightness(rows):
    return [(row["frame"], round(row["outputs"]["mean"][0])) for row in rows]


def test_an_image_of_many_pages_is_stored_a_few_at_a_time(tmp_path, stack, transactions):
    local = LocalJobs(tmp_path)

    job = local.run(inputs=stack)

    assert brightness(local.rows(job)) == [(number, number) for number in range(20)]
    assert max(transactions) == 3
    assert local.reused(inputs=stack) == 20


def test_its_first_pages_are_not_taken_for_the_whole(tmp_path, stack):
    local = LocalJobs(tmp_path)
    begun = local.listed(inputs=stack)
    run_one_chunk(local, begun)
    assert control.cancel(local.database, begun).counts.ok == 2

    other = local.run(inputs=stack)
    control.retry(local.database, begun, here=True)

    assert (other.counts.ok, other.counts.reused) == (20, 0)
    assert brightness(local.rows(local.finish(begun))) == brightness(local.rows(other))


@pytest.mark.parametrize("first", ["stack.tiff", "clip.mp4"])
def test_a_file_that_changes_its_kind_between_its_parts_fails_once(tmp_path, stack, first):
    local = LocalJobs(tmp_path)
    write_video(clip := tmp_path / "clip.mp4", 100)
    job_id = local.listed(inputs=[tmp_path / first, local.photos / "00000.png"])
    run_one_chunk(local, job_id)
    (tmp_path / first).write_bytes((clip if first == stack.name else stack).read_bytes())

    (failed,) = [row for row in local.rows(local.finish(job_id)) if row["error"]]

    assert "replaced by another kind of file" in failed["error"]
