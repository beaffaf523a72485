"""Are a million embeddings stored tightly and searched as fast as NumPy can, and copies found?

The vectors are made up, and go through the workers' own commit. The API and the command line are
the real ones. Run it as `make bench-search`.
"""

import argparse
import hashlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from benchmarks.results import SKERRY, TOKEN, api, timed
from benchmarks.space import size_of, source_of
from skerry.schema.job import JobSpec
from skerry.schema.settings import Settings
from skerry.storage.db.database import Database
from skerry.storage.jobs import jobs
from skerry.storage.queue import commits, leases, planning
from skerry.storage.queue.reuse import Reuse
from skerry.storage.results.result_rows import NewResult, Provenance
from tests.support.postgres import Postgres

LENGTH, CHUNK, ROUNDS = 768, 2000, 21
SEARCHED, COMPARED = 1_000_000, 200_000
TARGET_RATIO, TARGET_SECONDS, TARGET_BYTES = 1.3, 15 * 60, 4e9
THRESHOLD = 0.88  # That of the default model.
COPY_EVERY = 100


def made_up(count: int) -> np.ndarray:
    """As with the default model, unrelated ones have a cosine of about 0.5, and copies of 0.95."""
    random, vectors = np.random.default_rng(0), np.empty((count, LENGTH), np.float32)
    common = random.standard_normal(LENGTH, np.float32)
    for start in range(0, count, CHUNK):
        some = random.standard_normal(dtype=np.float32, out=vectors[start : start + CHUNK])
        some += common
        copies = some[1::COPY_EVERY]
        copies[:] = some[::COPY_EVERY][: len(copies)] + 0.45 * (copies - common)
        some /= np.linalg.norm(some, axis=1, keepdims=True)
    return vectors


def fill(database: Database, vectors: np.ndarray) -> str:
    """Each file has a version and a checksum, as it has after a real run."""
    spec, started = JobSpec(graph="sha256:0", task="embed", resolved=True), time.perf_counter()
    job = jobs.create(database, spec, "{}", queue="cpu", roles={"embedding": "embedding"})
    made = Provenance(job.graph, True, "cpu", "benchmark", {}, {})
    for start in range(0, len(vectors), CHUNK):
        numbers = {source_of(n): n for n in range(start, min(start + CHUNK, len(vectors)))}
        versions = {s: f"2400000:{17 * 10**17 + n}:{17 * 10**17 + n}" for s, n in numbers.items()}
        checksums = {source: hashlib.md5(source.encode()).hexdigest() for source in numbers}
        listed = {"last": start + CHUNK >= len(vectors), "lease_seconds": 3600}
        planning.add_sources(
            database, job.id, dict.fromkeys(numbers), {}, fingerprints=versions, **listed
        )
        while lease := leases.claim(database, "benchmark", 3600, job_id=job.id):
            rows = [
                NewResult(s, 0, None, 4000, 3000, None, {"embedding": vectors[numbers[s]]}, 9, 5)
                for s in lease.sources
            ]
            reuse = Reuse("embed", read=versions, checksums=checksums)
            commits.commit(
                database, lease, commits.Outcome(rows, made, len(rows), 1e-3, reused=reuse)
            )
    print(f"stored {len(vectors):,} vectors in {time.perf_counter() - started:.0f} s")
    return job.id


def judged(text: str, figure: float, target: float) -> bool:
    print(f"{text}: {'met' if figure <= target else 'MISSED'}")
    return figure <= target


def query(job_id: str, vectors: np.ndarray) -> bool:
    """The two take turns, each with another query every time."""
    route, served, plain = f"{job_id}/search", [], []
    with api() as (http, _):
        print(f"the first query filled the cache in {timed(http, route, like=source_of(0)):.1f} s")
        for number in range(ROUNDS):
            time.sleep(0.15)  # For so long the other's idle BLAS threads still spin.
            started = time.perf_counter()
            scores = vectors @ vectors[number]
            plain.append(time.perf_counter() - started)
            time.sleep(0.15)
            served.append(timed(http, route, like=source_of(number)))
        hits = http.get(route, params={"like": source_of(number)}).json()["hits"]
    if [hit["source"] for hit in hits] != list(map(source_of, np.argsort(-scores)[:20])):
        sys.exit("the hits are not NumPy's")
    ours, numpy = statistics.median(served), statistics.median(plain)
    text = f"a warm query {ours * 1e3:.1f} ms, NumPy {numpy * 1e3:.1f} ms, {ours / numpy:.2f} times"
    return judged(text, ours / numpy, TARGET_RATIO)


def duplicates(job_id: str, count: int) -> bool:
    """From an empty cache. The peak counts the mapped pages too."""
    command = [*SKERRY, "duplicates", job_id, "--threshold", str(THRESHOLD), "--json"]
    measured = (  # A child of this large process would start with its peak.
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)"
    )
    started = time.perf_counter()
    *lines, last = subprocess.check_output([sys.executable, "-c", measured, *command]).splitlines()
    seconds, peak = time.perf_counter() - started, int(last)
    found = {tuple(item["source"] for item in json.loads(line)["items"]) for line in lines}
    if found != {(source_of(n - 1), source_of(n)) for n in range(1, count, COPY_EVERY)}:
        sys.exit("the groups are not the planted ones")
    text = f"{len(found):,} groups among {count:,} in {seconds:.0f} s and {peak / 1e9:.2f} GB"
    return judged(text, max(seconds / TARGET_SECONDS, peak / TARGET_BYTES), 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=["size", "query", "duplicates"])
    parser.add_argument("--scale", type=float, default=1, help="a share of the full counts")
    parser.add_argument("--postgres", action="store_true")
    options = parser.parse_args()
    wanted, met = set(options.only or ("size", "query", "duplicates")), []
    for parts, full in (({"size", "query"}, SEARCHED), ({"duplicates"}, COMPARED)):
        if not (parts := parts & wanted):
            continue
        with ExitStack() as stack:
            home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            os.environ.update(SKERRY_HOME=str(home), SKERRY_TOKEN=TOKEN)
            if options.postgres:
                os.environ["SKERRY_DATABASE_URL"] = stack.enter_context(Postgres()).new_database()
            stack.callback((database := Database(Settings.load().database())).close)
            empty, vectors = size_of(database), made_up(round(full * options.scale))
            job_id = fill(database, vectors)
            if "size" in parts:
                ratio = (size_of(database) - empty) / vectors.nbytes
                text = f"the database holds {ratio:.3f} times their raw size"
                met.append(judged(text, ratio, TARGET_RATIO))
            if "query" in parts:
                met.append(query(job_id, vectors))
            if "duplicates" in parts:
                met.append(duplicates(job_id, len(vectors)))
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
