from pathlib import Path

import pytest

from skerry.errors import NotFoundError
from skerry.scheduler.jobs.planner import plan
from skerry.scheduler.jobs.submission import submit
from skerry.schema.devices import parse_device
from skerry.schema.job import JobSpec
from skerry.schema.records import Worker
from skerry.schema.settings import Settings
from skerry.storage.db.database import now
from skerry.storage.jobs import jobs, workers
from skerry.storage.queue import leases, urgency
from skerry.storage.results import result_rows
from skerry.worker.jobs.pipeline.pipelines import Pipeline
from skerry.worker.jobs.runner import Runner
from tests.support import queue
from tests.support.photos import mean_graph, write_images
from tests.support.videos import write_video


class Site:
    """A worker with a batch, in which something happens while the third item runs."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.pause_file, self.items = folder, folder / "paused", 0
        self.runner = Runner(Settings.load(), "w@a/0", parse_device("cpu"), 1, self.pause_file)
        self.database, self.meanwhile = self.runner.database, lambda: None
        mean_graph().save(folder / "graph.json")
        write_images(folder / "batch", 8)
        write_images(folder / "photo", 1, size=(9, 9))
        many = Pipeline.many

        def counted(pipeline, items):
            self.items += len(items)
            if self.items == 3:
                self.meanwhile()
            return many(pipeline, items)

        monkeypatch.setattr(Pipeline, "many", counted)
        monkeypatch.setattr(leases, "sources_to_take", lambda *_: 100)

    def add(self, inputs, *, awaited=False, **keys):
        spec = {"graph": self.folder / "graph.json", "inputs": self.folder / inputs, **keys}
        job = submit(self.database, JobSpec.parse(spec), queue="cpu").id
        plan(self.database, job, JobSpec.parse(spec), 60)
        if awaited:
            urgency.note_waiting(self.database, job, 600, 0)
        self.runner.giving_way.hear(str(leases.backlog(self.database)[0].rank))
        return job

    def step(self):
        return self.runner.run_next(queue="cpu")

    def finish(self, job):
        while self.step():
            pass
        assert jobs.get(self.database, job).state == "succeeded"
        return list(result_rows.stream(self.database, job))


@pytest.fixture
def site(tmp_path, database_url, monkeypatch):
    monkeypatch.setenv("SKERRY_DATABASE_URL", database_url)
    made = Site(tmp_path, monkeypatch)
    yield made
    made.database.close()


@pytest.mark.parametrize("urgent", [{"priority": 1}, {"awaited": True}])
def test_an_urgent_job_runs_after_the_item_at_hand_and_the_batch_loses_nothing(site, urgent):
    batch, added = site.add("batch"), []
    site.meanwhile = lambda: added.append(site.add("photo", **urgent))

    first, second = site.step(), site.step()
    rows = site.finish(batch)

    assert (first.job, first.ok, [second.job]) == (batch, 3, added)
    assert [Path(row["source"]) for row in rows] == sorted((site.folder / "batch").iterdir())
    assert site.items == 9


@pytest.mark.parametrize("other", [{}, {"priority": -1, "awaited": True}])
def test_a_job_that_is_no_more_urgent_cuts_no_chunk(site, other):
    site.add("batch")
    site.meanwhile = lambda: (site.add("photo", **other), site.runner.giving_way.hear("99"))

    assert site.step().ok == 8


def test_a_video_gives_way_between_two_frames(site):
    write_video(site.folder / "clip.mp4", 70)
    video = site.add("clip.mp4")
    site.meanwhile = lambda: site.add("photo", priority=1)

    while site.items < 3:
        site.step()

    assert (site.items, jobs.get(site.database, video).counts.ok) == (3, 3)
    assert [row["frame"] for row in site.finish(video)] == list(range(70))
    assert site.items == 71


def test_a_stopping_worker_commits_what_it_has_and_takes_no_more(site):
    site.add("batch")
    site.meanwhile = site.pause_file.touch

    assert (site.step().ok, site.step()) == (3, None)
    assert len(queue.claim(site.database, "other").sources) == 5


def test_a_drained_worker_claims_nothing_until_it_is_resumed(site):
    facts = {"device": "cpu", "hardware": "", "cores": "0", "processes": 1, "version": "1"}
    records = [Worker(name=name, started_at=now(), **facts) for name in ("w@a", "x@b")]
    assert [workers.report(site.database, each, "cpu") for each in records] == [False, False]
    batch = site.add("batch")

    workers.set_drained(site.database, "a", True)
    assert (site.step(), workers.report(site.database, records[0], "cpu")) == (None, True)
    leases.give_back(site.database, lease := queue.claim(site.database, "x@b/1"))
    workers.set_drained(site.database, "x@b", True)
    assert "every cpu worker is drained" in jobs.get(site.database, lease.job_id).notice
    workers.set_drained(site.database, "w@a", False)
    assert queue.claim(site.database, "w@a/0")

    shown = [(each.drained, each.jobs) for each in workers.alive(site.database)]
    assert shown == [(False, [batch]), (True, [])]
    with pytest.raises(NotFoundError, match="no live worker"):
        workers.set_drained(site.database, "c", True)
