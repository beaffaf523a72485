"""Jobs whose rows are written by the test, about real files."""

import hashlib
from dataclasses import replace

import cv2
import numpy as np
from sqlalchemy import update

from skerry.scheduler.jobs.planner import SourceNames
from skerry.schema.job import JobSpec
from skerry.storage.blobs import graphs
from skerry.storage.db.database import Clock
from skerry.storage.jobs import jobs
from skerry.storage.queue import commits, planning
from skerry.storage.tables import JobRow
from skerry.worker.media.sources import fingerprints
from tests.support.queue import DIGEST, PROVENANCE, claim


def job_with(database, rows, *, policy=None, roles=None, graph=None, **spec):
    """The id of an ended job. A row's source may be a path, or a URL with its secrets."""
    document = graph.to_json() if graph else "{}"
    digest = f"sha256:{hashlib.sha256(document.encode()).hexdigest()}" if graph else DIGEST
    with database.write() as connection:
        graphs.add(connection, digest, document)
        given = JobSpec(graph=digest, **spec)
        job_id = jobs.add(connection, given, queue="shown", policy=policy, roles=roles)
        # Or a service's beat could list its inputs first, and find none.
        connection.execute(update(JobRow).filter_by(id=job_id).values(listing_expires=Clock() + 60))
    public_name = SourceNames(database, job_id).source
    addresses = {public_name(str(row.source)): str(row.source) for row in rows}
    versions = fingerprints.current(addresses.values())
    planning.add_sources(
        database,
        job_id,
        dict.fromkeys(addresses),
        {},
        last=True,
        lease_seconds=60,
        addresses={name: address for name, address in addresses.items() if name != address},
        fingerprints={name: versions[address] for name, address in addresses.items()},
    )
    for row in rows:
        row.source = public_name(str(row.source))
    made = replace(PROVENANCE, graph_digest=digest)
    while lease := claim(database, queue="shown"):
        own = [row for row in rows if row.source in lease.sources]
        commits.commit(database, lease, commits.Outcome(own, made, len(lease.sources), 0.001))
    return job_id


def decoded(data):
    """BGR or BGRA, with no regard for EXIF."""
    return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
