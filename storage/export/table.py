"""A job's rows as a flat table, for CSV and Parquet."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

from sqlalchemy import select

from skerry.errors import ConflictError
from skerry.schema.records import ResultFilter
from skerry.storage.blobs import graphs
from skerry.storage.export.selection import Selection
from skerry.storage.results import result_rows
from skerry.storage.tables import JobRow, JobSourceRow, SourceEntryRow

OWN = ("source", "frame", "time", "width", "height", "status", "error", "detections")


@dataclass(frozen=True)
class Table:
    """Its columns depend on the job, and not on which rows are selected."""

    selection: Selection
    outputs: list[str]
    columns: list[str]  # Those of the job's manifests.

    @classmethod
    def of(cls, selection: Selection) -> Self:
        return cls(selection, _outputs(selection), _manifest_columns(selection))

    def headings(self) -> list[str]:
        """No two differ only in case, which SQL and spreadsheets ignore."""
        headings, taken = [*OWN], set(OWN)
        wanted = {name.casefold() for name in (*self.outputs, *self.columns)}
        for group, names in (("outputs", self.outputs), ("columns", self.columns)):
            for name in names:
                heading = name
                while (
                    not heading
                    or heading.casefold() in taken
                    or (heading != name and heading.casefold() in wanted)
                ):
                    heading = f"{group}.{heading}"
                headings.append(heading)
                taken.add(heading.casefold())
        return headings

    def records(self) -> Iterator[list[Any]]:
        """Each row's cells, in the order of the headings."""
        known = set(self.columns)
        for row in self.selection.rows():
            outputs, columns = row["outputs"] or {}, row["columns"]
            if not known.issuperset(columns):
                raise ConflictError(
                    "the job found further columns in a manifest during the export. Try again"
                )
            yield [
                *map(row.get, OWN),
                *map(outputs.get, self.outputs),
                *map(columns.get, self.columns),
            ]


def _outputs(selection: Selection) -> list[str]:
    document = json.loads(graphs.document(selection.database, selection.job.graph))
    return [output["name"] for output in document.get("outputs", ())] or _of_a_row(selection)


def _of_a_row(selection: Selection) -> list[str]:
    page = result_rows.page(
        selection.database, selection.job.id, None, 1, ResultFilter(status="ok")
    )
    return [name for row in page["results"] for name in row["outputs"] or ()]


def _manifest_columns(selection: Selection) -> list[str]:
    listed, entry = JobSourceRow, SourceEntryRow
    key = select(JobRow.key).where(JobRow.id == selection.job.id).scalar_subquery()
    query = (
        select(entry.columns, entry.frames)
        .join_from(listed, entry, entry.id == listed.entry_id)
        .where(listed.job_key == key, entry.columns.is_not(None) | entry.frames.is_not(None))
        .order_by(listed.number)
        .execution_options(yield_per=1000)
    )
    with selection.database.read() as connection:
        groups = (
            group
            for columns, frames in connection.execute(query)
            for group in (frames.values() if frames else [columns])
        )
        return list(dict.fromkeys(name for group in groups for name in group or ()))
