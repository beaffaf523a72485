"""Lists a job's inputs into chunks. Workers start on the first while the listing goes on.

Rows name their sources with no URL's secrets.
A schedule's run also gets what earlier runs left, and leaves what is still being written.
"""

import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any

from skerry.access.policy import confined, refusal, require
from skerry.access.url_secrets import hide_in_data, hide_in_url
from skerry.access.urls import is_remote, redacted
from skerry.errors import JobError, SkerryError, UnavailableError, cause
from skerry.scheduler.jobs.chaining import list_chained
from skerry.schema.job import JobSpec
from skerry.schema.records import JobState
from skerry.storage.db.database import Database
from skerry.storage.jobs import jobs, url_secrets
from skerry.storage.queue import planning, recovery
from skerry.storage.schedules import run_files
from skerry.worker.interface.inputs import (
    Found,
    Skipped,
    check_inputs,
    is_being_written,
    list_inputs,
    location_of,
)

log = logging.getLogger(__name__)

LARGEST_CHUNK = 2000  # A worker takes from a chunk only what it can run in about a second.
LONGEST_SILENCE = 1.0
_GAPS_SHOWN = 5
_UNSETTLED = "it is still being written, and is left for the schedule's next run"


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
        files = list_job(database, job_id, spec) if spec.inputs else ()
        for entry in chain(list_chained(database, spec), files):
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


def list_job(database: Database, job_id: str, spec: JobSpec) -> Iterator[Found | Skipped]:
    """A job that no schedule started has just its inputs."""
    settle = run_files.settle_seconds(database, job_id)
    if settle is None:
        yield from list_inputs(spec)
        return
    gaps = _gaps(spec)
    earlier = run_files.take_deferred(database, job_id)
    deferred: run_files.Deferred = {}
    names = SourceNames(database, job_id)
    closed = 0
    # One that is no longer allowed would fail this run, and so stay to fail the next.
    owed = [source for source in earlier if not refusal(location_of(source))]
    for entry in list_inputs(spec.model_copy(update={"inputs": (*spec.inputs, *owed)})):
        if isinstance(entry, Skipped):
            # Nobody watches a nightly job, so its run must say what the service's limits cost it.
            if entry.reason == refusal(entry.source):
                closed += 1
                if closed <= _GAPS_SHOWN:
                    gaps.append(f"left out {redacted(entry.source)}: {entry.reason}")
            yield entry
            continue
        entry = replace(entry, columns=entry.columns or earlier.get(entry.source))
        if entry.source in deferred or is_being_written(entry, settle):
            deferred.setdefault(entry.source, names.columns(entry.columns))
            yield Skipped(entry.source, _UNSETTLED)
        else:
            yield entry
    if closed > _GAPS_SHOWN:
        gaps.append(f"and {closed - _GAPS_SHOWN:,} more that are not allowed")
    run_files.end_listing(database, job_id, deferred, "; ".join(gaps) or None)


def _gaps(spec: JobSpec) -> list[str]:
    """What is wrong with the inputs that are missing, empty or unreadable.

    One that is not allowed fails the run, as it would a submission.
    """
    gaps = []
    for location in spec.inputs:
        require("inputs", location_of(location))
        try:
            check_inputs(spec.model_copy(update={"inputs": (location,)}))
        except JobError as error:
            gaps.append(str(error).removeprefix("inputs: ").partition(". Skerry looks for")[0])
    if len(gaps) > _GAPS_SHOWN:
        gaps[_GAPS_SHOWN:] = [f"and {len(gaps) - _GAPS_SHOWN} more inputs"]
    return gaps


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
