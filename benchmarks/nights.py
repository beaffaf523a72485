"""Does a year of nights cost more than a month? Run it as `make bench-nights`.

Each night 1% of a folder's files make way for new ones, and a schedule that keeps 30 days runs.
Firing, listing, commits, reuse and retention are the real ones. The clock and the rows are made up.
`gc` never runs. A weekly VACUUM stands in for PostgreSQL's autovacuum, which goes by real time.
"""

import argparse
import hashlib
import random
import sys
import tempfile
import timeit
from contextlib import closing
from datetime import timedelta
from pathlib import Path

from sqlalchemy import update

from benchmarks.space import ROLES, made_up, size_of
from skerry.scheduler.jobs.planner import plan
from skerry.scheduler.schedules.managing import Schedules
from skerry.scheduler.schedules.retention import Retention
from skerry.schema.records import ResultFilter
from skerry.storage.db.database import Database
from skerry.storage.gc import compaction
from skerry.storage.jobs import jobs
from skerry.storage.queue import commits, reuse
from skerry.storage.results import result_index, result_rows
from skerry.storage.tables import Base, JobRow
from tests.support import queue
from tests.support.postgres import Postgres
from tests.support.schedules import firing, new_schedule, utc

KEEP_DAYS = 30
SETTLED = 3 * KEEP_DAYS  # By then the first runs have gone, and their space is in use again.
MOST_GROWTH = 1.5  # From then on. Without retention, the size would more than triple.
START = "2027-01-01"


def night(database: Database, moment, chance: random.Random) -> str:
    firing(database).tick(moment)
    job_id = Schedules(database).runs("cams", 1)[0].job
    with database.write() as connection:
        connection.execute(update(JobRow).filter_by(id=job_id).values(roles=ROLES))
    plan(database, job_id, jobs.spec_of(database, job_id), 3600)
    while lease := queue.claim(database, seconds=3600, queue="skerry.cpu"):
        taken = reuse.find(database, reuse.keys("computation", lease, lease.sources))
        read = {s: lease.fingerprints[s] for s in lease.sources if s not in taken}
        checksums = {s: hashlib.sha256(s.encode()).hexdigest()[:32] for s in read}
        rows = [made_up(source, 2, chance) for source in read]
        reused = reuse.Reuse("computation", taken, read, checksums)
        count = len(lease.sources)
        outcome = commits.Outcome(rows, queue.PROVENANCE, count, count * 0.001, reused=reused)
        commits.commit(database, lease, outcome)
    with database.write() as connection:
        connection.execute(update(JobRow).filter_by(id=job_id).values(finished_at=moment))
    return job_id


def work_of(database: Database, query) -> int:
    """PostgreSQL's pages read, or the steps of SQLite's machine. The pool has one connection."""
    if database.file:
        steps = []
        with database.read() as connection:
            driver = connection.connection.driver_connection
        driver.set_progress_handler(lambda: steps.append(1), 1)
        query()
        driver.set_progress_handler(None, 1)
        return len(steps)

    def pages() -> int:
        with database.read() as connection:
            connection.exec_driver_sql("SELECT pg_stat_force_next_flush()")
        with database.read() as connection:
            return connection.exec_driver_sql(
                "SELECT sum(heap_blks_read + heap_blks_hit + idx_blks_read + idx_blks_hit) "
                "FROM pg_statio_user_tables"
            ).scalar()

    before = pages()
    query()
    return int(pages() - before)


def costs(database: Database, job_id: str, source: str) -> dict[str, tuple[int, float]]:
    """The work of each query, and its best time in milliseconds."""

    def page(**only):
        return lambda: result_rows.page(database, job_id, None, 50, ResultFilter(**only))

    def view():
        with database.read() as connection:
            connection.exec_driver_sql(
                f"SELECT count(*) FROM items WHERE job_id = '{job_id}'"
            ).one()

    label = result_index.summary(database, job_id).labels[0].label
    queries = {
        "first page": page(),
        "one label": page(label=[label]),
        "high scores": page(min_score=0.9),
        "one source": page(source=source),
        "summary": lambda: result_index.summary(database, job_id),
        "items view": view,
    }
    found = {}
    for name, query in queries.items():
        seconds = min(timeit.repeat(query, number=1, repeat=5))
        found[name] = work_of(database, query), seconds * 1000
    return found


def measure(url: str, folder: Path, files: int, nights: int) -> bool:
    """Returns whether the size and the queries' work stayed level."""
    folder.mkdir()
    new, chance, seen = max(files // 100, 1), random.Random(0), {}
    for number in range(files):
        (folder / f"{number:07}.jpg").write_bytes(b"photo")
    with closing(Database(url)) as database:
        name, retention = database.dialect.name, Retention(database)
        new_schedule(database, START, inputs=str(folder), settle_seconds=0, keep=f"{KEEP_DAYS}d")
        for number in range(1, nights + 1):
            moment = utc(START) + timedelta(days=number - 1, hours=2)
            job_id = night(database, moment, chance)
            counts = jobs.get(database, job_id).counts
            if (counts.ok, counts.reused) != (files, files - new if number > 1 else 0):
                sys.exit(f"night {number} ended with {counts}")
            retention.apply(moment + timedelta(hours=1))
            if name == "postgresql" and (number % 7 == 0 or number in (SETTLED, nights)):
                with database.read() as connection:
                    connection.commit()
                    connection.exec_driver_sql(
                        f"VACUUM (ANALYZE) {', '.join(Base.metadata.tables)}"
                    )
            if number in (1, KEEP_DAYS, SETTLED, 180, 270, nights):
                size = size_of(database) if database.file else compaction.size(database)
                print(f"{name}, night {number}: {size / 1e6:.2f} MB", flush=True)
            if number in (SETTLED, nights):
                seen[number] = size, costs(database, job_id, str(max(folder.iterdir())))
            for old in range((number - 1) * new, number * new):
                (folder / f"{old:07}.jpg").unlink()
                (folder / f"{old + files:07}.jpg").write_bytes(b"photo")
    (early_size, early), (late_size, late) = seen[min(seen)], seen[nights]
    unit = "steps" if name == "sqlite" else "pages"
    for query, (work, ms) in early.items():
        print(f"  {query:12} {work:7,} {unit}, {ms:5.1f} ms;", end=" ")
        print(f"at the end {late[query][0]:7,} {unit}, {late[query][1]:5.1f} ms")
    before, after = (sum(work for work, _ in each.values()) for each in (early, late))
    return late_size < MOST_GROWTH * early_size and after < MOST_GROWTH * before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=500)
    parser.add_argument("--nights", type=int, default=365)
    parser.add_argument("--only", choices=["sqlite", "postgresql"])
    options = parser.parse_args()
    scale, level = (options.files, options.nights), True
    with tempfile.TemporaryDirectory() as folder:
        if options.only != "postgresql":
            level &= measure(f"sqlite:///{folder}/skerry.db", Path(folder, "a"), *scale)
        if options.only != "sqlite":
            with Postgres() as server:
                level &= measure(server.new_database(), Path(folder, "b"), *scale)
    sys.exit(not level)


if __name__ == "__main__":
    main()
