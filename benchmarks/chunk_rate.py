"""How many chunks a second one PostgreSQL sustains: a claim and a commit each, with no graph."""

import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing

import psutil

from skerry.scheduler.jobs.planner import LARGEST_CHUNK
from skerry.storage.db.database import Database
from skerry.storage.queue.chunk_sizes import TARGET_SECONDS
from tests.support import queue
from tests.support.postgres import Postgres

ROWS = 32
# A process stops at its deadline or at its share of these, so that none meets a job's small end.
SOURCES, SOURCES_TO_RUN = 64_000, 56_000


def _fill(database: Database, jobs: int) -> None:
    for _ in range(jobs):
        job_id, names = queue.new_job(database, [], last=False), queue.names(SOURCES // jobs)
        for start in range(0, len(names), LARGEST_CHUNK):
            last = start + LARGEST_CHUNK >= len(names)
            queue.add_sources(database, job_id, names[start : start + LARGEST_CHUNK], last=last)


def _work(url: str, seconds: float, most: int, start) -> tuple[int, int, float]:
    """Returns the chunks, the rows and the seconds."""
    chunks = rows = 0
    with closing(Database(url)) as database:
        start.wait()
        started = time.perf_counter()
        while time.perf_counter() - started < seconds and rows < most:
            lease = queue.claim(database, f"worker-{os.getpid()}")
            # The reported pace is what makes the next claim take this many rows.
            if not queue.commit(
                database, lease, seconds_each=TARGET_SECONDS / ROWS, mean=[1.5] * 4
            ):
                sys.exit("a commit was refused")
            chunks, rows = chunks + 1, rows + len(lease.sources)
        return chunks, rows, time.perf_counter() - started


def _cpu_seconds(server: Postgres) -> float:
    """Of the server and of its processes that have ended, as those of closed connections have."""
    return sum(psutil.Process(server.process.pid).cpu_times()[:4])


def report(processes: int, seconds: float) -> None:
    cores, context = len(os.sched_getaffinity(0)), multiprocessing.get_context("spawn")
    print(f"PostgreSQL with fsync and {processes} clients, sharing {cores} cores")
    with (
        Postgres(durable=True) as server,
        context.Manager() as manager,
        ProcessPoolExecutor(processes, context) as pool,
    ):
        for jobs in (1, 4):
            url = server.new_database()
            with closing(Database(url)) as database:
                _fill(database, jobs)
            time.sleep(0.3)  # For the server to reap the connection.
            before = _cpu_seconds(server)
            task = (_work, url, seconds, SOURCES_TO_RUN // processes, manager.Barrier(processes))
            runs = [pool.submit(*task) for _ in range(processes)]
            chunks, rows, times = zip(*(run.result() for run in runs), strict=True)
            time.sleep(0.3)
            cost = (_cpu_seconds(server) - before) / sum(chunks)
            print(
                f"{jobs} job{'s' if jobs > 1 else ' '}  {sum(chunks) / max(times):.0f} chunks/s, "
                f"{sum(rows) / sum(chunks):.1f} rows and {cost * 1000:.1f} ms of server CPU each",
                flush=True,
            )
