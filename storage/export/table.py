"""A job's rows as a flat table, for CSV and Parquet."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

from sqlalchemy import select

from skerry.errors import ConflictError
from skerry.storage.blobs import graphs
from skerry.storage.export.selection import Selection
from skerry.storage.queue import source_columns
from skerry.storage.tables import ResultRow, SourceRow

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
    succeeded = ResultRow.job_id == selection.job.id, ResultRow.status == "ok"
    with selection.database.read() as connection:
        return list(connection.scalar(select(ResultRow.outputs).where(*succeeded).limit(1)) or ())


def _manifest_columns(selection: Selection) -> list[str]:
    query = (
        select(SourceRow.columns)
        .where(SourceRow.job_id == selection.job.id, SourceRow.columns.is_not(None))
        .order_by(SourceRow.number)
        .execution_options(yield_per=1000)
    )
    with selection.database.read() as connection:
        found: Iterable[dict[str, Any] | None] = connection.scalars(query)
        return list(
            dict.fromkeys(name for columns in found for name in source_columns.headings(columns))
        )
