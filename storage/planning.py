"""Writes a job's sources and chunks as they are listed. It is safe to list a job twice."""

from collections.abc import Sequence

from sqlalchemy import insert, select, update

from skerry.spec import JobSpec
from skerry.storage import jobs
from skerry.storage.database import Clock, Database
from skerry.storage.tables import ChunkRow, JobRow, SourceRow


def claim_unlisted(database: Database, lease_seconds: float) -> tuple[str, JobSpec] | None:
    """Lease the listing of the service's oldest job that nobody is listing."""
    free = (
        JobRow.state.in_(jobs.ACTIVE),
        JobRow.queue.is_not(None),
        JobRow.listed.is_(False),
        JobRow.listing_expires < Clock(),
    )
    with database.read() as connection:
        job_id = connection.scalar(select(JobRow.id).where(*free).order_by(JobRow.created_at))
    if job_id is None:
        return None
    with database.write() as connection:
        spec = connection.scalar(
            update(JobRow)
            .where(JobRow.id == job_id, *free)
            .values(listing_expires=Clock() + lease_seconds)
            .returning(JobRow.spec)
        )
    return None if spec is None else (job_id, JobSpec.parse(spec))


def add_sources(
    database: Database,
    job_id: str,
    sources: Sequence[str],
    *,
    skipped: int,
    last: bool,
    lease_seconds: float,
) -> bool:
    """Make a chunk of those sources that are new to the job. Returns whether to go on listing."""
    with database.write() as connection:
        job = jobs.lock_active(connection, job_id)
        if job is None or job.listed:
            return False
        seen = select(SourceRow.source).where(
            SourceRow.job_id == job_id, SourceRow.source.in_(sources)
        )
        old = set(connection.scalars(seen))
        new = [source for source in dict.fromkeys(sources) if source not in old]
        start, stop = job.sources, job.sources + len(new)
        if new:
            connection.execute(
                insert(SourceRow),
                [{"job_id": job_id, "number": n, "source": s} for n, s in enumerate(new, start)],
            )
            connection.execute(insert(ChunkRow).values(job_id=job_id, start=start, stop=stop))
        jobs.change(
            connection,
            job_id,
            sources=stop,
            skipped=skipped,
            listed=last,
            listing_expires=Clock() + lease_seconds,
        )
        jobs.finish_if_done(connection, job_id)
        return not last
