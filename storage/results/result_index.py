"""Files each row under its status, labels and cause, and keeps each job's counts.

A row is filed once, however many jobs have it. The index comes in parts, each for a stretch of
sets' ids, so a commit touches few pages however many labels there are. A job notes which parts
hold its sets. `result_search` reads.
"""

import heapq
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from sqlalchemy import Connection, func, select

from skerry.schema.records import FailureCount, LabelCount, Summary
from skerry.storage.db.bulk_insert import insert_stored
from skerry.storage.db.database import Database
from skerry.storage.db.statements import by_index, run
from skerry.storage.jobs import job_sources, jobs
from skerry.storage.results import result_terms as terms
from skerry.storage.tables import JobPartRow, ResultCountRow, ResultTermRow
from skerry.storage.tables.encoding import dumps, loads, storable

PART_ROWS = 16_384  # It is part of what is stored.
SCORE_BINS = 20
MAX_LABELS, MAX_CAUSES = 2000, 100  # In a summary.
FILES_A_COUNT = 50  # A job that reuses rows may count a label for each so many of its files.
Filed = dict[int, float | None]  # A row's terms, each with its best score.

_ENTRY = ("part", "term", "source", "frame", "set_id", "row_id", "score")
_BOUNDS = ("first_commit", "last_commit", "first_source", "last_source")
_SOURCES = "SELECT sources FROM jobs WHERE id = :job"
_COUNTED = (
    "SELECT count(*) FROM (SELECT 1 FROM result_counts WHERE job_id = :job AND kind = 'label' "
    "AND slot = 0 LIMIT :most) x"
)
_UNCOUNTED = "SELECT 1 FROM result_counts WHERE job_id = :job AND kind = 'uncounted' LIMIT 1"
_OF_SETS = (
    "SELECT l.set_id, (SELECT CAST(s.counts AS text) FROM result_sets s WHERE s.id = l.set_id) "
    "FROM result_links l WHERE l.job_key = :job AND l.set_id > :after ORDER BY l.set_id LIMIT 500"
)
_label_term = lru_cache(maxsize=4096)(terms.of_label)


def part_of(set_id: int) -> int:
    return set_id // PART_ROWS


class Counts:
    """Of a set, or of what a commit adds to a job."""

    def __init__(self) -> None:
        self.labels: Counter[str] = Counter()
        self.bins: Counter[int] = Counter()
        self.causes: Counter[str] = Counter()
        self.examples: dict[str, str] = {}
        self._uncounted = 0

    def failure(self, error: str, source: str, step: int = 1) -> int:
        """Returns the term of its cause."""
        cause = terms.cause_of(error, source)
        self.causes[cause] += step
        self.examples.setdefault(cause, source)
        return terms.of_cause(cause)

    def found(self, packed: Sequence[Sequence[Any]]) -> Filed:
        """Count the detections of a row that succeeded."""
        best: Filed = {terms.OK: None}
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

    def encoded(self) -> str | None:
        """As a set keeps them. It needs no causes, since a set that has one is never shared."""
        if not (self.labels or self.bins):
            return None
        return dumps({"labels": self.labels, "scores": {str(n): c for n, c in self.bins.items()}})

    def add_encoded(self, text: str | None) -> None:
        if text is not None:
            stored = loads(text)
            self.labels.update(stored["labels"])
            self.bins.update({int(number): count for number, count in stored["scores"].items()})

    def spare_labels(self, connection: Connection, job_id: str) -> None:
        """Leave the labels uncounted in a job of very many, such as the texts that it read.

        A count for each would make a rerun cost as much as its labels. Readers then ask the sets.
        """
        if not self.labels:
            return
        most = max(MAX_LABELS, run(connection, _SOURCES, job=job_id).scalar_one() // FILES_A_COUNT)
        counted = run(connection, _COUNTED, job=job_id, most=most + 1).scalar_one()
        if max(counted, len(self.labels)) > most:
            self.labels, self._uncounted = Counter(), self.labels.total()

    def save(self, connection: Connection, job_id: str, slot: int) -> None:
        counted = [
            *(("label", _label_term(name), name, n, None) for name, n in self.labels.items()),
            *(("score", number, "", n, None) for number, n in self.bins.items()),
            *(("cause", terms.of_cause(c), c, n, self.examples[c]) for c, n in self.causes.items()),
            *([("uncounted", 0, "", self._uncounted, None)] if self._uncounted else ()),
        ]
        insert_stored(
            connection,
            ResultCountRow,
            ("job_id", "slot", "kind", "term", "name", "total", "example"),
            sorted((job_id, slot, *row) for row in counted),  # Or two commits could deadlock.
            "ON CONFLICT (job_id, kind, term, slot) "
            "DO UPDATE SET total = result_counts.total + excluded.total",
        )


def file(connection: Connection, rows: Iterable[tuple[str, int, int, int, Filed]]) -> None:
    """Each row is its source, its frame, its set's id, its own id and its terms."""
    entries = [
        (part_of(set_id), term, source, frame, set_id, row_id, score)
        for source, frame, set_id, row_id, filed in rows
        for term, score in filed.items()
    ]
    insert_stored(connection, ResultTermRow, _ENTRY, entries)


def note_parts(
    connection: Connection,
    job_key: int,
    slot: int,
    commit_id: int,
    gained: Mapping[int, tuple[str, int]],
) -> None:
    """`gained` has the source of each set in which the job gains rows, and their number."""
    parts: dict[int, list[tuple[str, int]]] = {}
    for set_id, source_and_items in sorted(gained.items()):
        parts.setdefault(part_of(set_id), []).append(source_and_items)
    rows = [
        (job_key, part, slot, sum(n for _, n in s), commit_id, commit_id, min(s)[0], max(s)[0])
        for part, s in parts.items()
    ]
    picks = ("min", "max") if connection.dialect.name == "sqlite" else ("least", "greatest")
    widened = ", ".join(
        f"{name} = {pick}(job_parts.{name}, excluded.{name})"
        for name, pick in zip(_BOUNDS, picks * 2, strict=True)
    )
    insert_stored(
        connection,
        JobPartRow,
        ("job_key", "part", "slot", "items", *_BOUNDS),
        rows,
        "ON CONFLICT (job_key, part, slot) "
        f"DO UPDATE SET items = job_parts.items + excluded.items, {widened}",
    )


def labels(database: Database, job_id: str) -> set[str]:
    """Every label that the job has met."""
    counted = select(ResultCountRow.name).filter_by(job_id=job_id, kind="label")
    with database.read() as connection:
        return set(_labels(connection, job_id) or connection.scalars(counted))


def _labels(connection: Connection, job_id: str) -> Counter[str] | None:
    """Added up from its sets, if the job's own counts lack some."""
    if run(connection, _UNCOUNTED, job=job_id).first() is None:
        return None
    by_index(connection)
    counts, key, after = Counts(), job_sources.key_of(connection, job_id), 0
    while sets := run(connection, _OF_SETS, job=key, after=after).all():
        for _, text in sets:
            counts.add_encoded(text)
        after = sets[-1][0]
    return counts.labels


def summary(database: Database, job_id: str) -> Summary:
    jobs.get(database, job_id)
    with database.read() as connection:
        bins = {r.term: int(r.total) for r in _commonest(connection, job_id, "score", SCORE_BINS)}
        if every := _labels(connection, job_id):
            found = commonest_labels(every)
        else:
            rows = _commonest(connection, job_id, "label", MAX_LABELS)
            found = [LabelCount(label=row.name, count=row.total) for row in rows]
    return Summary(
        labels=found,
        scores=[bins.get(number, 0) for number in range(SCORE_BINS)],
        failures=failures(database, job_id, MAX_CAUSES),
    )


def commonest_labels(counts: Counter[str]) -> list[LabelCount]:
    found = heapq.nsmallest(MAX_LABELS, counts.items(), key=lambda each: (-each[1], each[0]))
    return [LabelCount(label=label, count=count) for label, count in found]


def failures(database: Database, job_id: str, limit: int, offset: int = 0) -> list[FailureCount]:
    with database.read() as connection:
        rows = _commonest(connection, job_id, "cause", limit, offset)
    return [FailureCount(cause=row.name, count=row.total, example=row.example) for row in rows]


def _commonest(
    connection: Connection, job_id: str, kind: str, limit: int, offset: int = 0
) -> list[Any]:
    count = ResultCountRow
    total = func.sum(count.total).label("total")
    name, example = func.min(count.name).label("name"), func.min(count.example).label("example")
    query = select(count.term, total, name, example).filter_by(job_id=job_id, kind=kind)
    query = query.group_by(count.term).having(total > 0).order_by(total.desc(), count.term)
    rows = connection.execute(query.limit(limit).offset(offset))
    return sorted(rows, key=lambda row: (-row.total, row.name))
