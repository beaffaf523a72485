"""Files each committed row under its status, labels and cause, and keeps the job's counts.

The index of a job comes in parts, each for a stretch of rows in commit order. A commit writes to
the last part alone, so it touches few pages however many labels there are. `result_search` reads.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

from sqlalchemy import Connection, bindparam, delete, func, select, update

from skerry.schema.records import FailureCount, LabelCount, Summary
from skerry.storage.db.bulk_insert import insert_stored
from skerry.storage.db.database import Database
from skerry.storage.jobs import jobs
from skerry.storage.results import result_terms as terms
from skerry.storage.tables import ResultCountRow, ResultRow, ResultTermRow
from skerry.storage.tables.encoding import storable

PART_ROWS = 16_384
SCORE_BINS = 20
MAX_LABELS, MAX_CAUSES = 2000, 100  # In a summary.
_AT_ONCE = 2000
_ENTRY = ("job_id", "part", "term", "source", "frame", "result_id", "score")
_label_term = lru_cache(maxsize=4096)(terms.of_label)
_OURS = ResultRow.job_id == bindparam("job")
_LAST = select(func.max(ResultRow.id)).where(_OURS)
_AFTER = ResultRow.id > bindparam("after")
_NEWER = select(ResultRow.id).where(_OURS, _AFTER).order_by(ResultRow.id)
_SPAN = select(func.count(), func.min(ResultRow.id), func.max(ResultRow.id)).where(_OURS, _AFTER)


class _Counts:
    def __init__(self) -> None:
        self.labels: Counter[str] = Counter()
        self.bins: Counter[int] = Counter()
        self.causes: Counter[str] = Counter()
        self.examples: dict[str, str] = {}

    def failure(self, error: str, source: str, step: int = 1) -> int:
        """Returns the term of its cause."""
        cause = terms.cause_of(error, source)
        self.causes[cause] += step
        self.examples.setdefault(cause, source)
        return terms.of_cause(cause)

    def found(self, packed: Sequence[Sequence[Any]]) -> dict[int, float | None]:
        """Returns the terms of a row that succeeded, each with its best score."""
        best: dict[int, float | None] = {terms.OK: None}
        for label, score, *_ in packed:
            if label is not None:
                label = storable(label)
                self.labels[label] += 1
            if score is not None and 0 <= score <= 1:
                self.bins[min(int(score * SCORE_BINS), SCORE_BINS - 1)] += 1
            for term in (terms.OK,) if label is None else (terms.OK, _label_term(label)):
                known = best.get(term)
                if known is None or (score is not None and score > known):
                    best[term] = score
        return best

    def save(self, connection: Connection, job_id: str) -> None:
        counted = [
            *(("label", _label_term(name), name, n, None) for name, n in self.labels.items()),
            *(("score", number, "", n, None) for number, n in self.bins.items()),
            *(("cause", terms.of_cause(c), c, n, self.examples[c]) for c, n in self.causes.items()),
        ]
        columns = ("job_id", "kind", "term", "name", "total", "example")
        insert_stored(
            connection,
            ResultCountRow,
            columns,
            [(job_id, *row) for row in counted],
            "ON CONFLICT (job_id, kind, term) "
            "DO UPDATE SET total = result_counts.total + excluded.total",
        )


class Filing:
    """The terms of some rows, in the order of their ids."""

    def __init__(self) -> None:
        self.counts = _Counts()
        self.rows: list[tuple[str, int, dict[int, float | None]]] = []

    def take(self, rows: Iterable[Sequence[Any]]) -> None:
        """Each row is its source, frame, error and packed detections."""
        for source, frame, error, packed in rows:
            if error is None:
                filed = self.counts.found(packed or ())
            else:
                filed = {terms.FAILED: None, self.counts.failure(error, source): None}
            self.rows.append((source, frame, filed))


def last_id(connection: Connection, job_id: str) -> int:
    return connection.scalar(_LAST, {"job": job_id}) or 0


def add(connection: Connection, job: Any, after: int, filing: Filing) -> dict[str, Any]:
    """File the rows of a locked job that follow the id `after`. Returns changes to the job.

    `filing` holds the first of them. The rest were copied inside the database, and are read here.
    """
    parts, indexed = list(job.parts or ()), job.indexed
    r = ResultRow
    ids = _newer_ids(connection, job.id, after)
    for start in range(0, len(ids), _AT_ONCE):
        some = ids[start : start + _AT_ONCE]
        if unread := some[len(filing.rows) :]:
            copied = select(r.source, r.frame, r.error, r.detections).order_by(r.id)
            these = (r.job_id == job.id, r.id.between(unread[0], unread[-1]))
            filing.take(connection.execute(copied.where(*these)).all())
        entries, job_id = [], job.id
        for row_id, (source, frame, filed) in zip(some, filing.rows, strict=False):
            part = indexed // PART_ROWS
            if part == len(parts):
                parts.append(row_id)
            indexed += 1
            for term, score in filed.items():
                entries.append((job_id, part, term, source, frame, row_id, score))
        del filing.rows[: len(some)]
        insert_stored(connection, ResultTermRow, _ENTRY, entries)
    filing.counts.save(connection, job.id)
    return {"parts": parts, "indexed": indexed}


def _newer_ids(connection: Connection, job_id: str, after: int) -> Sequence[int]:
    given = {"job": job_id, "after": after}
    count, first, last = connection.execute(_SPAN, given).one()
    if count and last - first + 1 == count:
        return range(first, last + 1)
    return connection.scalars(_NEWER, given).all()


def change_error(connection: Connection, job: Any, row: Any, error: str) -> None:
    """Move a failed row to the cause of another error."""
    counts, entry = _Counts(), ResultTermRow
    old, new = counts.failure(row.error, row.source, -1), counts.failure(error, row.source)
    place = (entry.job_id == job.id, entry.part == bisect_right(job.parts, row.id) - 1)
    this = (entry.term == old, entry.source == row.source, entry.frame == row.frame)
    connection.execute(update(entry).where(*place, *this).values(term=new))
    counts.save(connection, job.id)


def drop_failures(connection: Connection, job: Any) -> None:
    entry, count = ResultTermRow, ResultCountRow
    every_part = entry.part.in_(range(len(job.parts or ())))
    connection.execute(delete(entry).where(entry.job_id == job.id, every_part, entry.term < 0))
    connection.execute(delete(count).where(count.job_id == job.id, count.kind == "cause"))


def summary(database: Database, job_id: str) -> Summary:
    jobs.get(database, job_id)
    count = ResultCountRow
    with database.read() as connection:

        def commonest(kind: str, limit: int) -> list[Any]:
            query = select(count).where(count.job_id == job_id, count.kind == kind, count.total > 0)
            rows = connection.execute(query.order_by(count.total.desc(), count.term).limit(limit))
            return sorted(rows, key=lambda row: (-row.total, row.name))

        bins = {row.term: row.total for row in commonest("score", SCORE_BINS)}
        return Summary(
            labels=[
                LabelCount(label=r.name, count=r.total) for r in commonest("label", MAX_LABELS)
            ],
            scores=[bins.get(number, 0) for number in range(SCORE_BINS)],
            failures=[
                FailureCount(cause=row.name, count=row.total, example=row.example)
                for row in commonest("cause", MAX_CAUSES)
            ],
        )
