"""A job's rows as a flat table, for CSV and Parquet."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

from skerry.errors import ConflictError
from skerry.schema.records import ResultFilter
from skerry.storage.blobs import graphs
from skerry.storage.export.selection import Row, Selection
from skerry.storage.jobs import job_sources
from skerry.storage.results import result_rows

OWN = ("source", "frame", "time", "width", "height", "status", "error", "detections")
OF_JOB = ("job", "day", "model")  # The last columns.


@dataclass(frozen=True)
class Table:
    """Its columns depend on the job, and not on which rows are selected."""

    selection: Selection
    outputs: list[str]
    columns: list[str]  # Those of the job's manifests, and the fields of its inputs.

    @classmethod
    def of(cls, selection: Selection) -> Self:
        return cls(selection, _outputs(selection), _manifest_columns(selection))

    def headings(self) -> list[str]:
        """No two differ only in case, which SQL and spreadsheets ignore."""
        headings, taken = [*OWN], set(OWN)
        # A user's own `day` keeps its name. That of an earlier export, as a manifest, gives way.
        is_export = {"frame", "status", *OF_JOB}.issubset(self.columns)
        taken.update(OF_JOB if is_export else ())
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
        for heading in OF_JOB:
            while heading in taken and not is_export:
                heading = f"job.{heading}"
            headings.append(heading)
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
                *map(row.get, OF_JOB),
            ]


class Index:
    """The `sources.csv` of an export of many files: for each, its item's columns and job."""

    def __init__(self, selection: Selection, first: str) -> None:
        self._columns = _manifest_columns(selection)
        further = Table(selection, [first], self._columns).headings()[len(OWN) + 1 :]
        self.headings = [first, "source", "frame", *further]

    def record(self, name: str, row: Row) -> list[Any]:
        columns = map(row["columns"].get, self._columns)
        return [name, row["source"], row["frame"], *columns, *map(row.get, OF_JOB)]


def _outputs(selection: Selection) -> list[str]:
    digests = dict.fromkeys(job.graph for job in (selection.job, *selection.others))
    documents = (json.loads(graphs.document(selection.database, each)) for each in digests)
    names = (output["name"] for document in documents for output in document.get("outputs", ()))
    return list(dict.fromkeys(names)) or _of_a_row(selection)


def _of_a_row(selection: Selection) -> list[str]:
    page = result_rows.page(
        selection.database, selection.job.id, None, 1, ResultFilter(status="ok")
    )
    return [name for row in page["results"] for name in row["outputs"] or ()]


def _manifest_columns(selection: Selection) -> list[str]:
    with selection.database.read() as connection:
        jobs = (selection.job, *selection.others)
        names = (name for job in jobs for name in job_sources.column_names(connection, job.id))
        return list(dict.fromkeys([*names, *selection.added_columns]))
