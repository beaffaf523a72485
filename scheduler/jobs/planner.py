"""Lists a job's inputs into chunks. Workers start on the first while the listing goes on.

Rows name their sources with no URL's secrets.
"""

import logging
import time
from collections.abc import Callable
from functools import cached_property
from itertools import chain
from typing import Any

from skerry.access.policy import confined
from skerry.access.url_secrets import hide_in_data, hide_in_url
from skerry.access.urls import is_remote
from skerry.errors import SkerryError, UnavailableError, cause
from skerry.scheduler.jobs.chaining import list_chained
from skerry.scheduler.jobs.day_listing import list_run
from skerry.schema.job import JobSpec
from skerry.schema.records import JobState
from skerry.storage.db.database import Database
from skerry.storage.jobs import jobs, url_secrets
from skerry.storage.projects.projects import acting_for
from skerry.storage.queue import planning, recovery
from skerry.worker.interface.inputs import (
    Skipped,
    list_inputs,
    location_of,
)

log = logging.getLogger(__name__)

LARGEST_CHUNK = 2000  # A worker takes from a chunk only what it can run in a few seconds.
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
    with acting_for(database, job_id), confined(jobs.policy_of(database, job_id)):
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
        if len(sources) + len(skipped) == LARGEST_CHUNK:  # A long listing could fill the disk.
            database.require_room()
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
        entries = list_run(database, job_id, spec)
        for entry in entries or chain(list_chained(database, spec), list_inputs(spec)):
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


class SourceNames:
    """What rows call their sources, and show of their columns, in one listing of a job."""

    def __init__(self, database: Database, job_id: str) -> None:
        self._database, self._job_id = database, job_id

    def source(self, source: str) -> str:
        """Distinct for distinct sources, and the same in every job of a database."""
        if not is_remote(source):
            return source
        location = location_of(source)
        name = hide_in_url(location, self._key) + source[len(location) :]
        return name if name == source else self._earlier.get(source, name)

    def columns(self, columns: dict[str, Any] | None) -> dict[str, Any] | None:
        return columns and hide_in_data(columns, self._key)

    @cached_property
    def _key(self) -> bytes:
        return url_secrets.key(self._database)

    @cached_property
    def _earlier(self) -> dict[str, str]:
        """An older release may have begun the job with other names. A source must not get two."""
        return planning.names_of_urls(self._database, self._job_id)
