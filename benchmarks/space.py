"""How many bytes does a file add to the database: when it is computed, and on each unchanged rerun?

The rows are made up, and go through the planner's and the workers' own transactions. Every table
and index counts, and nothing is vacuumed. Run it as `make bench-space`.
"""

import argparse
import hashlib
import random
import sys
import tempfile
from contextlib import closing

from sqlalchemy import text

from skerry.scheduler.jobs.planner import LARGEST_CHUNK
from skerry.storage.db.database import Database
from skerry.storage.jobs import jobs
from skerry.storage.queue import commits, planning, reuse
from skerry.storage.results.result_rows import NewResult
from tests.support import queue
from tests.support.postgres import Postgres

TARGET_BYTES = {"sqlite": 100, "postgresql": 200}
ROLES = {"boxes": "boxes", "labels": "labels", "scores": "scores"}
WORKERS = 4  # They commit out of order, which leaves an index's pages less full.
SECONDS_TO_COMPUTE, SECONDS_TO_REUSE = 0.004, 0.001  # These set the chunks' sizes.


def size_of(database: Database) -> int:
    query = "SELECT pg_database_size(current_database())"
    if database.dialect.name == "sqlite":
        query = (
            "SELECT (page_count - freelist_count) * page_size "
            "FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        )
    with database.read() as connection:
        return connection.scalar(text(query))


def source_of(number: int) -> str:
    return f"/srv/footage/camera-{number // 10_000:03}/2026-03-01/{number:07}.jpg"


def made_up(source: str, boxes: int, chance: random.Random) -> NewResult:
    outputs = {
        "boxes": [[chance.randrange(1500), chance.randrange(800), 320, 240] for _ in range(boxes)],
        "scores": [chance.random() for _ in range(boxes)],
        "labels": [f"class {chance.randrange(1000)}" for _ in range(boxes)],
    }
    return NewResult(source, 0, None, 1920, 1080, outputs=outputs, decode_ms=2.0, run_ms=5.0)


def night(database: Database, numbers: range, boxes: int) -> str:
    """Run one job over these files, each with a manifest's columns. Returns its id."""
    job_id, chance = queue.new_job(database, [], last=False, roles=ROLES), random.Random(0)
    for start in range(0, len(numbers), LARGEST_CHUNK):
        some = numbers[start : start + LARGEST_CHUNK]
        planning.add_sources(
            database,
            job_id,
            {source_of(n): {"camera": f"camera-{n // 10_000:03}"} for n in some},
            {},
            fingerprints={
                source_of(n): f"{200_000 + n}:{17 * 10**17 + n}:{18 * 10**17}" for n in some
            },
            last=start + LARGEST_CHUNK >= len(numbers),
            lease_seconds=3600,
        )
    while held := [each for _ in range(WORKERS) if (each := queue.claim(database, seconds=3600))]:
        for lease in chance.sample(held, len(held)):
            taken = reuse.find(database, reuse.keys("computation", lease, lease.sources))
            read = {s: lease.fingerprints[s] for s in lease.sources if s not in taken}
            checksums = {s: hashlib.sha256(s.encode()).hexdigest()[:32] for s in read}
            seconds = len(read) * SECONDS_TO_COMPUTE + len(taken) * SECONDS_TO_REUSE
            outcome = commits.Outcome(
                [made_up(source, boxes, chance) for source in read],
                queue.PROVENANCE,
                len(lease.sources),
                seconds,
                [{"name": "decode", "backend": None, "seconds": seconds}],
                reused=reuse.Reuse("computation", taken, read, checksums),
            )
            if not commits.commit(database, lease, outcome):
                sys.exit("a commit was refused")
    return job_id


def measure(url: str, files: int, boxes: int, reruns: int) -> bool:
    """Returns whether every rerun met the target."""
    with closing(Database(url)) as database:
        added, name = [], database.dialect.name
        for number in range(1 + reruns):
            before = size_of(database)
            counts = jobs.get(database, night(database, range(files), boxes)).counts
            if (counts.ok, counts.reused) != (files, files if number else 0):
                sys.exit(f"run {number} ended with {counts}")
            added.append((size_of(database) - before) / files)
    each = ", ".join(f"{size:.0f}" for size in added[1:])
    print(f"{name}: {added[0]:,.0f} bytes a file at first; reruns add {each}", end=" ")
    print(f"(target under {TARGET_BYTES[name]})", flush=True)
    return max(added[1:]) < TARGET_BYTES[name]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=100_000)
    parser.add_argument("--boxes", type=int, default=2, help="in each row")
    parser.add_argument("--reruns", type=int, default=2)
    options = parser.parse_args()
    scale = options.files, options.boxes, options.reruns
    with tempfile.TemporaryDirectory() as folder:
        met = measure(f"sqlite:///{folder}/skerry.db", *scale)
    with Postgres() as server:
        met &= measure(server.new_database(), *scale)
    sys.exit(not met)


if __name__ == "__main__":
    main()
