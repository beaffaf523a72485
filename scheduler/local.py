"""Drives one job in pinned local processes, with the service's planner and runner but no broker."""

import logging
import multiprocessing
import os
import signal
import socket
import threading
import time
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from multiprocessing.process import BaseProcess
from pathlib import Path

from skerry.device_names import parse_device
from skerry.errors import UnavailableError
from skerry.records import Job, JobState
from skerry.scheduler.interruptions import attending
from skerry.scheduler.planner import plan
from skerry.settings import Settings
from skerry.spec import JobSpec
from skerry.storage import jobs, planning, recovery
from skerry.storage.database import Database
from skerry.worker.black_box import vouching
from skerry.worker.cores import limit_library_threads, pin, share_cores, usable_threads
from skerry.worker.media.found import IMAGE_SUFFIXES

log = logging.getLogger(__name__)

POLL_SECONDS = 0.05
MAX_FUTILE_RESTARTS = 30  # For each process, while the job makes no progress.


def drive(
    settings: Settings,
    database: Database,
    job: Job,
    spec: JobSpec,
    shares: Sequence[Sequence[int]],
) -> Generator[Job, None, None]:
    """Yield the job as it advances, until it ends. Closing the iterator early interrupts it."""
    with attending(settings, database, job.id):
        threading.Thread(target=_plan, args=(settings, database, job.id, spec), daemon=True).start()
        while not (job.listed or job.counts.sources or job.state.ended):
            yield (job := _refreshed(database, job, pause=0.01))
        crew = _Crew(settings, job, _shares_for(database, job, shares))
        with closing(crew), vouching(settings.folder("workers"), database, settings.lease_seconds):
            while not job.state.ended:
                yield job
                if not crew.replace_dead(job):
                    problem = "the worker processes keep dying before they finish anything"
                    jobs.end(database, job.id, JobState.FAILED, problem)
                job = _refreshed(database, job, pause=POLL_SECONDS)
    yield job


def _refreshed(database: Database, job: Job, *, pause: float) -> Job:
    time.sleep(pause)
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
        try:
            return plan(database, job_id, spec, settings.lease_seconds)
        except UnavailableError as error:
            log.warning("%s", error)
            time.sleep(1)


class _Crew:
    """One process for each share of the cores."""

    def __init__(self, settings: Settings, job: Job, shares: Sequence[Sequence[int]]) -> None:
        self.settings, self.shares = settings, shares
        self.done, self.restarts = 0.0, 0
        limit_library_threads()
        self.processes = [self._start(job, slot) for slot in range(len(shares))]

    def _start(self, job: Job, slot: int) -> BaseProcess:
        name = f"run-{job.id}@{socket.gethostname()}/{slot}"
        arguments = (self.settings, name, job, self.shares[slot], len(self.shares))
        process = multiprocessing.get_context("spawn").Process(target=_work, args=arguments)
        # Ctrl-C reaches the whole process group, but it is the parent's to handle.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            process.start()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        return process

    def replace_dead(self, job: Job) -> bool:
        """Returns False once that has proved futile."""
        if (done := job.progress * job.counts.sources + job.counts.ok) > self.done:
            self.done, self.restarts = done, 0
        for slot, process in enumerate(self.processes):
            if not process.is_alive():
                self.restarts += 1
                self.processes[slot] = self._start(job, slot)
        return self.restarts <= MAX_FUTILE_RESTARTS * len(self.shares)

    def close(self) -> None:
        for process in self.processes:
            process.kill()  # All that matters is in the database.
        for process in self.processes:
            process.join()


def _work(settings: Settings, name: str, job: Job, cores: Sequence[int], processes: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_die_with_parent, daemon=True).start()
    pin(cores)
    from skerry.worker.runner import Runner  # After pinning, and never in the parent.

    runner = None
    while True:
        try:
            threads = usable_threads(cores, processes)
            runner = runner or Runner(settings, name, parse_device(job.device), threads)
            if runner.run_next(job_id=job.id) is None:
                time.sleep(POLL_SECONDS)
        except UnavailableError as error:
            if runner is None:  # After that, the job's notice says why it waits.
                log.warning("waiting: %s", error)
            time.sleep(1)


def _die_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
