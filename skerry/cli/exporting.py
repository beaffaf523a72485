"""`--out` and `--format`, with a service or without one."""

import signal
import sys
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeGuard, cast

from skerry.cli.terminal import on_stop_signals
from skerry.errors import UsageError

if TYPE_CHECKING:
    from skerry.cli.readers import Reader
    from skerry.client import Client
    from skerry.schema.evaluations import Scoring
    from skerry.schema.export_formats import Destination
    from skerry.schema.job import JobSpec
    from skerry.schema.records import Job
    from skerry.storage.reader import LocalReader


def destination_of(out: str | None, format: str | None) -> "Destination | None":
    from skerry.schema.export_formats import Destination

    if format and not out:
        raise UsageError("--format needs --out, the file or folder to write")
    if not out:
        return None
    from skerry.schema.own_files import refuse_own_files

    destination = Destination.checked(out, format)
    if destination.local:
        refuse_own_files(destination.local)
    return destination


def truth_of(
    truth: str | None, rename: list[str] | None, destination: "Destination | None"
) -> "Scoring | None":
    if truth is None and not rename:
        return None
    from skerry.schema.evaluations import Scoring

    if destination is None:
        raise UsageError("--truth and --rename go with --out and --format coco. See: skerry eval")
    return Scoring.for_export(truth, rename, destination.format.name, destination.local)


def check_truth(truth: "Scoring") -> None:
    """Before a run: refuse a file that its export would."""
    from skerry.analysis.evaluation.truth.coco import Coco
    from skerry.worker.interface.sources import open_source

    Coco.read(truth.truth, open_source)


def protect_job(
    destination: "Destination", spec: "JobSpec", job_file: Path, plugins: Iterable[str] = ()
) -> None:
    """Before a run: refuse to write over or among what it reads."""
    from skerry.access.overwrites import refuse_among
    from skerry.worker.interface.local_files import protect

    protect(destination, spec)
    if destination.local:
        named = [(str(job_file), "the job file"), *((p, "a plugin") for p in plugins)]
        refuse_among(destination.local, named)


def protect_stored(reader: "Reader | LocalReader", job: "Job", destination: "Destination") -> None:
    """The same for a job that has run."""
    if is_client(reader):
        from skerry.client.connection import Connection
        from skerry.client.overwrites import protect_files

        with closing(Connection()) as connection:
            protect_files(connection, job.id, reader.results(job.id), destination)
    else:
        from skerry.scheduler.exports import saving

        saving.protect_files(cast("LocalReader", reader).database, job.id, destination)


def check(reader: "Reader | LocalReader", job: "Job", destination: "Destination") -> None:
    """Refuse an export that whoever makes it would refuse once the job has run."""
    if is_client(reader):
        from skerry.client.connection import Connection

        with closing(Connection()) as connection:
            route = f"/v1/jobs/{job.id}/export-link"
            connection.request("GET", route, params={"format": destination.format.name})
    else:
        destination.format.check(job.roles)


def write(
    reader: "Reader | LocalReader",
    job: "Job",
    destination: "Destination",
    limit: int | None = None,
    *,
    protected: bool = False,
    truth: "Scoring | None" = None,
    **conditions: Any,
) -> None:
    on_stop_signals(signal.default_int_handler)  # So that the draft is removed.
    if is_client(reader):
        format = destination.format.name
        conditions |= truth.model_dump(exclude={"label"}) if truth else {}
        reader.export(job.id, destination.path, format=format, limit=limit, **conditions)
        return
    from skerry.scheduler.exports import saving
    from skerry.schema.records import ResultFilter
    from skerry.schema.settings import Settings

    if not protected:
        protect_stored(reader, job, destination)
    database, only = cast("LocalReader", reader).database, ResultFilter.parse(**conditions)
    saving.save(Settings.load(), database, job, destination, only, limit, truth=truth)


def is_client(reader: object) -> "TypeGuard[Client]":
    """Without importing the client, which a local run would wait for in vain."""
    module = sys.modules.get("skerry.client")
    return module is not None and isinstance(reader, module.Client)


def write_skipped(files: Iterable[Mapping[str, Any]], destination: "Destination") -> None:
    from itertools import chain

    from skerry.storage.export import json_lines, spreadsheet

    on_stop_signals(signal.default_int_handler)
    if destination.format.name == "jsonl":
        destination.save(json_lines.lines(map(dict, files)))
    elif destination.format.name == "csv":
        lines = (spreadsheet.line([file["source"], file["reason"]]) for file in files)
        destination.save(chain([spreadsheet.heading(["source", "reason"])], lines))
    else:
        raise UsageError("--skipped writes only .jsonl or .csv")
