"""Counts the rows that pass a filter, and finds those on either side of one, from the index."""

from collections import Counter
from typing import Any

from pydantic import BaseModel, Field
from sqlalchemy import Connection

from skerry.schema.records import LabelCount, ResultFilter
from skerry.storage.db.database import Database
from skerry.storage.db.statements import by_index, run
from skerry.storage.jobs import job_sources, jobs
from skerry.storage.results import detection_counts, result_index, result_search, result_sets
from skerry.storage.results import result_terms as terms
from skerry.storage.tables.encoding import storable

STRETCH_ITEMS = 100_000  # One answer covers about so many, so that the first comes at once.


class Matches(BaseModel):
    """Of one stretch of a job's rows. Add up the stretches."""

    items: int
    labels: list[LabelCount] | None = Field(
        description="Detections of any label that pass the rest of the filter. "
        "Null if those are all, which the summary counts."
    )
    cursor: int | None = Field(description="Pass it back for the next. Null after the last.")


class ItemName(BaseModel):
    source: str
    frame: int


class Neighbors(BaseModel):
    """By source and frame. Null where there is none."""

    previous: ItemName | None
    next: ItemName | None


class _Entries:
    """The index's entries for a job's rows that have the filter's score and source."""

    def __init__(self, connection: Connection, job_id: str, only: ResultFilter) -> None:
        by_index(connection)
        self._connection, key = connection, job_sources.key_of(connection, job_id)
        self._given = {"job": key, "least": only.min_score, "only": only.source}
        self.parts = run(connection, result_search.PARTS, job=key).all()
        wanted = result_search.terms_of(only)
        self.terms = [terms.OK, terms.FAILED] if wanted is None else wanted
        self._where = f"t.part = :part AND t.term = :term AND {result_sets.linked('t.set_id')}"
        if only.min_score is not None:
            self._where += result_search.SCORED
        if only.source is not None:
            self._where += " AND t.source = :only"

    def ask(self, columns: str, part: Any, term: int, rest: str = "", **values: Any) -> Any:
        query = f"SELECT {columns} FROM result_terms t WHERE {self._where} {rest}"
        return run(self._connection, query, part=part.part, term=term, **self._given, **values)

    def count(self, part: Any) -> int:
        if len(self.terms) == 1:
            return int(self.ask("count(*)", part, self.terms[0]).scalar_one())
        return len(
            {row for term in self.terms for row in self.ask("t.row_id", part, term).scalars()}
        )


def count(database: Database, job_id: str, only: ResultFilter, cursor: int = 0) -> Matches:
    only.check(jobs.get(database, job_id))
    labels: Counter[str] = Counter()
    is_failed = only.status == "failed" or only.cause is not None
    is_narrowed = only.min_score is not None or only.source is not None
    items = covered = 0
    following = None
    with database.read() as connection:
        entries = _Entries(connection, job_id, only)
        for part in sorted(part for part in entries.parts if part.part >= cursor):
            if covered >= STRETCH_ITEMS:
                following = part.part
                break
            items, covered = items + entries.count(part), covered + part.items
            if is_narrowed and not is_failed:
                ids = sorted(entries.ask("t.row_id", part, terms.OK).scalars().all())
                labels.update(_labels(connection, ids, only.min_score))
    found = result_index.commonest_labels(labels) if is_narrowed or is_failed else None
    return Matches(items=items, labels=found, cursor=following)


def _labels(connection: Connection, ids: list[int], least: float | None) -> Counter[str]:
    """The index has only a row's best score for each label, so the rows themselves are read."""
    joined = detection_counts.joined(connection.dialect.name)
    query = f"SELECT {joined} FROM result_rows r WHERE r.id IN :ids[bigint]"
    found: Counter[str | None] = Counter()
    for start in range(0, len(ids), step := detection_counts.ROWS_AT_ONCE):
        text = run(connection, query, ids=ids[start : start + step]).scalar_one()
        found.update(detection_counts.by_label(text, least))
    return Counter({storable(label): n for label, n in found.items() if label is not None})


def neighbors(
    database: Database, job_id: str, only: ResultFilter, source: str, frame: int
) -> Neighbors:
    """The item itself need not pass the filter."""
    only.check(jobs.get(database, job_id))
    with database.read() as connection:
        entries, place = _Entries(connection, job_id, only), (storable(source), frame)
        return Neighbors(
            previous=_nearest(entries, place, backwards=True),
            next=_nearest(entries, place, backwards=False),
        )


def _nearest(entries: _Entries, place: tuple[str, int], *, backwards: bool) -> ItemName | None:
    sign, order, nearer = ("<", "DESC", max) if backwards else (">", "ASC", min)
    rest = f"AND (t.source, t.frame) {sign} (:source, :frame) "
    rest += f"ORDER BY t.source {order}, t.frame {order} LIMIT 1"
    edges = [(part.last_source if backwards else part.first_source, part) for part in entries.parts]
    found: list[tuple[str, int]] = []
    for edge, part in sorted(edges, reverse=backwards):
        if found and nearer(edge, nearer(found)[0]) != edge:
            break
        for term in entries.terms:
            given = {"source": place[0], "frame": place[1]}
            found += map(tuple, entries.ask("t.source, t.frame", part, term, rest, **given))
    return ItemName(source=nearer(found)[0], frame=nearer(found)[1]) if found else None
