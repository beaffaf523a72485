"""Jobs in a running service's database whose rows a test makes up. No worker takes them."""

from skerry.schema.job import JobSpec
from skerry.storage.blobs import graphs
from skerry.storage.jobs import jobs
from skerry.storage.queue import commits, leases
from skerry.storage.results.result_rows import NewResult
from tests.support.queue import DIGEST, PROVENANCE, add_sources

ROLES = {"labels": "labels", "scores": "scores"}


def found(source, *detections, frame=0, time=None, **outputs):
    """A row with no size, for which the page asks for no picture."""
    outputs |= {"labels": [x for x, _ in detections], "scores": [x for _, x in detections]}
    return NewResult(source, frame, time, outputs=outputs)


def failed(source, why):
    return NewResult(source, -1, error=f"{source}: {why}")


def store(database, rows, name="stored", *, waiting=()):
    """Returns the job's id. With sources that are still `waiting`, it has not ended."""
    with database.write() as connection:
        graphs.add(connection, DIGEST, "{}")
        job = jobs.add(connection, JobSpec(graph=DIGEST, name=name, roles=ROLES), queue="stored")
        jobs.change(connection, job, listing_expires=1e12)  # Or beat would list it.
    add_sources(database, job, [row.source for row in rows], last=False)
    while lease := leases.claim(database, "test", 60, job_id=job):
        its = [row for row in rows if row.source in lease.sources]
        commits.commit(database, lease, commits.Outcome(its, PROVENANCE, len(lease.sources), 1e-6))
    add_sources(database, job, waiting, last=True)
    return job
