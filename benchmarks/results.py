"""Does a job of a million rows answer the gallery at once, and export in little memory?

The rows are made up, and go through the workers' own commit. The API and the command line are the
real ones. Run it as `make bench-results`.
"""

import argparse
import base64
import json
import os
import random
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

import cv2
import httpx
import numpy as np
from sqlalchemy import select

import skerry
from skerry import ops
from skerry.scheduler.jobs.submission import submit
from skerry.schema.job import JobSpec
from skerry.schema.settings import Settings
from skerry.storage.db.database import Database
from skerry.storage.jobs import jobs
from skerry.storage.queue import commits, leases, planning
from skerry.storage.results import result_search
from skerry.storage.results.result_rows import NewResult, Provenance
from skerry.storage.tables import JobRow
from tests.support.models import channel_means
from tests.support.postgres import Postgres

TARGET_SECONDS, TARGET_MEGABYTES, TABLE_SECONDS = 0.3, 300, 10
PAGE, CHUNK = 60, 1000
TOKEN = "a-token-for-this-benchmark-alone"
SKERRY = [sys.executable, "-m", "skerry"]
FORMATS = {"jsonl": "jsonl", "csv": "csv", "parquet": "parquet", "coco": "json", "yolo": "zip"}
FORMATS |= {"images": "zip"}
CAUSE = "the JPEG is damaged or cut short"
FILTERS = {
    "none": {},
    "common label": {"label": "person"},
    "label in the last tenth": {"label": "late"},
    "rare label": {"label": "rare"},
    "five labels": {"label": [f"class {number}" for number in range(5)]},
    "unknown label": {"label": "unicorn"},
    "low score": {"min_score": 0.5},
    "rare score": {"min_score": 0.99995},
    "score that none has": {"min_score": 1.5},
    "label and score": {"label": "person", "min_score": 0.8},
    "label and rare score": {"label": "person", "min_score": 0.9999},
    "ok": {"status": "ok"},
    "failed": {"status": "failed"},
    "cause": {"cause": CAUSE},
}


def source_of(media: Path, number: int) -> str:
    return f"{media}/camera-{number // 10_000:03}/{number:07}.jpg"


def made_up(source: str, rows: int, chance: random.Random) -> NewResult:
    """Two boxes in most rows. Only the first page's files exist, and those have a cat."""
    number = int(source[-11:-4])
    if number % 500 == 499:
        return NewResult(source, -1, error=f"{source}: {CAUSE}")
    labels = ["person", f"class {chance.randrange(1000)}"][number % 4 == 0 :]
    labels += ["late"] * (number > rows * 0.9) + ["rare"] * (number % 50_000 == 25_000)
    labels += ["cat"] * (number < PAGE)
    outputs = {
        "boxes": [[chance.randrange(1500), chance.randrange(800), 320, 240] for _ in labels],
        "scores": [chance.random() for _ in labels],
        "labels": labels,
    }
    return NewResult(source, 0, None, 1920, 1080, outputs=outputs, decode_ms=2.0, run_ms=5.0)


def new_job(database: Database, media: Path) -> str:
    photo = cv2.resize(
        np.random.default_rng(0).integers(256, size=(135, 240, 3), dtype="uint8"), (1920, 1080)
    )
    Path(source_of(media, 0)).parent.mkdir(parents=True)
    for number in range(PAGE):
        cv2.imwrite(source_of(media, number), np.roll(photo, number, axis=0))
    image = skerry.Image("image")
    small, placement = ops.letterbox(image, size=(640, 640))
    boxes, scores, classes = ops.decode_yolo(placement, ops.infer("net", small))
    outputs = {"boxes": boxes, "scores": scores, "labels": ops.lookup(classes, labels=["person"])}
    skerry.Graph([image], outputs).save(media / "graph.json")
    channel_means(media / "model.onnx")
    spec = {
        "graph": media / "graph.json",
        "inputs": media,
        "networks": {"net": media / "model.onnx"},
    }
    return submit(database, JobSpec.parse(spec), queue="cpu").id


def fill(database: Database, job_id: str, media: Path, rows: int, *, shuffled: bool) -> None:
    """Commit every row, and leave the listing open, so that the job still runs."""
    chance, numbers, seconds = random.Random(0), list(range(rows)), 0.0
    if shuffled:
        chance.shuffle(numbers)
    made = Provenance(jobs.get(database, job_id).graph, True, "cpu", "benchmark", {}, {})
    for start in range(0, rows, CHUNK):
        sources = dict.fromkeys(source_of(media, n) for n in numbers[start : start + CHUNK])
        planning.add_sources(database, job_id, sources, {}, last=False, lease_seconds=3600)
        while lease := leases.claim(database, "benchmark", 3600, job_id=job_id):
            found = [made_up(source, rows, chance) for source in lease.sources]
            started = time.perf_counter()
            commits.commit(database, lease, commits.Outcome(found, made, len(found), 0.001))
            seconds += time.perf_counter() - started
    print(f"committed {rows:,} rows at {rows / seconds:,.0f} a second")


@contextmanager
def scratch_home(*, postgres: bool) -> Iterator[Path]:
    """A temporary folder. The settings then name only its `home` and `media`, and the database."""
    for name in [name for name in os.environ if name.startswith("SKERRY_")]:
        del os.environ[name]
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        os.environ.update(
            SKERRY_HOME=str(scratch / "home"),
            SKERRY_MEDIA_ROOTS=str(scratch / "media"),
            SKERRY_TOKEN=TOKEN,
        )
        if postgres:
            os.environ["SKERRY_DATABASE_URL"] = stack.enter_context(Postgres()).new_database()
        yield scratch


@contextmanager
def api() -> Iterator[tuple[httpx.Client, int]]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = {"headers": {"Authorization": f"Bearer {TOKEN}"}, "timeout": 600, "trust_env": False}
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen([*SKERRY, "api", "--port", str(port)], stdout=log, stderr=log) as server,
        httpx.Client(base_url=f"http://127.0.0.1:{port}/v1/jobs/", **options) as http,
    ):
        try:
            while server.poll() is None:
                with suppress(httpx.ConnectError):
                    http.get("none")
                    break
                time.sleep(0.1)
            else:
                log.seek(0)
                sys.exit(log.read())
            yield http, server.pid
        finally:
            server.terminate()


def timed(http: httpx.Client, route: str, **params: object) -> float:
    started = time.perf_counter()
    http.get(route, params=params).raise_for_status()
    return time.perf_counter() - started


def time_pages(http: httpx.Client, job_id: str, deep: object, filters: dict) -> float:
    """The slower of two requests counts. `deep` is a position near the end of the job."""
    cursor, slowest = base64.urlsafe_b64encode(json.dumps([deep, 0, None]).encode()).decode(), 0.0
    for name, only in filters.items():
        first, later = (
            max(timed(http, f"{job_id}/results", limit=PAGE, **only, **place) for _ in range(2))
            for place in ({}, {"cursor": cursor})
        )
        print(f"  {name:26}{first:8.3f}{later:8.3f}")
        slowest = max(slowest, first, later)
    return slowest


def late_place(database: Database, job_id: str) -> int:
    """A place near the end of the job's commit order."""
    with database.read() as connection:
        commits = connection.scalar(select(JobRow.commits).where(JobRow.id == job_id))
    return result_search.place(max(int(commits * 0.95), 1), 0, -1)


def time_gallery(database: Database, job_id: str, media: Path, rows: int) -> float:
    source = source_of(media, int(rows * 0.95))
    filters = FILTERS | {"source": {"source": source}}
    with api() as (http, _):
        print(f"{'running job, seconds':28}{'first':>8}{'deep':>8}")
        times = [time_pages(http, job_id, late_place(database, job_id), filters)]
        planning.add_sources(database, job_id, {}, {}, last=True, lease_seconds=3600)
        print(f"{jobs.get(database, job_id).state} job")
        times.append(time_pages(http, job_id, [source, 0], filters))
        for route, params in (("summary", {}), ("item", {"source": source})):
            times.append(timed(http, f"{job_id}/{route}", **params))
            print(f"  {route:26}{times[-1]:8.3f}")

        def thumbnail(number: int) -> float:
            return timed(http, f"{job_id}/picture", source=source_of(media, number), size=320)

        print(f"{PAGE} thumbnails of 1920x1080 JPEGs, six at a time as in a browser")
        for state in ("cold", "warm"):
            started = time.perf_counter()
            with ThreadPoolExecutor(6) as pool:
                list(pool.map(thumbnail, range(PAGE)))
            print(f"  {state:26}{time.perf_counter() - started:8.3f}")
    return max(times)


def peak_megabytes(pid: int) -> float:
    """0 for a process that has ended."""
    _, _, rest = Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")
    return int(rest.split()[0]) * 1024 / 1e6 if rest else 0.0


def export_by_command(job_id: str, scratch: Path, name: str) -> float:
    out, peak = scratch / f"export.{FORMATS[name]}", 0.0
    command = [*SKERRY, "results", job_id, "--out", str(out), "--format", name]
    command += ["--label", "cat"] * (name == "images")
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None:
            peak = max(peak, peak_megabytes(process.pid))
            time.sleep(0.02)
        if process.returncode:
            sys.exit(process.stderr.read())
    out.unlink()
    return peak


def export_by_api(job_id: str, name: str) -> float:
    params = {"format": name} | ({"label": "cat"} if name == "images" else {})
    with api() as (http, pid), http.stream("GET", f"{job_id}/export", params=params) as response:
        for _ in response.raise_for_status().iter_raw():
            pass
        return peak_megabytes(pid)


def measure_exports(job_id: str, scratch: Path, names: list[str]) -> float:
    """The command and a fresh API export side by side, which halves the wait."""
    print(f"{'export, peak MB':28}{'command':>8}{'API':>8}{'seconds':>9}")
    largest = 0.0
    for name in names:
        started = time.perf_counter()
        ways = (partial(export_by_command, job_id, scratch), partial(export_by_api, job_id))
        with ThreadPoolExecutor(2) as pool:
            command, served = (each.result() for each in [pool.submit(way, name) for way in ways])
        print(f"  {name:26}{command:8.0f}{served:8.0f}{time.perf_counter() - started:9.0f}")
        largest = max(largest, command, served)
    return largest


def time_detections(job_id: str) -> float:
    started = time.perf_counter()
    count = len(skerry.load_job(job_id).detections())
    seconds = time.perf_counter() - started
    print(f"{count:,} detections as a DataFrame in {seconds:.1f} s (target {TABLE_SECONDS})")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--postgres", action="store_true", help="in place of SQLite")
    parser.add_argument("--shuffled", action="store_true", help="commit out of the names' order")
    parser.add_argument("--formats", nargs="*", choices=list(FORMATS), default=list(FORMATS))
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    with ExitStack() as stack:
        scratch = stack.enter_context(scratch_home(postgres=options.postgres))
        media = scratch / "media"
        database = Database(Settings.load().database())
        stack.callback(database.close)
        job_id = new_job(database, media)
        fill(database, job_id, media, options.rows, shuffled=options.shuffled)
        slowest = time_gallery(database, job_id, media, options.rows)
        largest = measure_exports(job_id, scratch, options.formats) if options.formats else 0
        table = time_detections(job_id)
    print(f"slowest answer {slowest:.3f} s (target under {TARGET_SECONDS})")
    if largest:
        print(f"largest export {largest:.0f} MB (target under {TARGET_MEGABYTES})")
    sys.exit(slowest >= TARGET_SECONDS or largest >= TARGET_MEGABYTES or table > TABLE_SECONDS)


if __name__ == "__main__":
    main()
