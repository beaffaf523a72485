"""Runs jobs through a worker in the test's own process."""

from skerry.scheduler.jobs.planner import plan
from skerry.scheduler.jobs.submission import submit
from skerry.schema.devices import parse_device
from skerry.schema.job import JobSpec
from skerry.schema.settings import Settings
from skerry.storage.jobs import jobs
from skerry.storage.results import result_rows
from skerry.worker.jobs.runner import Runner
from tests.support.photos import mean_graph, write_images


class LocalJobs:
    """Runs jobs in this process, a chunk at a time."""

    def __init__(self, folder):
        self.folder, self.photos = folder, folder / "photos"
        self.means = write_images(self.photos, 5)
        self.runner = Runner(Settings.load(), "worker", parse_device("cpu"), 1)
        self.database = self.runner.database

    def listed(self, graph=None, **job):
        (graph or mean_graph()).save(self.folder / "graph.json")
        spec = JobSpec.parse({"graph": self.folder / "graph.json", "inputs": self.photos, **job})
        job_id = submit(self.database, spec, queue=None).id
        plan(self.database, job_id, spec, 60)
        return job_id

    def finish(self, job_id):
        while self.runner.run_next(job_id=job_id):
            pass
        job = jobs.get(self.database, job_id)
        all_failed = job.counts.failed and not job.counts.ok
        assert (job.state, job.progress) == ("failed" if all_failed else "succeeded", 1), job.error
        assert job.counts.ok + job.counts.failed == len(self.rows(job))
        assert job.counts.sources_done == job.counts.sources
        return job

    def run(self, graph=None, **job):
        return self.finish(self.listed(graph, **job))

    def reused(self, graph=None, **job):
        return self.run(graph, **job).counts.reused

    def rows(self, job):
        return list(result_rows.stream(self.database, job.id))
