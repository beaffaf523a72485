"""Can one job feed a fleet? Run it as `make bench-fleet`.

`chunks` measures what a chunk costs PostgreSQL, `profile` splits that by statement, `workers` has a
crowd finish one job, and `retry` times the retry of scattered failures.
"""

import argparse
import os
import sys
from pathlib import Path

from benchmarks.fleet import chunk_cost, crowd, retries

CPU_SHARE, LOCK_SHARE, RETRY_SHARE = 1 / 4, 1 / 10, 0.15


def chunks(options: argparse.Namespace) -> list[str]:
    checkouts = [chunk_cost.HERE, *options.against]
    ours, *others = costs = chunk_cost.measure(checkouts, options.chunks, pooler=options.pooler)
    for checkout, cost in zip(checkouts, costs, strict=True):
        print(
            f"{checkout}: a chunk of {cost.rows:.1f} rows takes {cost.wall_ms:.1f} ms, costs the "
            f"server {cost.cpu_ms:.2f} ms of CPU, and locks its job for {cost.lock_ms:.2f} ms"
        )
    misses = []
    for other in others:
        cpu, lock = ours.cpu_ms / other.cpu_ms, ours.lock_ms / other.lock_ms
        print(f"CPU {cpu:.1%} (limit {CPU_SHARE:.0%}), lock {lock:.1%} (limit {LOCK_SHARE:.0%})")
        misses += ["the CPU time"] * (cpu > CPU_SHARE) + ["the lock"] * (lock > LOCK_SHARE)
    return misses


def profile(options: argparse.Namespace) -> list[str]:
    for checkout in (chunk_cost.HERE, *options.against):
        chunk_cost.profile(checkout, options.chunks)
    return []


def workers(options: argparse.Namespace) -> list[str]:
    run = crowd.run(options.workers, options.chunks_each)
    print(
        f"{run.workers} of {options.workers} workers committed {run.rows:,} rows in "
        f"{run.chunks:,} chunks and {run.seconds:.1f} s, asleep for {run.ideal_seconds:.0f}. "
        f"{run.expiries} leases expired. With renewals and a reader, a chunk cost the server "
        f"{run.cpu_ms:.1f} ms. The rows are {'exact' if run.exact else 'WRONG'}"
    )
    return [] if run.exact else ["exact rows"]


def retry(options: argparse.Namespace) -> list[str]:
    misses = []
    for name, (first, again) in retries.measure(options.items).items():
        print(
            f"{name}: {options.items:,} items took {first:.2f} s, and a retry of every tenth "
            f"{again:.2f} s: {again / first:.0%} (limit {RETRY_SHARE:.0%})"
        )
        misses += [f"the retry on {name}"] * (again / first > RETRY_SHARE)
    return misses


def main() -> None:
    parts = {part.__name__: part for part in (chunks, profile, workers, retry)}
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=parts, default=["chunks", "workers", "retry"])
    add(
        "--against",
        nargs="+",
        default=[],
        type=lambda path: Path(path).resolve(),
        metavar="CHECKOUT",
        help="other checkouts to measure in turns with this one, each with its .venv",
    )
    add("--chunks", type=int, default=500, help="how many to measure")
    add("--pooler", action="store_true", help="measure them through PgBouncer")
    add("--workers", type=int, default=250)
    add("--chunks-each", type=int, default=10, help="for each of the workers")
    add("--items", type=int, default=20_000, help="of the job that is retried")
    options = parser.parse_args()
    for name in [name for name in os.environ if name.startswith("SKERRY_")]:
        del os.environ[name]
    if misses := [miss for name in options.only for miss in parts[name](options)]:
        sys.exit(f"Missed: {'; '.join(misses)}")


if __name__ == "__main__":
    main()
