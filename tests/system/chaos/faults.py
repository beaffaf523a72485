"""The faults, and a storm of them. The seed fixes their order, but not what each one interrupts."""

import time
from collections import Counter
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count, cycle
from random import Random
from signal import SIGCONT, SIGSTOP

from redis import Redis

from skerry.errors import UnavailableError
from skerry.scheduler.exports.delivering import deliver
from skerry.scheduler.schedules.retention import Retention
from skerry.storage.blobs.artifacts import ArtifactStore
from skerry.storage.db.database import now
from skerry.storage.gc import collection, deletion
from skerry.storage.jobs import exports
from skerry.storage.projects import projects
from skerry.storage.tables import ChunkRow
from tests.system.chaos import disk
from tests.system.chaos.fleet import Fleet
from tests.system.chaos.nightly import Nightly
from tests.system.chaos.workload import (
    differences,
    leaks,
    leftovers,
    lingering_graph,
    misdeliveries,
    tracking_jobs,
    undisturbed_rows,
    write_media,
)

LEASE_SECONDS = 2
ITEM_SECONDS = 0.015
PROJECTS = ("red", "blue")  # The schedule is in the default one.


def _stop_a_busy_worker(fleet, random, *conditions):
    """Stopped first and checked after, so that it cannot finish its chunk before the fault."""

    def caught():
        fleet.supply()
        if not (busy := list(fleet.in_hand(*conditions))):
            return None
        worker = busy[int(choice * len(busy))]
        worker.send_to_all(SIGSTOP)
        # The lease of a child that an earlier fault has killed may outlast an outage.
        if worker in fleet.in_hand(*conditions) and worker.pool():
            return worker
        return worker.send_to_all(SIGCONT)

    choice = random.random()
    return fleet.wait(caught, "a worker with a chunk")


def kill_a_child(fleet, random):
    # An item that is in hand at death after death is rightly failed as their cause.
    worker = _stop_a_busy_worker(fleet, random, ChunkRow.suspects.is_(None))
    (child,) = worker.pool()
    child.kill()
    worker.send_to_all(SIGCONT)


def kill_a_worker(fleet, random):
    fleet.replace(_stop_a_busy_worker(fleet, random))


def freeze_a_worker(fleet, random):
    worker = _stop_a_busy_worker(fleet, random)
    time.sleep(fleet.lease_seconds + random.uniform(0.3, 1.5))
    worker.send_to_all(SIGCONT)


def freeze_a_child(fleet, random):
    worker = _stop_a_busy_worker(fleet, random)
    worker.process.send_signal(SIGCONT)
    time.sleep(fleet.lease_seconds + random.uniform(0.3, 1.5))
    worker.send_to_all(SIGCONT)


def flush_redis(fleet, _):
    with Redis.from_url(fleet.broker_url) as redis:
        redis.flushall()


def restart_redis(fleet, random):
    fleet.kill_redis()
    time.sleep(random.uniform(0, 1))
    fleet.start_redis()


def restart_the_scheduler(fleet, _):
    for beat in fleet.all("beat"):
        fleet.replace(beat)


def restart_postgresql(fleet, _):
    fleet.postgres.restart()


def crash_postgresql(fleet, random):
    fleet.postgres.kill()
    time.sleep(random.uniform(0, 1.5 * fleet.lease_seconds))
    fleet.postgres.start()


class _Mortal:
    """A database whose user dies after so many transactions, in the middle of the next."""

    def __init__(self, database, writes):
        self._database, self.writes = database, writes

    def __getattr__(self, name):
        return getattr(self._database, name)

    @contextmanager
    def write(self):
        with self._database.write() as connection:
            yield connection
            self.writes -= 1
            if self.writes < 0:
                raise UnavailableError("died in a transaction")


def interrupt_retention(fleet, random):
    """Beat deletes too quickly to be caught at it, so this takes its place. Beat must finish."""
    writes = random.randint(1, 12)

    def died():
        fleet.supply()
        Retention(mortal := _Mortal(fleet.database, writes)).apply(now())
        return mortal.writes < 0

    fleet.wait(died, "a run to expire")


def interrupt_a_delivery(fleet, random):
    """Likewise. It dies before it begins, with its draft written, or with its file in place."""
    writes = random.randint(0, 2)

    def claim():
        """Again and again, or on a busy machine the beats would always be first."""
        for _ in range(50):
            if attempt := exports.claim(fleet.database, fleet.lease_seconds):
                return attempt
            time.sleep(0.02)
        return None

    def died():
        fleet.supply()
        if not (attempt := claim()):
            return False
        with suppress(UnavailableError):
            deliver(fleet.settings, mortal := _Mortal(fleet.database, writes), attempt)
        return mortal.writes < 0

    fleet.wait(died, "an export to be due")


def collect_garbage(fleet, random):
    store = ArtifactStore(str(fleet.artifacts))
    collection.collect(fleet.database, store, None, dry_run=False, compact=random.random() < 0.5)


def fill_the_disk(fleet, random):
    """To the last byte, so that writes fail, or only so far that work should pause."""
    with disk.filled(fleet.disk, random.choice([0, 0, 100_000, 20_000_000])) as take_the_rest:
        for _ in range(random.randint(5, 25)):
            time.sleep(0.1)
            take_the_rest()


def kinds_of_fault(postgres, small_disk):
    kinds = [kill_a_child, kill_a_worker, freeze_a_child, freeze_a_worker]
    kinds += [flush_redis, restart_redis, restart_the_scheduler]
    kinds += [
        interrupt_retention,
        interrupt_a_delivery,
        collect_garbage,
        *[fill_the_disk] * small_disk,
    ]
    return [*kinds, restart_postgresql, crash_postgresql] if postgres else kinds


@dataclass
class Aftermath:
    faults: Counter = field(default_factory=Counter)
    jobs: int = 0
    rows: int = 0
    differences: list = field(default_factory=list)


def storm(folder, postgres, *, seed, rounds, small_disk):
    """Keep jobs running through each kind of fault, `rounds` times over, and check them all."""
    random, found, running = Random(seed), Aftermath(), {}
    faults = kinds_of_fault(postgres, small_disk) * rounds
    random.shuffle(faults)
    media = folder / "media"
    items = write_media(media)
    with Fleet(folder, postgres, lease_seconds=LEASE_SECONDS, small_disk=small_disk) as fleet:
        expected = undisturbed_rows(fleet, media, items)
        nightly = Nightly(fleet, folder / "nightly", expected)
        ordered, rendered = tracking_jobs(fleet, media, items, ITEM_SECONDS)
        turns = cycle([ordered, (lingering_graph(seconds=ITEM_SECONDS), expected), rendered])
        numbers = count()
        with fleet.database.write() as connection:
            for project in PROJECTS:
                projects.ensure(connection, project)

        def check_the_ended():
            for job_id in [job for job in running if fleet.job(job).state.ended]:
                rows, project, file = running.pop(job_id)
                found.differences += differences(fleet, job_id, rows)
                found.differences += misdeliveries(fleet, job_id, file, rows)
                found.differences += leaks(fleet, job_id, project, ("default", *PROJECTS))
                found.jobs, found.rows = found.jobs + 1, found.rows + len(expected)
                deletion.delete_job(fleet.database, job_id)
            return not running

        def busy():
            nightly.tend()
            # Whichever chunk is in hand, more work waits behind it.
            if sum(fleet.job(job).exported.state == "waiting" for job in running) < 2:
                (graph, rows), number = next(turns), next(numbers)
                project, file = PROJECTS[number % 2], folder / f"exports/{number}/rows.jsonl"
                job_id = fleet.submit(graph, media, project, export=str(file))
                running[job_id] = rows, project, file
            return fleet.in_hand()

        fleet.supply = busy
        for fault in faults:
            # A new claim shows that work went on after the last fault, without help from this one.
            before = fleet.claims()
            fleet.wait(lambda c=before: busy() and fleet.claims() - c, f"work after {found.faults}")
            check_the_ended()
            time.sleep(random.uniform(0, 0.3))
            fleet.wait(busy, "a chunk in hand")
            fault(fleet, random)
            found.faults[fault.__name__] += 1
        fleet.wait(check_the_ended, "the last jobs")
        nightly.finish()
        found.jobs, found.rows = found.jobs + nightly.runs, found.rows + nightly.rows
        collection.collect(fleet.database, ArtifactStore(str(fleet.artifacts)), "0s", dry_run=False)
        found.differences += nightly.differences + leftovers(fleet)
    return found
