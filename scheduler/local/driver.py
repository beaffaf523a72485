"""Drives one job in pinned local processes, with the service's planner and runner but no broker."""

import socket
import threading
import time
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from multiprocessing.connection import wait
from pathlib import Path

from skerry._internal.terminal import say
from skerry.errors import UnavailableError
from skerry.scheduler.jobs import submission
from skerry.scheduler.jobs.planner import plan
from skerry.scheduler.local.interruptions import attending, resume
from skerry.scheduler.local.pool import WorkerProcess, stop
from skerry.schema.job import JobSpec
from skerry.schema.records import Job, JobState
from skerry.schema.settings import Settings
from skerry.storage.db.background import surviving
from skerry.storage.db.database import Database
from skerry.storage.jobs import jobs, url_secrets
from skerry.storage.queue import leases, planning
from skerry.worker.interface.inputs import are_images
from skerry.worker.interface.processes import Assignment, share_cores, watching_children

POLL_SECONDS = 0.2  # For progress alone: a process that ends its work, or dies, is noticed at once.
MAX_FUTILE_RESTARTS = 30  # For each process, while the job makes no progress.


def start(settings: Settings, database: Database, spec: JobSpec) -> Job:
    """Submit a complete job, unless an interrupted run of it can go on."""
    if job := resume(settings, database, submission.as_stored(database, spec)):
        say(f"Going on with job {job.id}, which has {job.counts.ok:,} results already.")
    return job or submission.submit(database, spec, queue=None)


def drive(
    settings: Settings,
    database: Database,
    job: Job,
    spec: JobSpec,
    shares: Sequence[Sequence[int]],
    ready: Sequence[WorkerProcess] = (),
    functions: Path | None = None,
) -> Generator[Job, None, None]:
    """Yield the job as it advances, until it ends. Closing the iterator early interrupts it."""
    url_secrets.forget_expired(database, settings.keep_url_secrets_hours)
    with attending(settings, database, job.id):
        planner = threading.Thread(
            target=_plan, args=(settings, database, job.id, spec), daemon=True
        )
        planner.start()
        while not (job.listed or job.counts.sources or job.state.ended):
            if planner.is_alive():
                planner.join(0.02)
            else:
                time.sleep(0.02)
            yield (job := _refreshed(database, job))
        pool = _Pool(settings, job, _shares_for(database, job, shares), ready, functions)
        with closing(pool), watching_children(settings, database):
            while not job.state.ended:
                yield job
                if not pool.replace_dead(job):
                    problem = "the worker processes keep dying before they finish anything"
                    jobs.end(database, job.id, JobState.FAILED, problem)
                if job.exported and job.exported.state == "pending":
                    _deliver(settings, database, job)
                pool.listen(POLL_SECONDS)
                job = _refreshed(database, job)
    yield job


def _deliver(settings: Settings, database: Database, job: Job) -> None:
    """In the caller's thread, so that an interruption leaves no draft behind."""
    from skerry.scheduler.exports.delivering import deliver_due

    with surviving("the export", job=job.id):
        deliver_due(settings, database, job.id)


def _refreshed(database: Database, job: Job) -> Job:
    try:
        leases.release_expired(database)
        return jobs.get(database, job.id)
    except UnavailableError as error:
        return job.model_copy(update={"notice": f"waiting: {error}"})


def _shares_for(
    database: Database, job: Job, shares: Sequence[Sequence[int]]
) -> Sequence[Sequence[int]]:
    """With fewer images than processes, start fewer, and give each more cores."""
    if job.listed and job.counts.sources < len(shares):
        with suppress(UnavailableError):
            sources = planning.first_sources(database, job.id, len(shares))
            if are_images(sources):
                return share_cores([c for share in shares for c in share], max(len(sources), 1))
    return shares


def _plan(settings: Settings, database: Database, job_id: str, spec: JobSpec) -> None:
    while True:
        with surviving("planning", job=job_id):
            return plan(database, job_id, spec, settings.lease_seconds)
        time.sleep(1)


class _Pool:
    """One process for each share of the cores."""

    def __init__(
        self,
        settings: Settings,
        job: Job,
        shares: Sequence[Sequence[int]],
        ready: Sequence[WorkerProcess],
        functions: Path | None,
    ) -> None:
        self.settings, self.shares, self.functions = settings, shares, functions
        self.done, self.restarts = 0.0, 0
        self.workers = [*ready[: len(shares)], *(WorkerProcess() for _ in shares[len(ready) :])]
        for slot in range(len(shares)):
            self._assign(job, slot)
        stop(ready[len(shares) :])

    def _assign(self, job: Job, slot: int) -> None:
        name = f"run-{job.id}@{socket.gethostname()}/{slot}"
        self.workers[slot].assign(
            Assignment(
                self.settings, name, job, self.shares[slot], len(self.shares), self.functions
            )
        )

    def listen(self, seconds: float) -> None:
        """Wait until a process runs out of work or dies, but no longer than this."""
        readable = wait([worker.pipe for worker in self.workers], seconds)
        for worker in self.workers:
            if worker.pipe in readable:
                try:
                    worker.pipe.recv_bytes()
                except (EOFError, OSError):
                    worker.process.join(seconds)

    def replace_dead(self, job: Job) -> bool:
        """Returns False once that has proved futile."""
        if (done := job.progress * job.counts.sources + job.counts.ok) > self.done:
            self.done, self.restarts = done, 0
        for slot, worker in enumerate(self.workers):
            if not worker.process.is_alive():
                self.restarts += 1
                stop([worker])
                self.workers[slot] = WorkerProcess()
                self._assign(job, slot)
        return self.restarts <= MAX_FUTILE_RESTARTS * len(self.shares)

    def close(self) -> None:
        stop(self.workers)
