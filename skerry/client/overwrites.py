"""Keeps an export of the service's job off the files that the job read on this machine."""

from collections.abc import Iterable
from typing import Any

from skerry.client.connection import Connection, segment
from skerry.schema.export_formats import Destination
from skerry.schema.job import JobSpec
from skerry.schema.own_files import refuse_own_files
from skerry.worker.interface.local_files import protect


def protect_files(
    connection: Connection, job_id: str, rows: Iterable[dict[str, Any]], destination: Destination
) -> None:
    if (out := destination.local) is None:
        return
    refuse_own_files(out)
    if destination.format.zipped or out.exists():
        paths = connection.request("GET", f"/v1/jobs/{segment(job_id)}/paths")
        protect(destination, JobSpec.parse(paths), (row["source"] for row in rows))
