"""Runs and times `skerry run`."""

import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from importlib import import_module
from pathlib import Path


@dataclass(frozen=True)
class Run:
    count: int
    whole: float  # The command's seconds.
    steady: float  # Items a second, from the job's first commit to its end.
    on_card: float  # The share that the card decoded.
    processes: int
    database: Path

    def __str__(self) -> str:
        rest = self.whole - self.count / self.steady
        return (
            f"{self.count:,} items in {self.whole:.1f} s, of which {rest:.1f} s to start and stop; "
            f"{self.steady:,.0f} a second on {self.processes} processes; "
            f"the card decoded {self.on_card:.0%}"
        )

    def outputs(self, count: int) -> list[dict]:
        with closing(sqlite3.connect(self.database)) as database:
            rows = database.execute(
                "SELECT outputs FROM items ORDER BY source, frame LIMIT ?", [count]
            )
            return [json.loads(outputs) for (outputs,) in rows]


def in_networks(name: str, *arguments: object):
    """Only the processes that call this import PyTorch."""
    return getattr(import_module("benchmarks.gpu.networks"), name)(*arguments)


def run(scratch: Path, cores: list[int], *arguments: object) -> Run:
    """On a database of its own. All runs share the caches of models and of what is compiled."""
    home = Path(tempfile.mkdtemp(dir=scratch))
    (home / "cache").symlink_to(scratch / "home/cache")
    command = [sys.executable, "-m", "skerry", "run", *map(str, arguments)]
    command = ["taskset", "-c", ",".join(map(str, cores)), *command]
    started = time.perf_counter()
    done = subprocess.run(
        command, env=os.environ | {"SKERRY_HOME": home}, capture_output=True, text=True
    )
    whole = time.perf_counter() - started
    if done.returncode:
        raise RuntimeError(f"skerry run ended with {done.returncode}:\n{done.stderr[-3000:]}")
    with closing(sqlite3.connect(home / "skerry.db")) as database:
        ask = database.execute
        first, processes = ask(
            "SELECT min(finished_at), count(DISTINCT worker) FROM chunks"
        ).fetchone()
        last, count, failed = ask("SELECT finished_at, ok, failed FROM jobs").fetchone()
        (on_card,) = ask("SELECT avg(decoder IS NOT NULL) FROM results").fetchone()
    if failed:
        raise RuntimeError(f"{failed} items failed:\n{done.stderr[-3000:]}")
    seconds = (datetime.fromisoformat(last) - datetime.fromisoformat(first)).total_seconds()
    return Run(count, whole, count / max(seconds, 1e-3), on_card, processes, home / "skerry.db")
