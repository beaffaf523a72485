"""`--out` and `--format`, with a service or without one."""

import signal
import sys
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeGuard

from skerry.cli.terminal import on_stop_signals
from skerry.errors import UsageError

if TYPE_CHECKING:
    from skerry.cli.readers import Reader
    from skerry.client import Client
    from skerry.export_formats import Destination
    from skerry.records import Job
    from skerry.storage.reader import LocalReader


def destination_of(out: Path | None, format: str | None) -> "Destination | None":
    from skerry.export_formats import Destination

    if format and not out:
        raise UsageError("--format needs --out, the file or folder to write")
    return Destination.checked(out, format) if out else None


def check(reader: "Reader | LocalReader", job: "Job", destination: "Destination") -> None:
    """Refuse an export that whoever makes it would refuse once the job has run."""
    from skerry.client import Client
    from skerry.client.connection import Connection

    if isinstance(reader, Client):
        with closing(Connection()) as connection:
            route = f"/v1/jobs/{job.id}/export-link"
            connection.request("GET", route, params={"format": destination.format.name})
    else:
        from skerry.scheduler import exporting

        exporting.check(destination.format, job.roles)


def write(
    reader: "Reader | LocalReader",
    job: "Job",
    destination: "Destination",
    limit: int | None = None,
    **conditions: Any,
) -> None:
    on_stop_signals(signal.default_int_handler)  # So that the draft is removed.
    if _is_client(reader):
        format = destination.format.name
        reader.export(job, destination.path, format=format, limit=limit, **conditions)
        return
    from skerry.records import ResultFilter
    from skerry.scheduler import exporting
    from skerry.settings import Settings
    from skerry.storage.artifacts import ArtifactStore
    from skerry.storage.reader import LocalReader

    assert isinstance(reader, LocalReader), "there is no third kind of reader"
    artifacts, only = (
        ArtifactStore(Settings.load().artifact_root()),
        ResultFilter.parse(**conditions),
    )
    selection = exporting.select(reader.database, artifacts, job, only, limit)
    with closing(exporting.stream(selection, destination.format)) as pieces:
        destination.save(pieces)


def _is_client(reader: object) -> "TypeGuard[Client]":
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
