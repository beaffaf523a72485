"""Drives one job in pinned local processes, with the service's planner and runner but no broker."""

import socket
import threading
import time
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from multiprocessing.connection import wait
from pathlib import Path

from skerry.errors import UnavailableError
from skerry.scheduler.jobs.planner import plan
from skerry.scheduler.local.interruptions import attending
from skerry.scheduler.local.pool import Hand, Orders, dismiss
from skerry.schema.job import JobSpec
from skerry.schema.records import Job, JobState
from skerry.schema.settings import Settings
from skerry.storage.db.background import surviving
from skerry.storage.db.database import Database
from skerry.storage.jobs import jobs, url_secrets
from skerry.storage.queue import planning, recovery
from skerry.worker.jobs.crash_records import renewing_childrens_leases
from skerry.worker.machine.cores import share_cores
from skerry.worker.media.listing.found import IMAGE_SUFFIXES

POLL_SECONDS = 0.2  # For progress alone: a process that ends its work, or dies, is heard at once.
MAX_FUTILE_RESTARTS = 30  # For each process, while the job makes no progress.


def drive(
    settings: Settings,
    database: Database,
    job: Job,
    spec: JobSpec,
    shares: Sequence[Sequence[int]],
    ready: Sequence[Hand] = (),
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
        crew = _Crew(settings, job, _shares_for(database, job, shares), ready)
        with (
            closing(crew),
            renewing_childrens_leases(settings.folder("workers"), database, settings.lease_seconds),
        ):
            while not job.state.ended:
                yield job
                if not crew.replace_dead(job):
                    problem = "the worker processes keep dying before they finish anything"
                    jobs.end(database, job.id, JobState.FAILED, problem)
                crew.listen(POLL_SECONDS)
                job = _refreshed(database, job)
    yield job


def _refreshed(database: Database, job: Job) -> Job:
    try:
        recovery.release_expired(database)
        return jobs.get(database, job.id)
    except UnavailableError as error:
        return job.model_copy(update={"notice": f"waiting: {error}"})


def _shares_for(
    database: Database, job: Job, shares: Sequence[Sequence[int]]
) -> Sequence[Sequence[int]]:
    """With fewer photos than processes, start fewer, and give each more cores."""
    if job.listed and job.counts.sources < len(shares):
        with suppress(UnavailableError):
            sources = planning.first_sources(database, job.id, len(shares))
            if all(Path(source).suffix.lower() in IMAGE_SUFFIXES for source in sources):
                return share_cores([c for share in shares for c in share], max(len(sources), 1))
    return shares


def _plan(settings: Settings, database: Database, job_id: str, spec: JobSpec) -> None:
    while True:
        with surviving("planning", job=job_id):
            return plan(database, job_id, spec, settings.lease_seconds)
        time.sleep(1)


class _Crew:
    """One process for each share of the cores."""

    def __init__(
        self, settings: Settings, job: Job, shares: Sequence[Sequence[int]], ready: Sequence[Hand]
    ) -> None:
        self.settings, self.shares = settings, shares
        self.done, self.restarts = 0.0, 0
        self.hands = [*ready[: len(shares)], *(Hand() for _ in shares[len(ready) :])]
        for slot in range(len(shares)):
            self._instruct(job, slot)
        dismiss(ready[len(shares) :])

    def _instruct(self, job: Job, slot: int) -> None:
        name = f"run-{job.id}@{socket.gethostname()}/{slot}"
        self.hands[slot].give(Orders(self.settings, name, job, self.shares[slot], len(self.shares)))

    def listen(self, seconds: float) -> None:
        """Wait until a process runs out of work or dies, but no longer than this."""
        heard = wait([hand.pipe for hand in self.hands], seconds)
        for hand in self.hands:
            if hand.pipe in heard:
                try:
                    hand.pipe.recv_bytes()
                except (EOFError, OSError):
                    hand.process.join(seconds)

    def replace_dead(self, job: Job) -> bool:
        """Returns False once that has proved futile."""
        if (done := job.progress * job.counts.sources + job.counts.ok) > self.done:
            self.done, self.restarts = done, 0
        for slot, hand in enumerate(self.hands):
            if not hand.process.is_alive():
                self.restarts += 1
                dismiss([hand])
                self.hands[slot] = Hand()
                self._instruct(job, slot)
        return self.restarts <= MAX_FUTILE_RESTARTS * len(self.shares)

    def close(self) -> None:
        dismiss(self.hands)
