"""`make chaos`: many faults on both databases at once, then the time to recover from a kill."""

import argparse
import math
import shutil
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from pathlib import Path

from tests.support.photos import write_images
from tests.support.postgres import Postgres
from tests.system.chaos.faults import kinds_of_fault, storm
from tests.system.chaos.fleet import Fleet
from tests.system.chaos.workload import lingering_graph

DATABASES = ("SQLite", "PostgreSQL")
RECOVERY_LIMIT = 30.0


def recovery_seconds(folder, postgres):
    """With default settings, from a kill until the chunk is claimed again."""
    photos, gates = folder / "photos", folder / "gates"
    write_images(photos, 1)
    gates.mkdir()
    (gates / "0").touch()
    with Fleet(folder, postgres) as fleet:
        fleet.submit(lingering_graph(gates=str(gates)), photos)
        kills = {"child": _kill_the_child, "whole worker": _kill_the_host}
        return {victim: _seconds_to_recover(fleet, kill) for victim, kill in kills.items()}


def _kill_the_child(_, worker):
    worker.pool()[0].kill()


def _kill_the_host(fleet, worker):
    """Its beat goes first, or that would report the death before the lease expires."""
    for member in (*fleet.all("beat"), worker):
        if member.home == worker.home:
            fleet.remove(member)


def _seconds_to_recover(fleet, kill):
    (worker,) = fleet.wait(fleet.in_hand, "the chunk to be claimed")
    claims, started = fleet.claims(), time.monotonic()
    kill(fleet, worker)
    fleet.wait(lambda: fleet.claims() > claims, "the chunk to be claimed again")
    return time.monotonic() - started


def _run_on(database, folder, seed, rounds):
    with Postgres() if database == "PostgreSQL" else nullcontext() as postgres:
        aftermath = storm(folder / "storm", postgres, seed=seed, rounds=rounds)
        return aftermath, recovery_seconds(folder / "recovery", postgres)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200, help="at least so many in all")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rounds = math.ceil(options.faults / len(kinds_of_fault(False) + kinds_of_fault(True)))
    folder = Path(tempfile.mkdtemp(prefix="skerry-chaos-"))
    print(f"Seed {options.seed}. The logs are in {folder}, and stay if a check fails.", flush=True)
    total, problems = Counter(), []
    with ProcessPoolExecutor(len(DATABASES)) as pool:
        runs = {d: pool.submit(_run_on, d, folder / d, options.seed, rounds) for d in DATABASES}
        for database, run in runs.items():
            aftermath, recovery = run.result()
            total += aftermath.faults
            problems += aftermath.differences
            print(f"\n{database}: {aftermath.jobs} jobs, {aftermath.rows} rows")
            for kind, times in sorted(aftermath.faults.items()):
                print(f"  {times:4}  {kind.replace('_', ' ')}")
            for victim, seconds in recovery.items():
                print(f"  a killed {victim}'s chunk ran again after {seconds:.1f} s", flush=True)
                if seconds > RECOVERY_LIMIT:
                    problems.append(f"{database}, {victim}: the limit is {RECOVERY_LIMIT:.0f} s")
    print(f"\n{total.total()} faults, {len(problems)} problems", *problems[:50], sep="\n")
    if problems:
        sys.exit(1)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
