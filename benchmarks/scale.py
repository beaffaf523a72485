"""Does a job of a million files cost the same for each as one of a hundred thousand?

Runs tiny pictures through a fresh `skerry up` at each size. Run it as `make bench-scale`.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

import skerry
from benchmarks.service import peak_megabytes, service
from tests.support.photos import mean_graph, write_images

LARGEST_RATIO, FIRST_ROW_SECONDS, MEGABYTES = 1.2, 10, 500
FOLDER_SIZE = 1000


@dataclass
class Figures:
    item_seconds: float
    first_row_seconds: float
    status_seconds: float
    export_seconds: float
    megabytes: dict[str, float]


def write_files(root: Path, count: int) -> None:
    """Hard links, to one picture in each folder: a file system allows only so many to a file."""
    for start in range(0, count, FOLDER_SIZE):
        folder = root / f"{start:08}"
        (original,) = write_images(folder, 1)
        for number in range(1, min(FOLDER_SIZE, count - start)):
            os.link(original, f"{folder}/{number:05}.png")


def run_job(client: skerry.Client, files: Path, count: int) -> tuple[str, float, float]:
    """Returns the job's id, and the seconds from submission to its first row and to its end."""
    fields = {"graph": json.loads(mean_graph().to_json()), "force": True}
    started, first_row = time.perf_counter(), 0.0
    for job in client.watch(client.submit(fields, files).id):
        if job.counts.ok and not first_row:
            first_row = time.perf_counter() - started
    if job.counts.ok != count:
        sys.exit(f"only {job.counts.ok} of {count} items succeeded: {job.error}")
    return job.id, first_row, time.perf_counter() - started


def status_seconds(client: skerry.Client, job_id: str) -> float:
    times = []
    for _ in range(101):
        started = time.perf_counter()
        client.job(job_id)
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def export(job_id: str, path: Path, count: int) -> tuple[float, float]:
    """The seconds and the peak megabytes of `skerry results --out`."""
    command = [sys.executable, "-m", "skerry", "results", job_id, "--out", str(path)]
    started, peak = time.perf_counter(), 0.0
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None:
            with suppress(IndexError, OSError, psutil.NoSuchProcess):  # It has just ended.
                peak = peak_megabytes(psutil.Process(process.pid))
            time.sleep(0.02)
        if process.returncode:
            sys.exit(process.stderr.read())
    seconds = time.perf_counter() - started
    with path.open("rb") as file:
        if (lines := sum(1 for _ in file)) != count:
            sys.exit(f"the export has {lines} rows, not {count}")
    return seconds, peak


def role_of(process: psutil.Process) -> str:
    command = " ".join(process.cmdline())
    roles = {f"skerry {part}": part for part in ("up", "api", "beat", "worker")}
    roles |= {"spawn_main": "child", "-server": "redis"}
    return next((role for words, role in roles.items() if words in command), "other")


def measure(count: int) -> Figures:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["SKERRY_HOME"] = f"{scratch}/home"
        os.environ["SKERRY_MEDIA_ROOTS"] = f"{scratch},{Path(__file__).parents[1]}"
        files = Path(scratch, "files")
        write_files(files, count)
        with service() as up, skerry.Client() as client:
            job_id, first_row, seconds = run_job(client, files, count)
            status = status_seconds(client, job_id)
            export_seconds, peak = export(job_id, Path(scratch, "rows.jsonl"), count)
            peaks = {"export": peak}
            for process in (up, *up.children(recursive=True)):
                role = role_of(process)
                peaks[role] = max(peaks.get(role, 0), peak_megabytes(process))
    # Without the wait for the first row, which would flatter the larger job.
    return Figures((seconds - first_row) / count, first_row, status, export_seconds, peaks)


def compare(sizes: list[int]) -> list[str]:
    """Print the figures, and return the limits that they miss."""
    misses, paces = [], []
    for count in sizes:
        figures = measure(count)
        paces.append(figures.item_seconds)
        peaks = ", ".join(f"{role} {peak:.0f}" for role, peak in sorted(figures.megabytes.items()))
        print(
            f"{count:,} items on {len(os.sched_getaffinity(0))} cores",
            f"  each item  {figures.item_seconds * 1e6:.0f} µs, from the first row on",
            f"  first row  {figures.first_row_seconds:.1f} s (limit {FIRST_ROW_SECONDS})",
            f"  status     {figures.status_seconds * 1000:.1f} ms",
            f"  export     {figures.export_seconds:.1f} s",
            f"  peak MB    {peaks} (limit {MEGABYTES})",
            sep="\n",
            flush=True,
        )
        if figures.first_row_seconds > FIRST_ROW_SECONDS:
            misses.append(f"the first row of {count:,}")
        over = [role for role, peak in figures.megabytes.items() if peak > MEGABYTES]
        misses += [f"the memory of {role} at {count:,}" for role in over]
    apart = max(paces) / min(paces)
    print(f"time for each item, large to small: {paces[1] / paces[0]:.2f}")
    print(f"{apart - 1:.0%} apart (limit {LARGEST_RATIO - 1:.0%})")
    return [*misses, "the time for each item"] if apart > LARGEST_RATIO else misses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, nargs=2, default=[100_000, 1_000_000], metavar="N")
    options = parser.parse_args()
    for name in [name for name in os.environ if name.startswith("SKERRY_")]:
        del os.environ[name]
    if misses := compare(sorted(options.items)):
        sys.exit(f"Missed: {'; '.join(misses)}")


if __name__ == "__main__":
    main()
