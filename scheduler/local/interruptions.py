"""Notices that a `skerry run` was interrupted, even by SIGKILL, and finds it again to go on.

A run holds a lock on `runs/ID.running` in the state folder. Once that lock is free and the job has
not ended, the job is cancelled and the file becomes `ID.interrupted`.
"""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

from skerry.errors import NotFoundError, SkerryError, UnavailableError
from skerry.schema.job import JobSpec, file_of
from skerry.schema.records import Job, JobState
from skerry.schema.settings import Settings
from skerry.schema.value_columns import value_columns
from skerry.storage.db.database import Database
from skerry.storage.jobs import jobs
from skerry.storage.queue import control, planning
from skerry.storage.results import result_rows, stage_values

INTERRUPTED = "its `skerry run` was interrupted. Run the same command again to go on"


@contextmanager
def attending(settings: Settings, database: Database, job_id: str) -> Iterator[None]:
    """Held while a run drives its job. A job that has not ended by then was interrupted."""
    draft = settings.folder("runs") / f"{job_id}.new"
    try:
        with draft.open("wb") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            draft.rename(draft.with_suffix(".running"))
            yield
    finally:
        with suppress(UnavailableError):  # The next command will see to it.
            end_interrupted(settings, database)


def end_interrupted(settings: Settings, database: Database) -> None:
    for path in (settings.home / "runs").glob("*.running"):
        with suppress(OSError, NotFoundError, UnavailableError), path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)  # Fails while its run lives.
            jobs.get(database, path.stem)  # It may be another database's job.
            if jobs.end(database, path.stem, JobState.CANCELLED, INTERRUPTED):
                path.rename(path.with_suffix(".interrupted"))
            else:
                path.unlink()


def resume(settings: Settings, database: Database, spec: JobSpec) -> Job | None:
    """Reopen the interrupted run of this very job, unless something that it read has changed.

    `spec` is as it would be stored, with its graph as a digest.
    """
    end_interrupted(settings, database)
    for path in (settings.home / "runs").glob("*.interrupted"):
        with suppress(SkerryError, FileNotFoundError):  # It was deleted, or another run was first.
            job = jobs.get(database, path.stem)
            if jobs.spec_of(database, job.id) != spec:
                continue
            path.unlink()
            if (
                job.error == INTERRUPTED
                and _same_code(settings, database, job, spec)
                and _is_unchanged(database, job, spec)
            ):
                planning.list_again(database, job.id)  # Files may have been added.
                return control.retry(database, job.id, here=True)
    return None


def _same_code(settings: Settings, database: Database, job: Job, spec: JobSpec) -> bool:
    from skerry.worker.interface.graphs import current_code

    code = current_code(settings, database, spec, (used.backend for used in job.networks.values()))
    rows = result_rows.page(database, job.id, None, 1)["results"]
    used = {row["metadata"]["libraries"].get("code") for row in rows}
    return used | stage_values.codes(database, job.id) <= {code}


def _is_unchanged(database: Database, job: Job, spec: JobSpec) -> bool:
    from skerry.scheduler.jobs.planner import SourceNames
    from skerry.worker.interface.inputs import Found, list_inputs
    from skerry.worker.interface.local_files import model_digest

    if value_columns(spec.values):  # A cell may have changed. A new job reuses the other sources.
        return False
    if any(model_digest(used.model) != used.digest for used in job.networks.values()):
        return False
    files = filter(None, map(file_of, spec.values.values()))
    if any(Path(file).stat().st_ctime > job.created_at.timestamp() for file in files):
        return False
    names = SourceNames(database, job.id)
    seen = bytearray(job.counts.sources)  # By number, since a listing may repeat a source.
    listed = (entry for entry in list_inputs(spec) if isinstance(entry, Found))
    while batch := {names.source(e.source): e.fingerprint for e in islice(listed, 1000)}:
        for number, source, fingerprint in planning.known_sources(database, job.id, list(batch)):
            if fingerprint is None or fingerprint != batch[source]:
                return False
            seen[number] = True
    return all(seen)
