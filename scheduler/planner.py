"""Lists a job's inputs into chunks. Workers start on the first while the listing goes on."""

import logging
import time

from skerry.errors import SkerryError, UnavailableError, cause
from skerry.records import JobState
from skerry.spec import JobSpec
from skerry.storage import jobs, planning
from skerry.storage.database import Database
from skerry.worker.media.sources import Listing

log = logging.getLogger(__name__)

LARGEST_CHUNK = 2000  # A worker takes from a chunk only what it can run in about a second.
LONGEST_SILENCE = 1.0


def plan(database: Database, job_id: str, spec: JobSpec, lease_seconds: float) -> None:
    """Raises UnavailableError if it should be tried again. Any other fault fails the job."""
    listing = Listing(spec.inputs)
    batch: list[str] = []

    def flush(*, last: bool) -> bool:
        return planning.add_sources(
            database, job_id, batch, skipped=listing.skipped, last=last, lease_seconds=lease_seconds
        )

    try:
        due = time.monotonic() + LONGEST_SILENCE
        for source in listing:
            batch.append(source)
            if len(batch) == LARGEST_CHUNK or time.monotonic() > due:
                if not flush(last=False):
                    return
                batch.clear()
                due = time.monotonic() + LONGEST_SILENCE
        flush(last=True)
    except UnavailableError:
        raise
    except Exception as error:
        if not isinstance(error, SkerryError):
            log.exception("listing the inputs of job %s failed", job_id)
        jobs.end(database, job_id, JobState.FAILED, f"cannot list the inputs: {cause(error)}")
