"""Jobs whose vectors are written by the test."""

import numpy as np

from skerry.scheduler.jobs.planner import plan
from skerry.scheduler.jobs.submission import submit
from skerry.schema.job import JobSpec
from skerry.storage.jobs import jobs
from skerry.storage.queue import commits, planning
from skerry.storage.results.result_rows import NewResult
from tests.support.queue import DIGEST, PROVENANCE, claim


def unit_vectors(count, length=16, seed=0):
    vectors = np.random.default_rng(seed).standard_normal((count, length), np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def embedded(source, vector, frame=0, time=None, size=(64, 48), **more):
    outputs = {"embedding": np.asarray(vector, np.float32).tolist(), **more}
    return NewResult(source, frame, time, *size, outputs=outputs)


def start_job(database, *, packed=True, roles=None, **spec):
    """Without `packed` it is a job of the user's own graph, whose vectors are JSON."""
    task = {"task": "embed", "resolved": True} if packed else {}
    roles = {"embedding": "embedding"} if roles is None else roles
    given = JobSpec(graph=DIGEST, **task, **spec)
    return jobs.create(database, given, '{"outputs": []}', queue="vectors", roles=roles).id


def add_rows(database, job_id, rows, *, last=True, columns=None):
    sources = {row.source: (columns or {}).get(row.source) for row in rows}
    planning.add_sources(database, job_id, sources, {}, last=last, lease_seconds=60)
    while lease := claim(database, queue="vectors"):
        own = [row for row in rows if row.source in set(lease.sources)]
        commits.commit(database, lease, commits.Outcome(own, PROVENANCE, len(lease.sources), 1e-6))
    return job_id


def job_of(database, rows, *, columns=None, **spec):
    return add_rows(database, start_job(database, **spec), rows, columns=columns)


def run_embed(local_jobs, model, **job):
    """The real task, in this process."""
    spec = JobSpec.parse({"task": "embed", "model": str(model), "inputs": local_jobs.photos, **job})
    job_id = submit(local_jobs.database, spec, queue=None).id
    plan(local_jobs.database, job_id, jobs.spec_of(local_jobs.database, job_id), 60)
    return local_jobs.finish(job_id)
