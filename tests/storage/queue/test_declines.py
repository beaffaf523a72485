"""A job goes to the workers that can load it, and fails clearly once there is none."""

from datetime import timedelta

import pytest
from sqlalchemy import update

import skerry
from skerry import ops
from skerry.scheduler.jobs.planner import plan
from skerry.scheduler.jobs.submission import submit
from skerry.schema.devices import parse_device
from skerry.schema.job import JobSpec
from skerry.schema.records import Worker
from skerry.schema.settings import Settings
from skerry.storage.db.database import now
from skerry.storage.jobs import jobs, workers
from skerry.storage.queue import control
from skerry.storage.tables import ChunkRow, JobRow, WorkerRow
from skerry.worker import backends
from skerry.worker.jobs.runner import Runner
from tests.support.photos import mean_graph

QUEUE = "skerry.cpu"


class Fleet:
    """Workers of one process each. Those named `able...` have a backend that the others lack."""

    def __init__(self, local_jobs, monkeypatch):
        self.local_jobs, self.database, self.monkeypatch = (
            local_jobs,
            local_jobs.database,
            monkeypatch,
        )
        self.runners = {}

    def start(self, *names):
        for name in names:
            facts = {"device": "cpu", "hardware": "", "cores": "0", "processes": 1, "version": ""}
            workers.report(self.database, Worker(name=name, started_at=now(), **facts), QUEUE)
            self.runners[name] = Runner(Settings.load(), f"{name}/0", parse_device("cpu"), 1)

    def submit(self, *, special=True, **more):
        image = skerry.Image("image")
        with skerry.island("blur"):
            blurred = ops.median_blur(image)
        graph = skerry.Graph([image], {"mean": ops.mean(blurred)}) if special else mean_graph()
        graph.save(path := self.local_jobs.folder / "graph.json")
        pins = {"blur": "turbo_board"} if special else {}
        spec = JobSpec.parse(
            {"graph": path, "inputs": self.local_jobs.photos, "islands": pins, **more}
        )
        job_id = submit(self.database, spec, queue=QUEUE).id
        plan(self.database, job_id, spec, 60)
        return job_id

    def step(self, name):
        with self.database.write() as connection:  # However slow the test, none falls silent.
            connection.execute(update(WorkerRow).values(seen=WorkerRow.seen + 3600))
        with self.monkeypatch.context() as patch:
            if name.startswith("able"):
                patch.setitem(backends._BACKENDS, "turbo_board", backends._BACKENDS["cpu"])
            elif name.startswith("uninstalled"):
                absent = backends._built_in("absent", backends.Capabilities(install="it"))
                patch.setitem(backends._BACKENDS, "turbo_board", absent)
            return self.runners[name].run_next(queue=QUEUE)

    def drain(self, name):
        while self.step(name):
            pass

    def job(self, job_id):
        return jobs.get(self.database, job_id)

    def let_time_pass(self, minutes):
        from skerry.storage.tables import DeclineRow

        earlier = now() - timedelta(minutes=minutes)
        with self.database.write() as connection:
            connection.execute(update(DeclineRow).values(until=0))
            connection.execute(update(JobRow).values(started_at=earlier - timedelta(seconds=1)))
            done = update(ChunkRow).where(ChunkRow.finished_at.is_not(None))
            connection.execute(done.values(finished_at=earlier))


@pytest.fixture
def fleet(local_jobs, monkeypatch):
    made = Fleet(local_jobs, monkeypatch)
    yield made
    for runner in made.runners.values():
        runner.database.close()


@pytest.mark.parametrize("unable", ["plain", "uninstalled"])
def test_a_worker_that_lacks_a_backend_leaves_the_job_and_takes_other_work(fleet, unable):
    fleet.start(unable, "able")
    special, ordinary = fleet.submit(priority=5), fleet.submit(special=False)

    fleet.drain(unable)
    waiting = fleet.job(special)
    assert fleet.job(ordinary).state == "succeeded"
    fleet.drain("able")

    assert waiting.notice.startswith(f"waiting for a worker that can run it. {unable} cannot: ")
    assert (fleet.job(special).state, fleet.job(special).counts.ok) == ("succeeded", 5)


def test_the_job_fails_once_every_worker_has_tried_and_a_retry_asks_them_all_again(fleet):
    fleet.start("one", "two")
    job_id = fleet.submit()

    for _ in ("the job", "its retry"):
        fleet.drain("one")
        assert fleet.job(job_id).state == "running"
        fleet.drain("two")
        job = fleet.job(job_id)
        assert job.state == "failed"
        assert job.error.startswith("none of 2 workers can run it. On two: ")
        assert 'unknown backend "turbo_board"' in job.error
        control.retry(fleet.database, job_id)


def test_the_job_fails_when_the_worker_that_it_waits_for_has_gone(fleet):
    fleet.start("plain", "able")
    job_id = fleet.submit()
    fleet.drain("plain")

    workers.leave(fleet.database, "able")
    fleet.let_time_pass(minutes=1)
    fleet.drain("plain")

    assert fleet.job(job_id).state == "failed"


def test_a_job_under_way_waits_some_minutes_for_its_worker_to_come_back(fleet):
    fleet.start("plain", "able")
    job_id = fleet.submit()
    fleet.step("able")
    fleet.drain("plain")
    assert fleet.job(job_id).notice is None
    workers.leave(fleet.database, "able")

    fleet.let_time_pass(minutes=1)
    fleet.drain("plain")
    assert "plain cannot: " in fleet.job(job_id).notice
    fleet.let_time_pass(minutes=6)
    fleet.drain("plain")

    assert (fleet.job(job_id).state, fleet.job(job_id).counts.ok) == ("failed", 1)
