"""Reuse notices every change to a file's content, at the least cost that it can."""

import io
import os
import shutil
import tarfile
import zipfile
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from sqlalchemy import update

from skerry.errors import ConflictError
from skerry.schema.uploads import stamp_of
from skerry.storage.results import origins
from skerry.storage.tables import ResultSetRow
from skerry.worker.interface.items import Reading, SourceImage
from skerry.worker.interface.originals import Originals
from skerry.worker.media.sources import fingerprints
from tests.support.photos import means_of
from tests.support.videos import write_video
from tests.support.web import web  # noqa: F401

ON_SQLITE = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def flat(level, side=8):
    """Its size does not depend on its level."""
    return cv2.imencode(".bmp", np.full((side, side, 3), level, np.uint8))[1].tobytes()


def put(path, data):
    path.write_bytes(data)
    os.utime(path, ns=(0, 0))
    return path


def tar_of(data):
    """Reproducible: its member's time is 0."""
    member, packed = tarfile.TarInfo("a.bmp"), io.BytesIO()
    member.size = len(data)
    with tarfile.open(fileobj=packed, mode="w") as archive:
        archive.addfile(member, io.BytesIO(data))
    return packed.getvalue()


def unpack(path, data):
    path.unlink(missing_ok=True)  # The new file may well get this one's inode.
    with tarfile.open(fileobj=io.BytesIO(tar_of(data))) as archive:
        archive.extractall(path.parent, filter="data")
    return path


def restore(path):
    """As from a backup, or as another host has it: a copy with the same times."""
    shutil.copy2(path, f"{path}.copy")
    Path(f"{path}.copy").replace(path)


def level_and_reuse(local_jobs, source):
    job = local_jobs.run(inputs=source)
    (mean,) = means_of(local_jobs.rows(job)).values()
    return mean[0], job.counts.reused


@pytest.mark.parametrize("side", [8, 600])  # One is preloaded, and one is not.
@pytest.mark.parametrize("write", [put, unpack])
@ON_SQLITE
def test_other_content_of_the_same_size_and_time_is_computed(local_jobs, tmp_path, write, side):
    path = write(tmp_path / "a.bmp", flat(1, side))
    assert [level_and_reuse(local_jobs, path) for _ in range(2)] == [(1, 0), (1, 1)]

    write(path, flat(2, side))

    assert [level_and_reuse(local_jobs, path) for _ in range(2)] == [(2, 0), (2, 1)]


@ON_SQLITE
def test_an_archive_of_the_same_size_and_time_is_computed(local_jobs, tmp_path):
    levels = [
        level_and_reuse(local_jobs, put(tmp_path / "a.tar", tar_of(flat(n)))) for n in (1, 2, 2)
    ]

    assert levels == [(1, 0), (2, 0), (2, 1)]


@ON_SQLITE
def test_a_remote_archive_that_is_replaced_while_open_is_opened_again(local_jobs, web):  # noqa: F811
    def publish(level):
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
            archive.writestr("a.bmp", flat(level))
        return web.put("a.zip", packed.getvalue())

    assert [level_and_reuse(local_jobs, publish(level)) for level in (1, 2)] == [(1, 0), (2, 0)]


@pytest.mark.parametrize("touch", [lambda path: Path(path).chmod(0o640), restore])
def test_chmod_or_a_faithful_copy_costs_one_read_and_no_computing(local_jobs, monkeypatch, touch):
    local_jobs.run()
    opened, real = [], fingerprints.open_allowed
    monkeypatch.setattr(fingerprints, "open_allowed", lambda p: opened.append(str(p)) or real(p))
    touch(touched := min(local_jobs.means))

    for expected in ([touched], []):
        opened.clear()
        fingerprints._read_checksum.cache_clear()
        assert (local_jobs.reused(), opened) == (5, expected)


@ON_SQLITE
def test_a_video_in_segments_is_reused_after_chmod(local_jobs, tmp_path):
    write_video(video := tmp_path / "long.mp4", 700)
    local_jobs.run(inputs=video)
    video.chmod(0o640)

    assert local_jobs.reused(inputs=video) == 700


@ON_SQLITE
def test_a_large_file_is_never_reused_on_a_sample_of_its_blocks(local_jobs, tmp_path, monkeypatch):
    monkeypatch.setattr(fingerprints, "CHECKED_WHOLE", 1 << 19)
    data = bytearray(flat(0, 600))
    path = put(tmp_path / "a.bmp", data)
    assert [local_jobs.reused(inputs=path) for _ in range(2)] == [0, 1]

    data[10_000:30_000] = b"\xff" * 20_000  # Between the first two blocks.

    assert level_and_reuse(local_jobs, put(path, data)) == (round(255 * 20_000 / 1_080_000), 0)


def test_a_fingerprint_leaves_out_what_differs_between_hosts_and_mounts():
    times = {"st_size": 5, "st_mtime_ns": 7, "st_ctime_ns": 9}
    here, there = (SimpleNamespace(**times, st_dev=n, st_ino=n) for n in (1, 2))

    assert fingerprints.of_status(here) == fingerprints.of_status(there)


@ON_SQLITE
def test_two_writes_in_one_second_differ_where_times_count_whole_seconds(
    local_jobs, tmp_path, monkeypatch
):
    real, second = fingerprints.of_status, 1_700_000_000 * 10**9

    def coarse(status):
        return real(SimpleNamespace(st_size=status.st_size, st_mtime_ns=second, st_ctime_ns=second))

    monkeypatch.setattr(fingerprints, "of_status", coarse)
    monkeypatch.setattr(fingerprints, "time_ns", lambda: second + 10**8)

    levels = [level_and_reuse(local_jobs, put(tmp_path / "a.bmp", flat(n))) for n in (1, 2, 2)]

    assert levels == [(1, 0), (2, 0), (2, 1)]


def test_a_file_of_the_service_does_not_pass_for_the_clients_by_size_and_time(tmp_path):
    clients = put(tmp_path / "client.bmp", flat(1))
    while (services := put(tmp_path / "service.bmp", flat(2))).stat().st_ctime_ns == (
        clients.stat().st_ctime_ns
    ):
        pass  # Until the file system's clock has moved on.

    assert stamp_of(str(clients)) != stamp_of(str(services))


def shown(local_jobs, job, path, side):
    origin = origins.of_source(local_jobs.database, job.id, str(path))
    picture = SourceImage.of(origin, Reading.of(local_jobs.database, job.id, None), 0, side, side)
    return Originals().read(picture).max()


@pytest.mark.parametrize("side", [8, 600])
def test_a_picture_outlives_chmod_but_not_other_content(local_jobs, monkeypatch, side):
    monkeypatch.setattr(fingerprints, "CHECKED_WHOLE", 1 << 19)
    path = put(local_jobs.photos / "last.bmp", flat(1, side))
    computed, copied = local_jobs.run(), local_jobs.run()

    path.chmod(0o640)
    assert [shown(local_jobs, job, path, side) for job in (computed, copied)] == [1, 1]
    put(path, flat(2, side))
    with pytest.raises(ConflictError, match="has changed since the job read it"):
        shown(local_jobs, computed, path, side)


@ON_SQLITE
def test_a_picture_opens_for_a_job_that_recorded_only_size_and_time(local_jobs, tmp_path):
    job = local_jobs.run(inputs=(path := put(tmp_path / "a.bmp", flat(1))))
    with local_jobs.database.write() as connection:
        connection.execute(update(ResultSetRow).values(fingerprint=f"{len(flat(1))}:0"))

    assert shown(local_jobs, job, path, 8) == 1
    os.utime(path, ns=(5, 5))
    with pytest.raises(ConflictError):
        shown(local_jobs, job, path, 8)
