"""A job in which every tenth file is broken, and its retry once they are mended."""

import os
import sys
import tempfile
import time
from pathlib import Path

from skerry.storage.jobs import jobs
from skerry.storage.queue import control
from tests.support.in_process import LocalJobs
from tests.support.postgres import Postgres


def _finish(local: LocalJobs, job_id: str, failed: int) -> None:
    while local.runner.run_next(job_id=job_id):
        pass
    job = jobs.get(local.database, job_id)
    if (job.state, job.counts.failed) != ("succeeded", failed):
        sys.exit(f"the job {job.state} with {job.counts.failed} failures, not {failed}")


def _run_and_retry(folder: Path, url: str, items: int) -> tuple[float, float]:
    os.environ.update(SKERRY_HOME=str(folder / "home"), SKERRY_DATABASE_URL=url)
    local = LocalJobs(folder)
    local.run()  # Loads the libraries.
    image = (local.photos / "00000.png").read_bytes()
    paths = [local.photos / f"{number:05}.png" for number in range(items)]
    for number, path in enumerate(paths):
        path.write_bytes(image if number % 10 else image[:20])
    started = time.perf_counter()
    job_id = local.listed(force=True)
    _finish(local, job_id, len(paths[::10]))
    first = time.perf_counter() - started
    for path in paths[::10]:
        path.write_bytes(image)
    started = time.perf_counter()
    control.retry(local.database, job_id, here=True)
    _finish(local, job_id, 0)
    again = time.perf_counter() - started
    local.database.close()
    return first, again


def measure(items: int) -> dict[str, tuple[float, float]]:
    """The seconds of the first run and of the retry, by database."""
    with tempfile.TemporaryDirectory() as scratch, Postgres(durable=True) as server:
        urls = {"SQLite": f"sqlite:///{scratch}/jobs.db", "PostgreSQL": server.new_database()}
        return {name: _run_and_retry(Path(scratch, name), urls[name], items) for name in urls}
