"""Lists the inputs of a schedule's run: with what earlier runs left, less what is being written."""

import time
from dataclasses import replace

from skerry.access.policy import refusal, require
from skerry.access.urls import is_remote, redacted
from skerry.errors import JobError
from skerry.scheduler.jobs.source_names import SourceNames
from skerry.schema.job import JobSpec
from skerry.storage.db.database import Database
from skerry.storage.schedules import run_files
from skerry.worker.media.listing.found import Found, Skipped
from skerry.worker.media.listing.inputs import Listed, check_inputs, list_inputs
from skerry.worker.media.sources.names import split_member

_GAPS_SHOWN = 5
_UNSETTLED = "it is still being written, and is left for the schedule's next run"


def list_job(database: Database, job_id: str, spec: JobSpec) -> Listed:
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
    # One that has gone out of reach would fail this run, and so stay to fail the next.
    owed = [source for source in earlier if not refusal(split_member(source)[0])]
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
        if entry.source in deferred or _is_unsettled(entry, settle):
            deferred.setdefault(entry.source, names.columns(entry.columns))
            yield Skipped(entry.source, _UNSETTLED)
        else:
            yield entry
    if closed > _GAPS_SHOWN:
        gaps.append(f"and {closed - _GAPS_SHOWN:,} more that are out of reach")
    run_files.end_listing(database, job_id, deferred, "; ".join(gaps) or None)


def _is_unsettled(found: Found, seconds: float) -> bool:
    """An object in a store appears whole. A time far ahead comes from a clock that is wrong."""
    if is_remote(found.source) or found.fingerprint is None:
        return False
    modified = int(found.fingerprint.split(":")[1]) / 1e9
    return abs(time.time() - modified) < seconds


def _gaps(spec: JobSpec) -> list[str]:
    """What is wrong with the inputs that are missing, empty or unreadable.

    One that is out of reach fails the run, as it would a submission.
    """
    gaps = []
    for location in spec.inputs:
        require("inputs", split_member(location)[0])
        try:
            check_inputs(spec.model_copy(update={"inputs": (location,)}))
        except JobError as error:
            gaps.append(str(error).removeprefix("inputs: ").partition(". Skerry looks for")[0])
    if len(gaps) > _GAPS_SHOWN:
        gaps[_GAPS_SHOWN:] = [f"and {len(gaps) - _GAPS_SHOWN} more inputs"]
    return gaps
