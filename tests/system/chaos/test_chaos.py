"""The short form of `make chaos`, and the proof that its check can fail."""

import subprocess
import sys
from pathlib import Path
from signal import SIGCONT, SIGSTOP

import psutil
import pytest

from skerry.storage.tables import ChunkRow, ChunkState
from tests.support.paths import ROOT
from tests.support.photos import write_images
from tests.support.postgres import find_programs
from tests.system.chaos import disk
from tests.system.chaos.fleet import Fleet
from tests.system.chaos.workload import differences, lingering_graph, undisturbed_rows


@pytest.mark.parametrize(("database", "kinds"), [("SQLite", 11), ("PostgreSQL", 13)])
def test_no_fault_changes_the_rows(database, kinds, tmp_path):
    if database == "PostgreSQL" and not find_programs():
        pytest.skip("PostgreSQL is not installed")
    short = ["--faults", "1", "--seed", "1", "--only", database, "--no-recovery"]

    done = subprocess.run(
        [sys.executable, "-m", "tests.system.chaos.long", *short],
        capture_output=True,
        text=True,
        cwd=ROOT,
    )

    assert done.returncode == 0, done.stdout + done.stderr
    assert f"{kinds if disk.can_be_had(tmp_path) else kinds - 1} faults, 0 problems" in done.stdout


def test_a_worker_that_wakes_after_its_chunk_was_finished_changes_nothing(tmp_path):
    assert _differences_after_a_stale_commit(tmp_path) == []


def test_the_check_fails_when_fencing_is_switched_off(tmp_path):
    unfenced = Path(__file__).with_name("unfenced_plugin.py")

    found = _differences_after_a_stale_commit(tmp_path, unfenced)

    assert any(difference.endswith("00000.png', 0) has 2 rows") for difference in found), found


def _differences_after_a_stale_commit(folder, *plugins):
    """Freeze a worker on photo 0, let the other finish that photo, and thaw the first."""
    photos, gates = folder / "photos", folder / "gates"
    items = [(photo, 0) for photo in write_images(photos, 3)]
    gates.mkdir()
    for number in "012":
        (gates / number).touch()
    with Fleet(folder, lease_seconds=3, plugins=plugins) as fleet:
        expected = undisturbed_rows(fleet, photos, items)
        job_id = fleet.submit(lingering_graph(gates=str(gates)), photos)
        first = (ChunkRow.job_id == job_id, ChunkRow.start == 0)
        fleet.wait(lambda: len(fleet.in_hand()) == 2, "both workers to stand at a gate")
        (sleeper,) = fleet.wait(lambda: fleet.in_hand(*first), "the holder of photo 0")
        _freeze_between_writes(fleet, sleeper)
        fleet.wait(lambda: fleet.chunks(*first, ChunkRow.state == ChunkState.PENDING), "expiry")
        (gates / "0").unlink()
        (gates / "1").unlink()
        fleet.wait(lambda: fleet.job(job_id).counts.ok == 2, "the other worker's rows")
        fleet.wait(lambda: fleet.in_hand(ChunkRow.start == 2), "it to stand at the last gate")

        sleeper.send_to_all(SIGCONT)
        # Only the sleeper is free to run this, once it is through with its old chunk.
        fleet.finish(fleet.submit(lingering_graph(), photos / "00000.png"))

        (gates / "2").unlink()
        fleet.finish(job_id)
        return differences(fleet, job_id, expected)


def _freeze_between_writes(fleet, worker):
    """Frozen in a heartbeat, a worker would keep the turn to write from all the others."""
    with fleet.database.write():
        worker.send_to_all(SIGSTOP)
        family = [psutil.Process(worker.process.pid), *worker.pool()]
        fleet.wait(lambda: all(map(_stands_still, family)), "the freeze")


def _stands_still(process):
    """In every thread: one that is still waiting for the turn could yet get it."""
    try:
        threads = [psutil.Process(thread.id) for thread in process.threads()]
        return all(thread.status() == psutil.STATUS_STOPPED for thread in threads)
    except psutil.NoSuchProcess:  # A thread ended as the signal came.
        return False
