"""Writes the `export` of a job whose items are done."""

import logging
import threading
from collections.abc import Generator
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from skerry.access.policy import AccessPolicy, require_export
from skerry.access.urls import fault, is_remote
from skerry.errors import (
    ConflictError,
    IncompleteExportError,
    JobError,
    PolicyError,
    SkerryError,
    UnavailableError,
    UsageError,
)
from skerry.scheduler.exports import formats
from skerry.schema.export_formats import Destination
from skerry.schema.job import JobSpec
from skerry.schema.selections import ExportSpec
from skerry.schema.settings import Settings
from skerry.storage.blobs.artifacts import ArtifactStore
from skerry.storage.db.background import repeating, surviving
from skerry.storage.db.database import Database
from skerry.storage.jobs import exports, jobs
from skerry.storage.jobs.exports import Attempt
from skerry.storage.results import origins
from skerry.worker.interface.inputs import file_holding

log = logging.getLogger(__name__)

AT_ONCE = 4  # So that a long video, or a bucket that hangs, does not hold up the others.


class Deliverer:
    """Beat's step for exports. Each attempt has a thread."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings, self._database = settings, database
        self._threads: list[threading.Thread] = []

    def start_due(self) -> None:
        self._threads = [thread for thread in self._threads if thread.is_alive()]
        while len(self._threads) < AT_ONCE and (
            attempt := exports.claim(self._database, self._settings.lease_seconds)
        ):
            self._threads.append(threading.Thread(target=self._run, args=(attempt,), daemon=True))
            self._threads[-1].start()

    def _run(self, attempt: Attempt) -> None:
        with surviving("the export", job=attempt.job.id):
            deliver(self._settings, self._database, attempt)


def deliver_due(settings: Settings, database: Database, job_id: str | None = None) -> None:
    """Make each attempt that is due, in this thread."""
    while attempt := exports.claim(database, settings.lease_seconds, job_id):
        deliver(settings, database, attempt)


def deliver(settings: Settings, database: Database, attempt: Attempt) -> None:
    renew = partial(attempt.change_place, database)
    try:
        with repeating("the export's lease", attempt.lease_seconds / 3, renew):
            _write(settings, database, attempt)
    except Exception as error:
        if not isinstance(error, SkerryError):
            log.exception("the export failed", extra={"job": attempt.job.id})
        log.warning("not delivered: %s", fault(error), extra={"job": attempt.job.id})
        reason = str(error) if isinstance(error, SkerryError) else fault(error)
        exports.fail(database, attempt, reason, final=isinstance(error, JobError | PolicyError))
    finally:
        with suppress(UnavailableError):  # It expires by itself.
            attempt.change_place(database, expires=0.0, token=attempt.place.token + 1)


def _write(settings: Settings, database: Database, attempt: Attempt) -> None:
    row, place = attempt.job, attempt.place
    spec = JobSpec.parse(row.spec)
    assert spec.export is not None, "only a job with an export is ever due"
    destination = Destination.partition(row.export_to, spec.export.format)
    name = str(destination.path)
    if exports.is_anothers(database, attempt):
        raise PolicyError(f"another project exports to {row.export_to}. Name a place of your own")
    is_same_schedule = row.schedule is not None and row.schedule == place.schedule
    if place.delivered > row.export_turn and (is_same_schedule or place.file == name):
        exports.succeed(database, attempt, superseded=True)
        return
    if place.begun > max(place.delivered, row.export_turn):
        raise ConflictError(f"a newer job has begun to replace {row.export_to}")
    policy = row.reach and AccessPolicy.model_validate(row.reach)
    require_export(name, policy)  # A link may have been put in its path since.
    if row.schedule is not None and destination.local:
        _require_mounted(spec.export.to, exports.last_filled_place(database, attempt))

    if destination.is_folder and destination.local and destination.local.exists():
        _refuse_sources_in(destination.local, origins.all_sources(database, row.id))

    def begin() -> None:
        if not exports.begin(database, attempt):
            raise ConflictError("the job was cancelled, or another attempt has taken over")
        if is_same_schedule and place.file not in (name, row.export_to):  # Its format has changed.
            replace(destination, path=destination.parse(place.file)).remove()

    if row.schedule is not None and not row.sources:
        # With no rows to tell the types of its columns, a file would spoil a query over all days.
        begin()
        destination.remove()
    else:
        with closing(_pieces(settings, database, row.id, spec.export, destination)) as pieces:
            try:
                destination.save(pieces, begin)
            except IncompleteExportError as error:  # A further attempt would lack the same.
                exports.note_written(database, attempt, name)
                raise JobError(str(error)) from None
    if exports.note_written(database, attempt, name):
        exports.succeed(database, attempt)


def _refuse_sources_in(folder: Path, sources: list[str]) -> None:
    """It is replaced whole, and a link or a manifest may have led the job into it."""
    real = folder.resolve()
    for source in sources:
        if not is_remote(source) and file_holding(source).resolve().is_relative_to(real):
            raise JobError(f"cannot write {folder}: it holds {source}, one of the job's inputs")


def _require_mounted(template: str, filled: str | None) -> None:
    """Folders that were made anew under a bare mount point would pass for a delivery."""
    fixed, field, _ = template.partition("{")
    root = Path(f"{fixed}_" if field else fixed).parent
    if filled and root in Path(filled).parents and not any(root.glob("*")):
        raise UnavailableError(
            f"{root} is missing or empty, though this schedule has delivered there. Mount its "
            "volume or, if you emptied it, put a file such as .keep in it"
        )


def _pieces(
    settings: Settings, database: Database, job_id: str, export: ExportSpec, to: Destination
) -> Generator[bytes, None, None]:
    job, artifacts = jobs.get(database, job_id), ArtifactStore(settings.artifact_root())
    try:
        selection = formats.select(database, artifacts, job, export.filter(), None, whole=True)
        yield from formats.stream(selection, to.format)
    except UsageError as error:  # These rows do not suit it, which no further attempt would change.
        raise JobError(str(error)) from None
