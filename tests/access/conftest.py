import pytest

from skerry.scheduler.jobs.planner import plan
from skerry.scheduler.jobs.submission import submit
from skerry.schema.devices import parse_device
from skerry.schema.job import JobSpec
from skerry.schema.settings import Settings
from skerry.storage.jobs import jobs
from skerry.storage.queue import planning
from skerry.storage.results import result_rows
from skerry.worker.jobs.runner import Runner
from tests.support.callers import Callers
from tests.support.photos import mean_graph, write_images


class Site:
    """A media root beside a folder that is out of reach. Its jobs run in the test's process."""

    def __init__(self, folder):
        self.root, self.outside = folder / "media", folder / "media-private"
        write_images(self.root / "photos", 1)
        write_images(self.outside, 1)
        self.photo, self.private = self.root / "photos/00000.png", self.outside / "00000.png"
        self.runner = Runner(Settings.load(), "worker", parse_device("cpu"), 1)
        self.database = self.runner.database
        self.allow()

    def allow(self, *hosts):
        self.policy = Settings(media_roots=[str(self.root)], allowed_hosts=hosts).policy()

    def submit(self, *inputs, built=None, **job):
        (built or mean_graph()).save(self.root / "graph.json")
        given = {"graph": self.root / "graph.json", "inputs": inputs or [self.photo], **job}
        spec = JobSpec.parse(given).anchored(self.root)
        return submit(self.database, spec, queue="cpu", policy=self.policy).id

    def listed(self, *inputs, **job):
        job_id = self.submit(*inputs, **job)
        plan(self.database, job_id, jobs.spec_of(self.database, job_id), 60)
        return job_id

    def finish(self, job_id):
        while self.runner.run_next(job_id=job_id):
            pass
        return {row["source"]: row for row in result_rows.stream(self.database, job_id)}

    def run(self, *inputs, **job):
        return self.finish(self.listed(*inputs, **job))

    def manifest(self, *entries):
        (self.root / "list.txt").write_text("".join(f"{entry}\n" for entry in entries))
        return self.root / "list.txt"

    def skipped(self, job_id):
        return {s.source: s.reason for s in planning.skipped_page(self.database, job_id, "", 100)}


@pytest.fixture
def site(tmp_path):
    made = Site(tmp_path)
    yield made
    made.database.close()


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Starts a service in the folder `project`, with the SKERRY_ variables that it is given."""
    write_images(tmp_path / "project/photos", 1)
    monkeypatch.chdir(tmp_path / "project")
    started = []

    def service(**settings):
        for name, value in settings.items():
            monkeypatch.setenv(f"SKERRY_{name.upper()}", str(value))
        started.append(Callers())
        return started[-1]

    yield service
    for each in started:
        each.database.close()
