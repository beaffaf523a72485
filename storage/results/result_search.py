"""Finds the next rows that pass a filter, at a cost that hardly depends on how many do."""

from bisect import bisect_right
from collections.abc import Callable
from typing import Any

from sqlalchemy import (
    Connection,
    Integer,
    Select,
    Text,
    bindparam,
    func,
    literal,
    select,
    tuple_,
    union_all,
)

from skerry.schema.records import ResultFilter
from skerry.storage.db.database import follow_indexes
from skerry.storage.results import result_terms as terms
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
    if connection.dialect.name == "postgresql":
        # Sorts are small here, but the penalty on them would have each query compiled.
        connection.exec_driver_sql("SET LOCAL jit = off")
    wanted = _terms(only)
    if wanted is None:
        return list(connection.scalars(_unindexed(job_id, only.source, after).limit(count)))
    if not wanted:
        return []
    parts = connection.scalar(select(JobRow.parts).where(JobRow.id == job_id)) or []
    search = _Search(connection, job_id, wanted, only)
    if isinstance(after, int):
        return search.in_commit_order(parts, after, count)
    return search.in_sorted_order(len(parts), after, count)


def wants_ok(only: ResultFilter) -> bool:
    """Whether no failed row can pass the filter."""
    return only.status == "ok" or bool(only.label) or only.min_score is not None


def _terms(only: ResultFilter) -> list[int] | None:
    """A row must be filed under one of these. None if any row will do."""
    succeeded = wants_ok(only)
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


def _together(queries: list[Any]) -> Any:
    """SQLite takes a LIMIT inside a UNION only within a subquery."""
    if len(queries) == 1:
        return queries[0].subquery()
    return union_all(*(select(query.subquery()) for query in queries)).subquery()


class _Search:
    """Asks each part of a job's index in turn, with statements that are built once."""

    def __init__(
        self, connection: Connection, job_id: str, wanted: list[int], only: ResultFilter
    ) -> None:
        self._connection, self._source = connection, only.source
        entries = select(_ENTRY.source, _ENTRY.frame, _ENTRY.result_id).where(
            _ENTRY.job_id == job_id, _ENTRY.part == bindparam("part")
        )
        if only.source is not None:
            entries = entries.where(_ENTRY.source == only.source)
        # A query for each term: given an IN, PostgreSQL may read the whole part.
        self._filed = [entries.where(_ENTRY.term == term) for term in wanted]
        self._high = self._count_high = None
        if (least := only.min_score) is not None:
            if only.source is None:
                high = [q.where(_ENTRY.score >= least).order_by(_ENTRY.score) for q in self._filed]
                self._high = _together([query.limit(_FEW) for query in high])
                # With the score alone, the index answers and no entry is fetched.
                scores = [query.with_only_columns(_ENTRY.score).limit(_FEW) for query in high]
                self._count_high = select(func.count()).select_from(_together(scores))
            # The sum keeps these off the index of scores.
            self._filed = [query.where(_ENTRY.score + 0 >= least) for query in self._filed]

    def _ways(self, first_of: Callable[[Any, Any], Any]) -> list[Any]:
        """A query by score if there is one, and one in order. `first_of` narrows and sorts."""
        ways = [] if self._high is None else [first_of(select(self._high).distinct(), self._high.c)]
        each = [first_of(query, _ENTRY) for query in self._filed]
        if len(each) == 1:
            return [*ways, *each]
        together = _together(each)
        return [*ways, first_of(select(together).distinct(), together.c)]

    def _ask(self, queries: list[Any], part: int, **values: Any) -> list[tuple[Any, ...]]:
        """Run whichever is quicker in this part, of one query for each way."""
        query = queries[-1]
        if self._count_high is not None:
            high = self._connection.execute(self._count_high, {"part": part}).scalar_one()
            if not high:
                return []
            query = queries[0] if high < _FEW else query
        return list(map(tuple, self._connection.execute(query, {"part": part, **values})))

    def in_commit_order(self, parts: list[int], after: int, count: int) -> list[int]:
        queries = self._ways(
            lambda query, of: query.where(of.result_id > after).order_by(of.result_id).limit(count)
        )
        found: list[int] = []
        for part in range(max(bisect_right(parts, after) - 1, 0), len(parts)):
            found += [row_id for _, _, row_id in self._ask(queries, part)]
            if len(found) >= count:
                break
        return found[:count]

    def in_sorted_order(self, parts: int, after: tuple[str, int], count: int) -> list[int]:
        """Once there are enough rows, a part is asked only for those that would displace one."""
        name, frame = bindparam("name", type_=Text), bindparam("last", type_=Integer)

        def later(query: Any, entry: Any) -> Any:
            query = query.where(_after(entry, self._source, after))
            return query.order_by(entry.source, entry.frame).limit(count)

        def between(query: Any, entry: Any) -> Any:
            before = tuple_(entry.source, entry.frame) < tuple_(name, frame)
            return later(query.where(entry.frame < frame if self._source else before), entry)

        first, displacing = self._ways(later), self._ways(between)
        found: list[tuple[Any, ...]] = []
        for part in range(parts):
            if len(found) < count:
                rows = self._ask(first, part)
            else:
                rows = self._ask(displacing, part, name=found[-1][0], last=found[-1][1])
            if rows:
                found = sorted(found + rows)[:count]
        return [row_id for _, _, row_id in found]
