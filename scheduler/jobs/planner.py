"""Lists a job's inputs into chunks. Workers start on the first while the listing goes on."""

import logging
import time
from collections.abc import Callable
from typing import Any

from skerry.access.policy import confined
from skerry.errors import SkerryError, UnavailableError, cause
from skerry.scheduler.jobs.listing import SourceNames, list_job
from skerry.schema.job import JobSpec
from skerry.schema.records import JobState
from skerry.storage.db.database import Database
from skerry.storage.jobs import jobs
from skerry.storage.queue import planning, recovery
from skerry.worker.interface.inputs import Skipped

log = logging.getLogger(__name__)

LARGEST_CHUNK = 2000  # A worker takes from a chunk only what it can run in about a second.
LONGEST_SILENCE = 1.0


def plan(
    database: Database,
    job_id: str,
    spec: JobSpec,
    lease_seconds: float,
    added: Callable[[], None] = lambda: None,
) -> None:
    """Raises UnavailableError if it should be tried again. Any other fault fails the job.

    It calls `added` after each chunk.
    """
    with confined(jobs.policy_of(database, job_id)):
        _plan(database, job_id, spec, lease_seconds, added)


def _plan(
    database: Database, job_id: str, spec: JobSpec, lease_seconds: float, added: Callable[[], None]
) -> None:
    sources: dict[str, dict[str, Any] | None] = {}
    fingerprints: dict[str, str | None] = {}
    addresses: dict[str, str] = {}
    skipped: dict[str, str] = {}
    names = SourceNames(database, job_id)

    def flush(*, last: bool) -> bool:
        more = planning.add_sources(
            database,
            job_id,
            sources,
            skipped,
            fingerprints=fingerprints,
            addresses=addresses,
            last=last,
            lease_seconds=lease_seconds,
        )
        added()
        return more

    try:
        due = time.monotonic() + LONGEST_SILENCE
        for entry in list_job(database, job_id, spec):
            name = names.source(entry.source)
            if isinstance(entry, Skipped):
                skipped[name] = entry.reason
            else:
                sources.setdefault(name, names.columns(entry.columns))
                fingerprints.setdefault(name, entry.fingerprint)
                if name != entry.source:
                    addresses.setdefault(name, entry.source)
            if len(sources) + len(skipped) == LARGEST_CHUNK or time.monotonic() > due:
                if not flush(last=False):
                    return
                sources.clear()
                fingerprints.clear()
                addresses.clear()
                skipped.clear()
                due = time.monotonic() + LONGEST_SILENCE
        flush(last=True)
    except UnavailableError as error:
        recovery.explain_wait(database, job_id, str(error))
        raise
    except Exception as error:
        if not isinstance(error, SkerryError):
            log.exception("listing the inputs failed", extra={"job": job_id})
        jobs.end(database, job_id, JobState.FAILED, f"cannot list the inputs: {cause(error)}")
