"""A job shares a video without exact seeking, and its progress moves within a segment."""

import pytest
from sqlalchemy import select

import skerry
from skerry.storage.jobs import jobs
from skerry.storage.queue import leases
from skerry.storage.tables import ChunkRow
from skerry.worker.jobs import commit, runner
from skerry.worker.media.video import sharing
from tests.support.callers import Callers
from tests.support.in_process import LocalJobs
from tests.support.new_versions import negative
from tests.support.staged import Calls, counted, counting_graph, read_number
from tests.support.tasks import color_detector
from tests.support.videos import packet_spans, textured, write_video

FRAMES = list(range(250))


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setattr(Calls, "seen", [])
    monkeypatch.setattr(Calls, "hooks", {})
    monkeypatch.setattr(runner, "SHORT_SECONDS", 0)  # One chunk at each step.
    made = LocalJobs(tmp_path)
    yield made
    made.database.close()


@pytest.fixture
def video(tmp_path):
    return write_video(tmp_path / "a.avi", len(FRAMES), size=(64, 48), codec="mpeg4", draw=textured)


def segments_of(site, job_id):
    with site.database.read() as connection:
        return len(connection.execute(select(ChunkRow).filter_by(job_id=job_id)).all()) - 1


def test_a_network_makes_sharing_worth_it(site, video, tmp_path, monkeypatch):
    monkeypatch.setenv("SKERRY_MEDIA_ROOTS", str(tmp_path))
    model, callers = color_detector(tmp_path / "best.onnx"), Callers()
    job = {"task": "detect", "model": str(model), "inputs": str(video)}
    job_id = callers.owner.post("/v1/jobs", json=job).json()["id"]
    callers.work_off(job_id)
    callers.database.close()

    assert jobs.get(site.database, job_id).counts.ok == len(FRAMES)
    assert segments_of(site, job_id) > 1
    assert segments_of(site, site.run(inputs=video).id) == 1


def test_progress_moves_within_a_segment(site, video, monkeypatch):
    monkeypatch.setattr(commit, "CHECKPOINT_SECONDS", 0)
    image, seen = skerry.Image("image"), []
    graph = skerry.Graph([image], {"number": read_number(image)})
    job_id = site.listed(graph, inputs=video, video={"end": 4})
    for number in (25, 75):
        Calls.hooks["read", number] = lambda: seen.append(jobs.get(site.database, job_id).progress)

    site.finish(job_id)

    assert segments_of(site, job_id) == 1
    assert seen == pytest.approx([0.25, 0.75])


def test_stages_in_any_order_give_the_rows_of_one_pass(site, video, monkeypatch):
    monkeypatch.setattr(sharing, "_SPARE", 1e6)
    job_id = site.listed(counting_graph(), inputs=video)
    site.runner.run_next(job_id=job_id)
    first = leases.claim(site.database, "slow", 60, job_id=job_id)
    while site.runner.run_next(job_id=job_id):
        pass
    leases.give_back(site.database, first)

    assert [row["outputs"] for row in site.rows(site.finish(job_id))] == counted(FRAMES)
    assert Calls.of("read")[0] >= 120


@pytest.mark.parametrize("damaged", [[], [15, 235]])
def test_rows_pieces_and_damage_are_those_of_one_pass(site, video, monkeypatch, damaged):
    data = bytearray(video.read_bytes())
    for start, size in map(packet_spans(data).__getitem__, damaged):
        data[start + size // 2 : start + size] = bytes(size - size // 2)
    video.write_bytes(data)

    def rows(spare):
        monkeypatch.setattr(sharing, "_SPARE", spare)
        # A piece ends with its segment, which damage may leave short of a piece's usual length.
        job = site.run(**({} if damaged else negative()), inputs=video, force=True)
        kept = ("frame", "time", "outputs", "error")
        return segments_of(site, job.id), [[row[key] for key in kept] for row in site.rows(job)]

    (one, whole), (several, shared) = rows(0), rows(1e6)

    assert one == 1 < several
    assert shared == whole
    assert any(error for *_, error in whole) == bool(damaged)
