"""Parts of the service die in the middle of a job."""

import os
import sqlite3
from contextlib import closing

import pytest
from redis import Redis

import skerry
from tests.support.photos import means_of, slow_mean_graph, write_images
from tests.support.processes import Service, alive, wait_until


@pytest.fixture(scope="module")
def victim(tmp_path_factory):
    home = tmp_path_factory.mktemp("faults") / "home"
    with Service(home, env={"SKERRY_LEASE_SECONDS": "2"}) as started:
        yield started


def kill_a_child(service):
    service.pool()[0].kill()


def kill_the_whole_worker(service):
    service.find("skerry worker")[0].kill()


def flush_redis(service):
    with Redis.from_url(service.broker_url) as redis:
        redis.flushall()


def kill_redis_the_api_and_beat(service):
    for name in ("redis-server", "skerry api", "skerry beat"):
        service.find(name)[0].kill()


@pytest.mark.parametrize(
    "fault", [kill_a_child, kill_the_whole_worker, flush_redis, kill_redis_the_api_and_beat]
)
def test_each_file_ends_with_one_row_after(fault, victim, tmp_path):
    expected = write_images(tmp_path / "photos", 30 * min(os.cpu_count(), 8))
    with skerry.Client(victim.url, victim.token) as client:
        states = client.watch(client.submit(slow_mean_graph(), tmp_path / "photos").id)
        next(job for job in states if job.counts.ok)

        fault(victim)

        *_, job = states
        assert job.state == "succeeded"
        assert means_of(client.results(job.id)) == expected


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="this system has no affinity")
def test_a_replacement_child_takes_the_core_of_the_dead_one(victim):
    expected = [[core] for core in sorted(os.sched_getaffinity(0))]

    def all_pinned():
        return sorted(child.cpu_affinity() for child in victim.pool()) == expected

    wait_until(all_pinned, "the first children")
    dead = victim.pool()[-1]
    dead.kill()
    wait_until(lambda: not alive(dead), "the child to die")

    assert wait_until(all_pinned, "its replacement")


def test_sigterm_lets_a_worker_commit_the_chunks_in_hand(home, tmp_path):
    expected = write_images(tmp_path / "photos", 30)
    with Service(home, "--processes", 1) as victim, skerry.Client() as client:
        states = client.watch(client.submit(slow_mean_graph(), tmp_path / "photos").id)
        next(job for job in states if job.counts.ok)

        victim.find("skerry worker")[0].terminate()

        *_, job = states
        assert means_of(client.results(job.id)) == expected
    with closing(sqlite3.connect(victim.home / "skerry.db")) as sql:
        claims = sql.execute("SELECT max(token) FROM chunks WHERE job_id = ?", [job.id]).fetchone()
    assert claims == (1,)  # No chunk had to be claimed a second time.
