"""Exports for a caller that has the database at hand, and needs no service."""

from collections.abc import Sequence
from contextlib import closing

from skerry.scheduler.exports import formats
from skerry.schema.evaluations import Scoring
from skerry.schema.export_formats import Destination
from skerry.schema.records import Job, ResultFilter
from skerry.schema.settings import Settings
from skerry.storage.blobs.artifacts import ArtifactStore
from skerry.storage.db.database import Database
from skerry.storage.jobs import jobs
from skerry.storage.results import result_rows
from skerry.worker.interface.local_files import protect
from skerry.worker.interface.sources import open_source


def protect_files(database: Database, job_id: str, destination: Destination) -> None:
    """Refuse to write over or among what the job read."""
    if destination.local and (destination.format.zipped or destination.local.exists()):
        sources = (row["source"] for row in result_rows.stream(database, job_id))
        protect(destination, jobs.spec_of(database, job_id), sources)


def save(
    settings: Settings,
    database: Database,
    job: Job,
    destination: Destination,
    only: ResultFilter,
    limit: int | None,
    earlier: Sequence[Job] = (),
    *,
    truth: Scoring | None = None,
) -> None:
    """The rows of `earlier` jobs, such as a schedule's other days, come first."""
    artifacts = ArtifactStore(settings.artifact_root())
    selection = formats.select_several(database, artifacts, [*earlier, job], only, limit)
    with closing(formats.stream(selection, destination.format)) as pieces:
        if truth is None:
            destination.save(pieces)
            return
        from skerry.analysis.evaluation.renumbering import (
            renumbered,
        )  # Its libraries are slow to load.

        destination.save(renumbered(pieces, truth, open_source))
