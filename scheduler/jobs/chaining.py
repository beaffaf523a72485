"""Inputs that are the rows of earlier jobs."""

import heapq
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

from skerry.access.urls import is_remote
from skerry.errors import JobError, NotFoundError, UsageError
from skerry.schema.job import JobSpec
from skerry.schema.selections import JobInput
from skerry.storage.db.database import Database
from skerry.storage.jobs import jobs
from skerry.storage.results import origins, result_rows
from skerry.worker.interface.inputs import Found, Skipped, with_options
from skerry.worker.interface.local_files import chosen_frames


def check_chained(database: Database, spec: JobSpec) -> None:
    """A selection may be empty, but it must be final, and one that its job can answer."""
    for wanted in spec.from_jobs:
        try:
            job = jobs.get(database, wanted.job)
            wanted.filter().check(job)
            result_rows.check_columns(database, job, wanted.filter())
        except (NotFoundError, UsageError) as error:
            raise JobError(f"inputs: {error}") from None
        if not job.state.ended:
            raise JobError(f"inputs: job {job.id} is still {job.state}. Wait for its end")
        if not job.is_complete:
            raise JobError(
                f"inputs: job {job.id} ended before all its items had run. "
                f"First: skerry retry {job.id}"
            )


def list_chained(database: Database, spec: JobSpec) -> Iterator[Found | Skipped]:
    """Each source once, with the frames that any of the selections has."""
    check_chained(database, spec)
    return with_options(_listed(database, spec), spec)


def _listed(database: Database, spec: JobSpec) -> Iterator[Found | Skipped]:
    def rows(wanted: JobInput) -> Iterator[tuple[str, int, dict[str, Any], str]]:
        for row in result_rows.stream(database, wanted.job, wanted.filter()):
            yield row["source"], row["frame"], row["columns"], wanted.job

    # An ended job's rows come sorted by source.
    merged = heapq.merge(*map(rows, spec.from_jobs), key=itemgetter(0))
    listed = chosen_frames(spec)
    for source, group in groupby(merged, itemgetter(0)):
        by_frame: dict[int, dict[str, Any]] = {}
        address = None if is_remote(source) else source
        for _, frame, columns, job_id in group:
            by_frame[frame] = columns | by_frame.get(frame, {})
            address = address or origins.of_source(database, job_id, source).address
        yield listed(address or source, by_frame)
