"""Does all that a worker asks of the database for a chunk, and computes nothing.

It is run as a script in the checkout to be measured, which may be an earlier release. So it reaches
Skerry only through that checkout's `tests.support.queue`.
"""

import sys
import zlib

from tests.support import queue

ROWS = 32
WARM_UP = 20  # Chunks. They grow to their size, and the server's caches fill.
LISTED_AT_ONCE = 2000
COMPUTATION = "0" * 64


def fill(database, chunks: int) -> None:
    """A job that is so much longer that no client meets its small last chunks."""
    job_id, count = queue.new_job(database, [], last=False), 2 * ROWS * (chunks + WARM_UP)
    for start in range(0, count, LISTED_AT_ONCE):
        stop = min(start + LISTED_AT_ONCE, count)
        names = [f"/photos/{number // 1000:04}/{number:07}.jpg" for number in range(start, stop)]
        versions = dict.fromkeys(names, "4096:1:1")
        queue.planning.add_sources(
            *(database, job_id, dict.fromkeys(names), {}),
            fingerprints=versions,
            last=stop == count,
            lease_seconds=60,
        )


def finish(database, lease, seconds: float) -> bool:
    """Look for earlier results, find none, and commit new ones that later jobs may reuse."""
    reuse, sources = queue.commits.reuse, lease.sources
    if hasattr(reuse, "versions"):
        reuse.find(database, reuse.keys(COMPUTATION, lease, sources))
    else:  # A release that copies rows.
        reuse.find(database, COMPUTATION, sources)
    rows = [queue.NewResult(name, 0, outputs={"mean": [1.5] * 4}) for name in sources]
    timings = [
        {"name": "decode", "backend": None, "seconds": seconds / 2},
        {"name": "mean", "backend": "cpu", "seconds": seconds / 2},
    ]
    versions = dict.fromkeys(sources, "4096:1:1")
    offered = reuse.Reuse(COMPUTATION, {}, versions)
    if hasattr(offered, "checksums"):  # The first release has none.
        offered.checksums.update({name: f"{zlib.crc32(name.encode()):016x}" for name in sources})
    made = queue.commits.Outcome(
        rows, queue.PROVENANCE, len(rows), seconds, timings, reused=offered
    )
    return queue.commits.commit(database, lease, made)


def work(database, chunks: int) -> int:
    """Returns the number of rows."""
    rows = 0
    for _ in range(chunks):
        lease = queue.claim(database)
        # The reported pace is what makes the next claim take this many rows.
        if not finish(database, lease, len(lease.sources) / ROWS):
            sys.exit("a commit was refused")
        rows += len(lease.sources)
    return rows


def main() -> None:
    """Each line of input is a number of chunks to run, and is answered with that of their rows."""
    url, chunks = input(), int(input())
    database = queue.jobs.Database(url)
    fill(database, chunks)
    print(work(database, WARM_UP), flush=True)
    for line in sys.stdin:
        print(work(database, int(line)), flush=True)
    database.close()


if __name__ == "__main__":
    main()
