from collections import Counter
from contextlib import closing

import pytest

from skerry.access.projects import Actor, acting
from skerry.schema.job import JobSpec
from skerry.schema.records import JobState
from skerry.storage.blobs import graphs
from skerry.storage.db.database import Database
from skerry.storage.jobs import jobs
from skerry.storage.projects import projects
from skerry.storage.queue import leases, planning


@pytest.fixture
def database(database_url):
    with closing(Database(database_url)) as opened:
        yield opened


def queue(database, project, count, *, chunks=1, priority=0):
    spec = JobSpec(graph="sha256:0", priority=priority)
    with acting(Actor(project)), database.write() as connection:
        projects.ensure(connection, project)
        graphs.add(connection, "sha256:0", "{}")
        for _ in range(count):
            job = jobs.add(connection, spec, queue="cpu")
            for number in range(chunks):
                planning.add_chunks(connection, job, [number])
    return job


def claim(database):
    return leases.claim(database, "worker", 60, queue="cpu")


def test_one_job_gets_half_of_the_workers_beside_a_thousand(database):
    queue(database, "bulk", 1000)
    at_work = [claim(database) for _ in range(8)]
    queue(database, "shop", 1, chunks=20)

    for _ in range(12):  # The chunks of `bulk` are short, so its workers are free more often.
        done = next(lease for lease in at_work if lease.job.project == "bulk")
        jobs.end(database, done.job_id, JobState.CANCELLED)
        at_work[at_work.index(done)] = claim(database)

    assert Counter(lease.job.project for lease in at_work) == {"bulk": 4, "shop": 4}


def test_a_single_worker_serves_projects_in_turn(database):
    for project, count in (("bulk", 20), ("shop", 3), ("default", 3)):
        queue(database, project, count)
    served = []

    for _ in range(9):
        served.append((lease := claim(database)).job.project)
        jobs.end(database, lease.job_id, JobState.CANCELLED)

    assert Counter(served) == {"bulk": 3, "shop": 3, "default": 3}


def test_a_higher_priority_comes_before_the_shares(database):
    queue(database, "bulk", 3)
    queue(database, "shop", 1, chunks=3, priority=1)

    assert [claim(database).job.project for _ in range(4)] == ["shop", "shop", "shop", "bulk"]


def test_a_projects_job_is_listed_without_waiting_for_all_of_anothers(database):
    queue(database, "bulk", 50)
    single = queue(database, "shop", 1)

    assert planning.claim_unlisted(database, 60)[0] == single
