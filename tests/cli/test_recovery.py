"""Items that crash, hang or exhaust their process; transient errors; interrupted runs."""

import json
import os
import signal
import sqlite3
import sys
from contextlib import closing

import pytest

from skerry.schema.settings import Settings
from skerry.storage.reader import LocalReader
from tests.support import poison_plugin
from tests.support.photos import mean_graph, means_of, write_images
from tests.support.poison_plugin import poisoned_graph
from tests.support.processes import Background, alive, json_lines, skerry, wait_until
from tests.support.videos import write_video

RUN = ["run", "job.json", "--plugin", poison_plugin.__file__, "--out", "out.jsonl"]


@pytest.fixture
def write_job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(graph, **job):
        graph.save("graph.json")
        job = {"graph": "graph.json", "inputs": "photos", **job}
        (tmp_path / "job.json").write_text(json.dumps(job))

    return write


@pytest.fixture
def rows(tmp_path):
    return lambda: json_lines((tmp_path / "out.jsonl").read_text())


@pytest.fixture
def reader(home):
    opened = LocalReader(Settings.load())
    yield opened
    opened.database.close()


def test_each_poisonous_item_fails_alone_with_its_cause(write_job, rows, tmp_path):
    expected = write_images(tmp_path / "photos", 40)
    faults = {"10": "crash", "17": "hang", "24": "killed", "31": "memory"}
    write_job(poisoned_graph(faults), item_timeout=3)

    skerry(*RUN, env=os.environ | {"SKERRY_MEMORY_LIMIT_MB": "2000"}, status=3)

    errors = {row["source"][-6:-4]: row["error"] for row in rows() if row["status"] == "failed"}
    assert list(errors) == list(faults)
    assert "crashed (segmentation fault), in 2 tries" in errors["10"]
    assert "hung" in errors["17"]
    assert "was killed" in errors["24"]
    assert "Unable to allocate 8.00 GiB" in errors["31"]
    healthy = {source: mean for source, mean in expected.items() if source[-6:-4] not in faults}
    assert means_of(row for row in rows() if row["status"] == "ok") == healthy


@pytest.mark.skipif(sys.platform != "linux", reason="a parent watches its children through /proc")
def test_an_item_that_holds_the_gil_beyond_its_lease_keeps_it(write_job, rows, tmp_path):
    expected = write_images(tmp_path / "photos", 1)
    write_job(poisoned_graph({"0": "busy"}))

    skerry(*RUN, env=os.environ | {"SKERRY_LEASE_SECONDS": "3"})

    assert means_of(rows()) == expected
    with closing(sqlite3.connect(tmp_path / "home/skerry.db")) as sql:
        assert sql.execute("SELECT token FROM chunks").fetchall() == [(1,)]


def test_a_frame_that_crashes_fails_alone_within_its_video(write_job, rows, tmp_path):
    write_video(tmp_path / "clip.mp4", 300)
    write_job(poisoned_graph({"frame 150": "crash"}), inputs="clip.mp4")

    skerry(*RUN, status=3)

    assert [row["frame"] for row in rows()] == list(range(300))
    assert [row["frame"] for row in rows() if row["status"] == "failed"] == [150]


def test_a_job_that_fails_nearly_everything_stops_early_and_says_why(write_job, reader, tmp_path):
    (tmp_path / "photos").mkdir()
    for number in range(6000):
        (tmp_path / f"photos/{number}.jpg").touch()
    write_job(mean_graph())

    done = skerry(*RUN, status=1)

    assert "(max_failure_rate). The last failure: cannot read" in done.stderr
    assert reader.jobs(1)[0].counts.failed < 6000


def test_a_store_that_cannot_be_written_pauses_the_job_until_it_can(write_job, rows, reader, home):
    write_images(home.parent / "photos", 3)
    image = poison_plugin.skerry.Image("image")
    write_job(poison_plugin.skerry.Graph([image], {"picture": ~image}))
    (home / "artifacts").write_text("in the way")

    with Background(home.parent / "run.log", *RUN) as run:
        notice = wait_until(lambda: next((job.notice for job in reader.jobs(1)), None), "a notice")
        (home / "artifacts").unlink()
        assert run.process.wait(120) == 0

    assert "cannot store an artifact" in notice
    assert [row["status"] for row in rows()] == ["ok"] * 3


def interrupt(how, reader, tmp_path):
    """Returns the rows that the interrupted run had committed."""
    with Background(tmp_path / "run.log", *RUN, "--processes", 1) as run:
        wait_until(lambda: any(job.counts.ok for job in reader.jobs(1)), "the first row")
        family = run.descendants()
        run.process.send_signal(how)
        run.process.wait(60)
        wait_until(lambda: not any(map(alive, family)), "the workers to end")
    return list(reader.results(reader.jobs(1)[0].id))


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_goes_on_where_it_stopped(write_job, rows, reader, tmp_path, how):
    write_images(tmp_path / "photos", 80)
    write_job(poisoned_graph({"all": "slow"}), force=True)
    before = interrupt(how, reader, tmp_path)
    expected = {**write_images(tmp_path / "photos/later", 1), **means_in(tmp_path, 80)}

    done = skerry(*RUN)

    assert "Going on with job" in done.stderr
    assert len(reader.jobs(9)) == 1
    assert means_of(rows()) == expected
    assert 0 < len(before) < 80
    exported = {row["source"]: row for row in rows()}
    # Down to their timings, so they did not run again.
    assert all(row.items() <= exported[row["source"]].items() for row in before)


def means_in(tmp_path, count):
    return {f"{tmp_path}/photos/{number:05}.png": [number, 0, 200, 0] for number in range(count)}


def test_a_run_starts_afresh_if_a_file_changed_since_the_interruption(
    write_job, rows, reader, tmp_path
):
    write_images(tmp_path / "photos", 60)
    write_job(poisoned_graph({"all": "slow"}))
    interrupt(signal.SIGKILL, reader, tmp_path)
    write_images(tmp_path / "photos", 1, size=(5, 5))

    skerry(*RUN)

    assert [job.state for job in reader.jobs(9)] == ["succeeded", "cancelled"]
    assert rows()[0]["width"] == 5
