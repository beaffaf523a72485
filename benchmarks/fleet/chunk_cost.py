"""What one chunk costs PostgreSQL: CPU time, and time for which its job is locked.

Checkouts take turns on one server, so that each meets the same machine.
"""

import os
import random
import select
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import psycopg

from tests.support.pgbouncer import pooled
from tests.support.postgres import Postgres

HERE = Path(__file__).parents[2]
ROUNDS = 5
# Key shares, which foreign keys take, hold up nobody.
_IS_LOCKED = "SELECT count(*) FROM pgrowlocks('jobs') WHERE modes::text LIKE '%Update%'"
_PROFILE = """
SELECT calls, total_plan_time, total_exec_time, regexp_replace(query, '\\s+', ' ', 'g')
FROM pg_stat_statements
WHERE dbid = (SELECT oid FROM pg_database WHERE datname = current_database())
ORDER BY total_plan_time + total_exec_time DESC LIMIT 25
"""
_PROFILING = {
    "shared_preload_libraries": "pg_stat_statements",
    "pg_stat_statements.track_planning": "on",
}


@dataclass
class Cost:
    """For each chunk."""

    rows: float = 0
    cpu_ms: float = 0
    lock_ms: float = 0
    wall_ms: float = 0


class _Client:
    def __init__(self, process: subprocess.Popen[str], watcher: psycopg.Connection) -> None:
        self._process, self.watcher, self.cost = process, watcher, Cost()

    def send(self, line: object) -> None:
        print(line, file=self._process.stdin, flush=True)

    def has_answered(self, within: float) -> bool:
        return bool(select.select([self._process.stdout], [], [], within)[0])

    def answer(self) -> int:
        return int(self._process.stdout.readline() or sys.exit("the client failed"))


@contextmanager
def _client(server: Postgres, checkout: Path, chunks: int, pooler: bool) -> Iterator[_Client]:
    url = server.new_database()
    python = sys.executable if checkout == HERE else checkout / ".venv/bin/python"
    command = [python, "-P", Path(__file__).with_name("client.py")]
    with ExitStack() as stack:
        watcher = stack.enter_context(psycopg.connect(url, autocommit=True))
        watcher.execute("CREATE EXTENSION pgrowlocks; CREATE EXTENSION pg_stat_statements")
        if pooler:
            url = stack.enter_context(pooled(url, server_reset_query_always=0))
        process = subprocess.Popen(
            command,
            cwd=checkout,
            env=os.environ | {"PYTHONPATH": str(checkout)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        client = _Client(stack.enter_context(process), watcher)
        client.send(f"{url}\n{chunks}")
        client.answer()
        yield client


def cpu_seconds(server: Postgres) -> float:
    """Of all its processes, living and ended."""
    parent = psutil.Process(server.process.pid)
    total = sum(parent.cpu_times()[:4])
    for child in parent.children():
        with suppress(psutil.NoSuchProcess):
            total += sum(child.cpu_times()[:2])
    return total


def _time(server: Postgres, client: _Client, chunks: int) -> None:
    before, started, share = cpu_seconds(server), time.perf_counter(), 1 / (ROUNDS * chunks)
    client.send(chunks)
    client.cost.rows += client.answer() * share
    client.cost.wall_ms += (time.perf_counter() - started) * 1000 * share
    client.cost.cpu_ms += (cpu_seconds(server) - before) * 1000 * share


def _sample_the_lock(client: _Client, chunks: int) -> None:
    """Apart from the timing, since looking costs the server too."""
    started, samples = time.perf_counter(), []
    client.send(chunks)
    while not client.has_answered(within=random.uniform(0, 0.002)):
        samples.append(client.watcher.execute(_IS_LOCKED).fetchone()[0])
    client.answer()
    locked = (time.perf_counter() - started) * sum(samples) / max(len(samples), 1)
    client.cost.lock_ms += locked * 1000 / (ROUNDS * chunks)


def measure(checkouts: list[Path], chunks: int, *, pooler: bool = False) -> list[Cost]:
    each = max(chunks // ROUNDS, 1)
    with Postgres(durable=True) as server, ExitStack() as stack:
        clients = [
            stack.enter_context(_client(server, checkout, 2 * ROUNDS * each, pooler))
            for checkout in checkouts
        ]
        for client in clients * ROUNDS:
            _time(server, client, each)
            _sample_the_lock(client, each)
        return [client.cost for client in clients]


def profile(checkout: Path, chunks: int) -> None:
    """Parsing, committing and waking up for a round trip are in the total only."""
    with (
        Postgres(durable=True, **_PROFILING) as server,
        _client(server, checkout, chunks, pooler=False) as client,
    ):
        client.watcher.execute("SELECT pg_stat_statements_reset()")
        before = cpu_seconds(server)
        client.send(chunks)
        client.answer()
        total = (cpu_seconds(server) - before) * 1000 / chunks
        print(f"{checkout}: {total:.2f} ms of CPU a chunk\ncalls  plan ms  run ms")
        for calls, planning, running, sql in client.watcher.execute(_PROFILE):
            figures = f"{calls / chunks:5.2f}  {planning / chunks:7.3f}  {running / chunks:6.3f}"
            print(figures, sql.partition(" AS ")[2][:80] if sql.startswith("PREPARE") else sql[:80])
