"""`make chaos`: many faults on both databases at once, then the time to recover from a kill."""

import argparse
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import nullcontext
from pathlib import Path

from tests.support.photos import write_images
from tests.support.postgres import Postgres
from tests.system.chaos import disk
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
    fleet.wait(lambda: fleet.claims() - claims, "the chunk to be claimed again")
    return time.monotonic() - started


def _on(database, run, folder, **options):
    with Postgres() if database == "PostgreSQL" else nullcontext() as postgres:
        return run(folder, postgres, **options)


def _options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200, help="at least so many in all")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--fleets", type=int, default=1, help="at once, on each database")
    parser.add_argument("--only", choices=DATABASES)
    parser.add_argument("--no-recovery", action="store_true", help="do not time the recovery")
    parser.add_argument("--small-disk", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not options.small_disk:
        with tempfile.TemporaryDirectory() as folder:
            can_mount = disk.can_be_had(folder)
        if can_mount:
            again = [sys.executable, "-m", __spec__.name, *sys.argv[1:], "--small-disk"]
            os.execvp(disk.UNSHARED[0], [*disk.UNSHARED, *again])
        print("This system gives no mount namespace, so no disk is filled.")
    return options


def main():
    options = _options()
    databases, small_disk = [options.only] if options.only else DATABASES, options.small_disk
    kinds = sum(len(kinds_of_fault(each == "PostgreSQL", small_disk)) for each in databases)
    alike = {"rounds": math.ceil(options.faults / kinds / options.fleets), "small_disk": small_disk}
    folder = Path(tempfile.mkdtemp(prefix="skerry-chaos-"))
    print(f"Seed {options.seed}. The logs are in {folder}, and stay if a check fails.", flush=True)
    total, problems = Counter(), []
    fleets = enumerate(databases * options.fleets, options.seed)
    with ProcessPoolExecutor(len(databases) * options.fleets) as pool:
        storms = {
            pool.submit(_on, name, storm, folder / str(seed), seed=seed, **alike): name
            for seed, name in fleets
        }
        for run in as_completed(storms):
            if error := run.exception():  # The other fleets' findings must not be lost with it.
                traceback.print_exception(error)
                problems.append(f"a fleet on {storms[run]} stopped: {error!r}")
                continue
            aftermath = run.result()
            total += aftermath.faults
            problems += aftermath.differences
            print(f"\n{storms[run]}: {aftermath.jobs} jobs, {aftermath.rows} rows")
            for kind, times in sorted(aftermath.faults.items()):
                print(f"  {times:4}  {kind.replace('_', ' ')}", flush=True)
        timed = [] if options.no_recovery else databases
        kills = {name: pool.submit(_on, name, recovery_seconds, folder / name) for name in timed}
        for name, run in kills.items():
            for victim, seconds in run.result().items():
                print(f"{name}: a killed {victim}'s chunk ran again after {seconds:.1f} s")
                if seconds > RECOVERY_LIMIT:
                    problems.append(f"{name}, {victim}: the limit is {RECOVERY_LIMIT:.0f} s")
    print(f"\n{total.total()} faults, {len(problems)} problems", *problems[:50], sep="\n")
    if problems:
        sys.exit(1)
    for mounted in folder.glob("*/disk"):
        subprocess.run(["umount", "--lazy", mounted], check=True)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
