"""The faults, and a storm of them. The seed fixes their order, but not what each one interrupts."""

import time
from collections import Counter
from dataclasses import dataclass
from random import Random
from signal import SIGCONT, SIGSTOP

from redis import Redis

from skerry.storage.tables import ChunkRow
from tests.system.chaos.fleet import Fleet
from tests.system.chaos.workload import differences, lingering_graph, undisturbed_rows, write_media

LEASE_SECONDS = 2
ITEM_SECONDS = 0.015


def _stop_a_busy_worker(fleet, random, *conditions):
    """Stopped first and checked after, so that it cannot finish its chunk before the fault."""

    def caught():
        fleet.supply()
        if not (busy := list(fleet.in_hand(*conditions))):
            return None
        worker = busy[int(choice * len(busy))]
        worker.send_to_all(SIGSTOP)
        if worker in fleet.in_hand(*conditions):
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


def kinds_of_fault(postgres):
    kinds = [kill_a_child, kill_a_worker, freeze_a_child, freeze_a_worker]
    kinds += [flush_redis, restart_redis, restart_the_scheduler]
    return [*kinds, restart_postgresql, crash_postgresql] if postgres else kinds


@dataclass
class Aftermath:
    faults: Counter
    jobs: int
    rows: int
    differences: list


def storm(folder, postgres, *, seed, rounds):
    """Keep jobs running through each kind of fault, `rounds` times over, and check them all."""
    random, dealt, submitted = Random(seed), Counter(), []
    faults = kinds_of_fault(postgres) * rounds
    random.shuffle(faults)
    media = folder / "media"
    items = write_media(media)
    with Fleet(folder, postgres, lease_seconds=LEASE_SECONDS) as fleet:
        expected = undisturbed_rows(fleet, media, items)

        def busy():
            # Whichever chunk is in hand, more work waits behind it.
            if sum(not fleet.job(job).state.ended for job in submitted[-8:]) < 2:
                submitted.append(fleet.submit(lingering_graph(seconds=ITEM_SECONDS), media))
            return fleet.in_hand()

        fleet.supply = busy
        for fault in faults:
            # A new claim shows that work went on after the last fault, without help from this one.
            before = fleet.claims()
            fleet.wait(lambda c=before: busy() and fleet.claims() > c, f"work after {dealt}")
            time.sleep(random.uniform(0, 0.8))
            fleet.wait(busy, "a chunk in hand")
            fault(fleet, random)
            dealt[fault.__name__] += 1
        found = []
        for job_id in submitted:
            fleet.finish(job_id)
            found += differences(fleet, job_id, expected)
    return Aftermath(dealt, len(submitted), len(submitted) * len(expected), found)
