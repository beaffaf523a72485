"""Finds the next rows that pass a filter, at a cost that hardly depends on how many do."""

from bisect import bisect_right
from typing import Any

from sqlalchemy import Connection, Select, bindparam, func, literal, select, tuple_

from skerry.records import ResultFilter
from skerry.storage import result_terms as terms
from skerry.storage.database import follow_indexes
from skerry.storage.tables import JobRow, ResultRow, ResultTermRow

# Where a reader stands: after a row id in commit order, or after a (source, frame) in sorted order.
Position = int | tuple[str, int]
# Up to so many high scores in a part are found by score and sorted. More are met soon in any order.
_FEW = 500
_ENTRY = ResultTermRow


def ids(
    connection: Connection, job_id: str, only: ResultFilter, after: Position, count: int
) -> list[int]:
    """The ids of the first `count` rows after a position, in its order."""
    follow_indexes(connection)
    wanted = _terms(only)
    if wanted is None:
        return list(connection.scalars(_unindexed(job_id, only.source, after).limit(count)))
    if not wanted:
        return []
    if connection.dialect.name == "postgresql":
        # Sorts are small here, but the penalty on them would have each query compiled.
        connection.exec_driver_sql("SET LOCAL jit = off")
    parts = connection.scalar(select(JobRow.parts).where(JobRow.id == job_id)) or []
    search = _Search(connection, job_id, wanted, only)
    if isinstance(after, int):
        return search.in_commit_order(parts, after, count)
    return search.in_sorted_order(len(parts), after, count)


def _terms(only: ResultFilter) -> list[int] | None:
    """A row must be filed under one of these. None if any row will do."""
    succeeded = only.status == "ok" or bool(only.label) or only.min_score is not None
    failed = only.status == "failed" or only.cause is not None
    if succeeded and failed:
        return []
    if failed:
        return [terms.FAILED if only.cause is None else terms.of_cause(only.cause)]
    return (list(set(map(terms.of_label, only.label))) or [terms.OK]) if succeeded else None


def _unindexed(job_id: str, source: str | None, after: Position) -> Select[Any]:
    row = ResultRow
    query = select(row.id).where(row.job_id == job_id)
    if source is not None:
        query = query.where(row.source == source)
    if isinstance(after, int):
        # A sum keeps the planner from walking the whole job by id in search of one source.
        order = row.id if source is None else row.id + 0
        return query.where(order > after).order_by(order)
    return query.where(_after(row, source, after)).order_by(row.source, row.frame)


def _after(table: Any, source: str | None, position: tuple[str, int]) -> Any:
    if source is None:
        return tuple_(table.source, table.frame) > tuple_(*map(literal, position))
    # Within one source SQLite would not seek to a pair.
    return table.frame > position[1] if source == position[0] else literal(source > position[0])


class _Search:
    """Asks each part of a job's index in turn."""

    def __init__(
        self, connection: Connection, job_id: str, wanted: list[int], only: ResultFilter
    ) -> None:
        self._connection, self._only = connection, only
        self._filed = [
            _ENTRY.job_id == job_id,
            _ENTRY.part == bindparam("part"),
            _ENTRY.term.in_(wanted) if len(wanted) > 1 else _ENTRY.term == wanted[0],
        ]
        self._found = select(_ENTRY.source, _ENTRY.frame, _ENTRY.result_id).where(*self._filed)
        if only.source is not None:
            self._found = self._found.where(_ENTRY.source == only.source)
        self._by_score = self._high = None
        if only.min_score is not None:
            if only.source is None:
                high = self._found.where(_ENTRY.score >= only.min_score).limit(_FEW)
                self._by_score = high.order_by(_ENTRY.term, _ENTRY.score).subquery()
                self._high = select(func.count()).select_from(self._by_score)
            self._found = self._found.where(_ENTRY.score + 0 >= only.min_score)  # Not by its index.
        if len(wanted) > 1:
            self._found = self._found.distinct()

    def _entries(self, part: int) -> tuple[Any, Any]:
        """The quicker way to a part's matches, and its columns."""
        if self._high is not None and self._by_score is not None:
            high = self._connection.execute(self._high, {"part": part}).scalar_one()
            if high < _FEW:
                return select(self._by_score).distinct(), self._by_score.c
        return self._found, _ENTRY

    def in_commit_order(self, parts: list[int], after: int, count: int) -> list[int]:
        found: list[int] = []
        for part in range(max(bisect_right(parts, after) - 1, 0), len(parts)):
            query, entry = self._entries(part)
            query = query.where(entry.result_id > after).order_by(entry.result_id)
            rows = self._connection.execute(query.limit(count - len(found)), {"part": part})
            found += [row.result_id for row in rows]
            if len(found) == count:
                break
        return found

    def in_sorted_order(self, parts: int, after: tuple[str, int], count: int) -> list[int]:
        """Once there are enough rows, a part is asked only for those that would displace one."""
        found: list[tuple[Any, ...]] = []
        source = self._only.source
        for part in range(parts):
            query, entry = self._entries(part)
            query = query.where(_after(entry, source, after)).order_by(entry.source, entry.frame)
            if len(found) == count:
                name, frame, _ = found[-1]
                last = tuple_(literal(name), literal(frame))
                before = tuple_(entry.source, entry.frame) < last
                query = query.where(before if source is None else entry.frame < frame)
            rows = self._connection.execute(query.limit(count), {"part": part})
            found = sorted([*found, *map(tuple, rows)])[:count]
        return [row_id for _, _, row_id in found]
