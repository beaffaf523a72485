"""Jobs and commits made straight in the database, with no graph behind them."""

from skerry.schema.job import JobSpec
from skerry.storage.jobs import jobs
from skerry.storage.queue import commits, leases, planning
from skerry.storage.results.result_rows import NewResult, Provenance

DIGEST = "sha256:0"
PROVENANCE = Provenance(DIGEST, True, "cpu", "worker", {}, {})


def new_job(database, sources, *, queue="cpu", last=True, **spec):
    job = jobs.create(database, JobSpec(graph=DIGEST, **spec), "{}", queue=queue)
    add_sources(database, job.id, sources, last=last)
    return job.id


def add_sources(database, job_id, sources, *, last):
    return planning.add_sources(
        database, job_id, dict.fromkeys(sources), {}, last=last, lease_seconds=60
    )


def claim(database, worker="worker", *, seconds=60, queue="cpu"):
    return leases.claim(database, worker, seconds, queue=queue)


def commit(database, lease, *, seconds_each=0.001, **outputs):
    rows = [NewResult(source, 0, outputs=outputs) for source in lease.sources]
    outcome = commits.Outcome(rows, PROVENANCE, len(rows), seconds_each * len(rows))
    return commits.commit(database, lease, outcome)


def job_with_artifact(database, location):
    """The API gives an artifact only to a project that has a row with it."""
    new_job(database, names(1), queue="artifacts")
    output = {"artifact": location, "shape": [1], "dtype": "uint8"}
    commit(database, claim(database, queue="artifacts"), large=output)
    return location.rpartition("/")[2]


def names(count):
    return [f"/{number:05}.jpg" for number in range(count)]
