"""Many workers on one job. Each sleeps in place of computing, but claims, renews and commits."""

import multiprocessing
import time
from collections import Counter
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import dataclass

from sqlalchemy import func, select

from benchmarks.fleet import client
from benchmarks.fleet.chunk_cost import cpu_seconds
from skerry.schema.settings import Settings
from skerry.storage.db.database import Database
from skerry.storage.jobs import jobs
from skerry.storage.queue import leases
from skerry.storage.queue.chunk_sizes import LONGEST_SECONDS
from skerry.storage.results import result_rows
from skerry.storage.tables import ChunkRow
from tests.support import queue
from tests.support.pgbouncer import pooled
from tests.support.postgres import Postgres

PROCESSES = 5
SESSIONS = 20
# Chunks are as long as a GPU worker's, so that each lease is renewed.
ITEM_SECONDS = LONGEST_SECONDS / client.ROWS


@dataclass
class Outcome:
    exact: bool
    rows: int
    chunks: int
    workers: int  # Those that committed a chunk.
    expiries: int
    seconds: float
    ideal_seconds: float  # If the database took no time.
    cpu_ms: float  # The server's, for each chunk.


def _worker(url: str, name: str, job_id: str) -> None:
    seconds = Settings.load().lease_seconds
    with closing(Database(url, prepare=False)) as database:
        while True:
            lease = leases.claim(database, name, seconds, queue="cpu", target=LONGEST_SECONDS)
            if lease is None:
                if jobs.get(database, job_id).state.ended:
                    return
                time.sleep(1)
                continue
            with leases.heartbeat(database, lease, seconds):
                time.sleep(busy := ITEM_SECONDS * len(lease.sources))
                client.finish(database, lease, busy)


def _machine(url: str, names: list[str], job_id: str) -> None:
    with ThreadPoolExecutor(len(names)) as threads:
        list(threads.map(lambda name: _worker(url, name, job_id), names))


def _follow(database: Database, job_id: str, cursor: str, machines: list[Future]) -> Counter[str]:
    """Expire leases as beat does, and read the rows while they come, as a client may."""
    seen: Counter[str] = Counter()
    while True:
        ended = not wait(machines, timeout=1).not_done
        leases.release_expired(database)
        page = {"more": True}
        while page["more"]:
            page = result_rows.page(database, job_id, cursor, 1000)
            seen.update(row["source"] for row in page["results"])
            cursor = page["cursor"]
        if ended:
            return seen


def run(workers: int, chunks_each: int) -> Outcome:
    """Through PgBouncer, as a fleet of this size would connect."""
    names = [f"worker-{number}" for number in range(workers)]
    sources = queue.names(workers * chunks_each * client.ROWS)
    pooling = {"default_pool_size": SESSIONS, "max_client_conn": 2 * workers + 10}
    with (
        Postgres(durable=True) as server,
        pooled(server.new_database(), server_reset_query_always=0, **pooling) as url,
        closing(Database(url)) as database,
        ProcessPoolExecutor(PROCESSES, multiprocessing.get_context("spawn")) as pool,
    ):
        job_id = queue.new_job(database, [], last=False)
        for start in range(0, len(sources), client.LISTED_AT_ONCE):
            queue.add_sources(
                database, job_id, sources[start:][: client.LISTED_AT_ONCE], last=False
            )
        queue.add_sources(database, job_id, [], last=True)
        cursor = result_rows.page(database, job_id, None, 1)["cursor"]
        before = cpu_seconds(server)
        shares = filter(None, (names[number::PROCESSES] for number in range(PROCESSES)))
        machines = [pool.submit(_machine, url, share, job_id) for share in shares]
        seen = _follow(database, job_id, cursor, machines)
        for machine in machines:
            machine.result()
        spent, job = cpu_seconds(server) - before, jobs.get(database, job_id)
        stored = Counter(row["source"] for row in result_rows.stream(database, job_id))
        totals = (func.count(), func.count(ChunkRow.worker.distinct()), func.sum(ChunkRow.expiries))
        with database.read() as connection:
            chunks, busy, expiries = connection.execute(select(*totals)).one()
    counted = (job.state, job.counts.ok, job.counts.failed) == ("succeeded", len(sources), 0)
    return Outcome(
        exact=counted and seen == stored == Counter(sources),
        rows=stored.total(),
        chunks=chunks,
        workers=busy,
        expiries=expiries,
        seconds=job.seconds or 0,
        ideal_seconds=chunks_each * LONGEST_SECONDS,
        cpu_ms=spent * 1000 / chunks,
    )
