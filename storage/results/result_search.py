"""Finds a job's next rows that pass a filter, at a cost that hardly depends on how many do.

The index is shared by all jobs. A search asks only the parts in which the job has sets, in the
order of their bounds, and passes over the entries of sets to which the job has no link.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from sqlalchemy import Connection

from skerry.schema.records import ResultFilter
from skerry.storage.db.statements import AS_WRITTEN, run
from skerry.storage.results import result_index, result_sets
from skerry.storage.results import result_terms as terms
from skerry.storage.results.result_sets import linked

# Where a reader stands: after a `place` in commit order, or a (source, frame) in sorted order.
Position = int | tuple[str, int]
# Up to so many high scores in a part are found by score and sorted. More are met soon in any order.
_FEW = 500
# In commit order, so many rows are tried in turn. If too few of them pass, the index is quicker.
_TRIED = 1024
_FIRST_FRAME, _LAST_FRAME = -2, 2**31 - 1

PARTS = """
    SELECT part, sum(items) AS items, min(first_commit) AS first_commit,
        max(last_commit) AS last_commit, min(first_source) AS first_source,
        max(last_source) AS last_source
    FROM job_parts WHERE job_key = :job GROUP BY part"""
_OF_TERM = "FROM result_terms t WHERE t.part = :part AND t.term = :term"
_HIGH = "t.score >= :least ORDER BY t.score"
SCORED = " AND t.score + 0 >= :least"  # The sum keeps the planner off the index of scores.
_COMMITS = "FROM commits WHERE job_key = :job AND number BETWEEN :first AND :last"


def place(commit: int, set_id: int, frame: int) -> int:
    """A row's place in its job's commit order."""
    return commit << 95 | set_id << 32 | frame + 1


def _unplaced(position: int) -> tuple[int, int, int]:
    return position >> 95, position >> 32 & 2**63 - 1, min(position & 2**32 - 1, 2**31) - 1


def commit_number(set_id: str, computed_by: str) -> str:
    """SQL for the number of the commit that gave the job a row. NULL if it does not have it."""
    return (
        "(SELECT (SELECT c.number FROM commits c "
        f"WHERE c.id = coalesce(l.commit_id, {computed_by})) "
        f"FROM result_links l WHERE l.job_key = :job AND l.set_id = {set_id})"
    )


def ids(
    connection: Connection, job_key: int, only: ResultFilter, after: Position, count: int
) -> list[int]:
    """The ids of the first `count` rows after a position, in its order."""
    search = _Search(connection, job_key, only, count)
    return search.in_commit_order(after) if isinstance(after, int) else search.sorted(after)


def wants_ok(only: ResultFilter) -> bool:
    """Whether no failed row can pass the filter."""
    return only.status == "ok" or bool(only.label) or only.min_score is not None


def terms_of(only: ResultFilter) -> list[int] | None:
    """A row must be filed under one of these. None if any row will do."""
    succeeded = wants_ok(only)
    failed = only.status == "failed" or only.cause is not None
    if succeeded and failed:
        return []
    if failed:
        return [terms.FAILED if only.cause is None else terms.of_cause(only.cause)]
    return (list(set(map(terms.of_label, only.label))) or [terms.OK]) if succeeded else None


class _Part(NamedTuple):
    number: int
    items: int  # The job's.
    first_commit: int
    last_commit: int
    first_source: str
    last_source: str


class _Search:
    def __init__(
        self, connection: Connection, job_key: int, only: ResultFilter, count: int
    ) -> None:
        self._connection, self._job, self._only, self._count = connection, job_key, only, count
        self._wanted = terms_of(only)
        self._scored = "" if only.min_score is None else SCORED

    def _run(self, query: str, **values: Any) -> list[Any]:
        given = {"job": self._job, "least": self._only.min_score, "count": self._count, **values}
        return list(run(self._connection, query, **given))

    def sorted(self, after: tuple[str, int]) -> list[int]:
        """Once there are enough rows, a part is asked only for those that would displace one."""
        parts = [part for part in self._parts() if part.last_source >= after[0]]
        found: list[tuple[Any, ...]] = []
        for part, ways in self._ways(sorted(parts, key=lambda part: part.first_source)):
            low, high = (
                max(after, (part.first_source, _FIRST_FRAME)),
                (part.last_source, _LAST_FRAME),
            )
            if len(found) == self._count:
                if part.first_source > found[-1][0]:
                    break
                high = min(high, found[-1][:2])
            for entries, given in ways:
                query = (
                    f"SELECT t.source, t.frame, t.row_id {entries} "
                    "AND (t.source, t.frame) > (:source, :frame) "
                    "AND (t.source, t.frame) <= (:last_source, :last_frame) "
                    f"AND {linked('t.set_id')} ORDER BY t.source, t.frame LIMIT :count"
                )
                given |= {"last_source": high[0], "last_frame": high[1]}
                found = self._merged(found, self._run(query, source=low[0], frame=low[1], **given))
        return [row[-1] for row in found]

    def in_commit_order(self, after: int) -> list[int]:
        # No later commit counts, or one that lands between two statements could be passed over.
        ((last,),) = self._run("SELECT coalesce(max(number), 0) FROM commits WHERE job_key = :job")
        if self._only.source is not None:
            return self._by_commit_from_index(after, last)
        rows = self._in_turn(after, last)
        if self._wanted is None:
            return [row_id for _, row_id in islice(rows, self._count)]
        found: list[int] = []
        tried, size = 0, self._count
        while tried < _TRIED and len(found) < self._count:
            some = list(islice(rows, size))
            found += self._passing([row_id for _, row_id in some])
            if len(some) < size:
                return found[: self._count]
            after, tried, size = some[-1][0], tried + size, min(size * 4, _TRIED)
        if len(found) < self._count:
            found += self._by_commit_from_index(after, last)
        return found[: self._count]

    def _in_turn(self, after: int, last: int) -> Iterator[tuple[int, int]]:
        """The place and id of each row, a few commits at a time."""
        first = _unplaced(after)[0]
        later = f"SELECT id, number, items {_COMMITS} ORDER BY number LIMIT 256"
        computed = "SELECT commit_id, set_id, frame, id FROM result_rows "
        links = "SELECT commit_id, set_id FROM result_links "
        these = "WHERE commit_id IN :ids[bigint] AND commit_id IS NOT NULL"
        while commits := self._run(later, first=first, last=last):
            numbers, total = {}, 0
            for commit_id, number, items in commits:
                numbers[commit_id], first, total = number, number + 1, total + items
                if total > max(self._count, 256):
                    break
            own = self._run(computed + these, ids=list(numbers))
            placed = sorted((place(numbers[c], s, frame), row_id) for c, s, frame, row_id in own)
            sets = sorted((numbers[c], s) for c, s in self._run(links + these, ids=list(numbers)))
            shared = self._of_sets(sets, after)
            yield from heapq.merge((row for row in placed if row[0] > after), shared)

    def _of_sets(self, sets: list[tuple[int, int]], after: int) -> Iterator[tuple[int, int]]:
        """The rows of sets that came whole, each with its commit. One may be a long video."""
        commit, set_id, frame = _unplaced(after)
        by_commit = defaultdict(list)
        for number, each in sets:
            if (number, each) >= (commit, set_id):
                by_commit[number].append(each)
        rows = (
            "SELECT set_id, frame, id FROM result_rows WHERE {} ORDER BY set_id, frame LIMIT 1000"
        )
        of_one = rows.format("set_id = :id AND frame > :frame")
        of_several = rows.format("set_id IN :ids[bigint]")
        for number, left in by_commit.items():
            begun = frame if (number, left[0]) == (commit, set_id) else None
            while left:
                if begun is None:
                    asked, found = left[:500], self._run(of_several, ids=left[:500])
                else:
                    asked, found = left[:1], self._run(of_one, id=left[0], frame=begun)
                yield from ((place(number, s, at), row_id) for s, at, row_id in found)
                if len(found) < 1000:
                    left, begun = left[len(asked) :], None
                else:
                    left, begun = left[left.index(found[-1][0]) :], found[-1][1]

    def _passing(self, row_ids: list[int]) -> list[int]:
        query = (
            "SELECT r.id FROM result_rows r WHERE r.id IN :ids[bigint] AND (SELECT 1 "
            "FROM result_terms t WHERE t.part = r.set_id / :span AND t.term = :term "
            "AND t.source = (SELECT s.source FROM result_sets s WHERE s.id = r.set_id) "
            f"AND t.frame = r.frame AND t.set_id = r.set_id{self._scored}) = 1"
        )
        passing = {
            row_id
            for term in self._wanted or ()
            for (row_id,) in self._run(query, ids=row_ids, term=term, span=result_index.PART_ROWS)
        }
        return [row_id for row_id in row_ids if row_id in passing]

    def _by_commit_from_index(self, after: int, last: int) -> list[int]:
        """A part's bounds are ids of commits, whose order is only roughly that of their numbers."""
        first, set_id, frame = _unplaced(after)
        ((lowest, highest),) = self._run(
            f"SELECT min(id), max(id) {_COMMITS}", first=first, last=last
        )
        if lowest is None:
            return []
        parts = [part for part in self._parts() if part.last_commit >= lowest]
        number = commit_number(
            "t.set_id", "(SELECT r.commit_id FROM result_rows r WHERE r.id = t.row_id)"
        )
        found: list[tuple[Any, ...]] = []
        for part, ways in self._ways(sorted(parts, key=lambda part: part.first_commit)):
            if part.first_commit > highest:
                break
            for entries, given in ways:
                query = (
                    f"SELECT * FROM (SELECT {number} AS number, t.set_id, t.frame, t.row_id "
                    f"{entries} AND t.source BETWEEN :first_source AND :last_source "
                    f"{AS_WRITTEN}) x WHERE (number, set_id, frame) > (:first, :id, :frame) "
                    "AND number <= :last ORDER BY number, set_id, frame LIMIT :count"
                )
                given |= {"first_source": part.first_source, "last_source": part.last_source}
                rows = self._run(query, first=first, id=set_id, frame=frame, last=last, **given)
                found = self._merged(found, rows)
            if len(found) == self._count and found[-1][0] < last:
                last = found[-1][0]
                ((highest,),) = self._run(f"SELECT max(id) {_COMMITS}", first=first, last=last)
        return [row[-1] for row in found]

    def _merged(self, found: list[tuple[Any, ...]], rows: list[Any]) -> list[tuple[Any, ...]]:
        return sorted({*found, *map(tuple, rows)})[: self._count] if rows else found

    def _parts(self) -> list[_Part]:
        if (source := self._only.source) is None:
            return [_Part(*row) for row in self._run(PARTS)]
        if (its := result_sets.of_source(self._connection, self._job, source)) is None:
            return []
        return [_Part(result_index.part_of(its.id), its.items, 0, 2**63, its.source, its.source)]

    def _ways(self, parts: list[_Part]) -> Iterator[tuple[_Part, list[tuple[str, dict[str, Any]]]]]:
        """For each part that has a wanted term, the quickest way to the entries of each term."""
        wanted = [terms.OK, terms.FAILED] if self._wanted is None else self._wanted
        by_score = self._only.min_score is not None and self._only.source is None
        start, size = 0, 4
        while some := parts[start : start + size]:  # The first few parts often fill the page.
            start, size = start + size, size * 8
            sizes = {term: self._sizes(some, term, by_score=by_score) for term in wanted}
            for part in some:
                present = {term: n for term in wanted if (n := sizes[term].get(part.number))}
                if not present:
                    continue
                given: dict[str, Any] = {"part": part.number}
                in_order = _OF_TERM + self._scored
                # Where the job has few of a part's rows, it would meet mostly those of others.
                sparse = part.items**2 * len(parts) < self._count * result_index.PART_ROWS
                if sparse and self._only.source is None:
                    in_order += " AND t.source IN :names[text]"
                    given["names"] = self._sources_in(part)
                high = f"FROM (SELECT * {_OF_TERM} AND {_HIGH} {AS_WRITTEN}) t WHERE 1 = 1"
                ways = {
                    term: high if by_score and n < _FEW else in_order for term, n in present.items()
                }
                yield part, [(entries, given | {"term": term}) for term, entries in ways.items()]

    def _sizes(self, parts: list[_Part], term: int, *, by_score: bool) -> dict[int, int]:
        """How many entries each part has for a term: up to a few high scores, or else up to one."""
        entries = _OF_TERM.replace(":part", "p.part")
        entries += f" AND {_HIGH} LIMIT {_FEW}" if by_score else " ORDER BY t.source LIMIT 1"
        query = (
            f"SELECT p.part, (SELECT count(*) FROM (SELECT 1 {entries}) x) FROM (SELECT DISTINCT "
            "part FROM job_parts WHERE job_key = :job AND part IN :parts[bigint]) p"
        )
        return dict(self._run(query, term=term, parts=[part.number for part in parts]))

    def _sources_in(self, part: _Part) -> list[str]:
        query = (
            "SELECT (SELECT s.source FROM result_sets s WHERE s.id = l.set_id) FROM result_links l "
            "WHERE l.job_key = :job AND l.set_id >= :first AND l.set_id < :stop"
        )
        first = part.number * result_index.PART_ROWS
        return [
            name for (name,) in self._run(query, first=first, stop=first + result_index.PART_ROWS)
        ]
