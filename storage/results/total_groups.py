"""Reads what there is to count in one job, a stretch at a time, in the cheapest way that answers.

Events are found by their index. Detections are read off the job's counts or its sets', unless the
question needs each row.
"""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

from skerry.schema.records import Job
from skerry.schema.totals import TotalsQuery
from skerry.storage.db.database import Database
from skerry.storage.db.statements import by_index, run
from skerry.storage.jobs import job_sources
from skerry.storage.results import detection_counts, result_index, result_sets
from skerry.storage.tables.encoding import loads
from skerry.storage.tables.views import each_of

SETS_AT_ONCE = 4096
_LAST_FRAME = 2**31 - 1
_SETS = "l.job_key = :job AND l.set_id >= :first AND l.set_id <= :last"
_FRAMES = (
    "r.set_id = l.set_id AND r.frame > CASE WHEN l.set_id = :first THEN :after ELSE -1 END "
    f"AND r.frame <= CASE WHEN l.set_id = :last THEN :through ELSE {_LAST_FRAME} END"
)
_END_OF_SETS = f"""SELECT l.set_id, {_LAST_FRAME} FROM result_links l WHERE {_SETS}
    ORDER BY l.set_id LIMIT 1 OFFSET :count"""
_END_OF_ROWS = f"""SELECT l.set_id, r.frame FROM result_links l CROSS JOIN result_rows r
    WHERE {_SETS} AND {_FRAMES} ORDER BY l.set_id, r.frame LIMIT 1 OFFSET :count"""
_BY_FRAME = '(e."columns" IS NULL AND e.frames IS NOT NULL)'


class Question(NamedTuple):
    query: TotalsQuery
    of_events: bool
    of_tracks: bool
    by_source: bool
    by_columns: bool


class Group(NamedTuple):
    """What the database has counted together. Whatever was not asked for is None."""

    label: str | None
    size: int
    source: str | None = None
    columns: dict[str, Any] | None = None
    period: int | None = None
    name: str | None = None
    kind: str | None = None
    track: int | None = None
    set_id: int | None = None
    stays: int | None = None
    dwell: float | None = None
    longest: float | None = None


def _place(row: dict[str, Any]) -> tuple[int, int]:
    return row.get("set_id", 0), row.get("period") or 0


class Groups:
    """Those that have a `set_id` come in its order, and then in that of their periods."""

    def __init__(self, database: Database, job: Job, asked: Question) -> None:
        self._database, self._job, self._asked = database, job, asked
        self._on_sqlite = database.dialect.name == "sqlite"

    def __iter__(self) -> Iterator[Group]:
        asked = self._asked
        if asked.of_events:
            return self._read([self._of_events()], _END_OF_SETS, SETS_AT_ONCE)
        if (labels := self._stored_labels()) is None:
            return self._read([self._of_detections()], _END_OF_ROWS, detection_counts.ROWS_AT_ONCE)
        if asked.by_columns:
            queries = [self._of_sets(f"NOT {_BY_FRAME}"), self._of_detections(_BY_FRAME)]
            return self._read(queries, _END_OF_SETS, SETS_AT_ONCE)
        if asked.by_source or asked.query.source is not None:
            return self._read([self._of_sets()], _END_OF_SETS, SETS_AT_ONCE)
        return iter(labels)

    def _stored_labels(self) -> list[Group] | None:
        """None unless the counts that commits keep can answer. They pass over what has no label."""
        query, roles = self._asked.query, list(self._job.roles.values())
        if self._asked.of_tracks or query.per or query.min_score is not None:
            return None
        if "scores" not in roles or roles.count("boxes") > 1:
            return None
        summary = result_index.summary(self._database, self._job.id)
        labels = [Group(each.label, each.count) for each in summary.labels]
        is_whole = len(labels) < result_index.MAX_LABELS
        is_whole &= sum(each.size for each in labels) == sum(summary.scores) > 0
        return labels if is_whole else None

    def _of_sets(self, *conditions: str) -> str:
        each = "json_each(s.counts, '$.labels')"
        each = each if self._on_sqlite else "json_each_text(s.counts -> 'labels')"
        sums = {"size": "sum(CAST(d.value AS bigint))"}
        tables = ["result_sets s", f"{each} d"]
        return self._query({"label": "d.key"}, sums, tables, ["s.id = l.set_id", *conditions])

    def _of_events(self) -> str:
        each, _, (name, kind, label, _, dwell, *_) = each_of(self._database.dialect.name, "events")
        keys = {"name": name, "kind": kind, "label": label, **self._keys_of_rows()}
        dwell = f"CAST({dwell} AS double precision)"
        sums = {"size": "count(*)", "stays": f"count({dwell})"}
        sums |= {"dwell": f"sum({dwell})", "longest": f"max({dwell})"}
        conditions = ["r.set_id = l.set_id", "r.events IS NOT NULL"]
        return self._query(keys, sums, ["result_rows r", each], conditions)

    def _of_detections(self, *conditions: str) -> str:
        keys = ({"set_id": "l.set_id"} if self._asked.of_tracks else {}) | self._keys_of_rows()
        sums = {"packed": detection_counts.joined(self._database.dialect.name)}
        conditions = (_FRAMES, "r.detections IS NOT NULL", *conditions)
        return self._query(keys, sums, ["result_rows r"], list(conditions))

    def _keys_of_rows(self) -> dict[str, str]:
        keys = {}
        if self._asked.query.per:  # A time that rounding left just short of a period belongs to it.
            periods = "(r.time + 1e-6) / :per"
            keys["period"] = (
                f"CAST({periods if self._on_sqlite else f'floor({periods})'} AS bigint)"
            )
        if self._asked.by_columns:
            keys["listed"] = f"CASE WHEN {_BY_FRAME} THEN l.number END"
            keys["frame"] = f"CASE WHEN {_BY_FRAME} THEN r.frame END"
        return keys

    def _query(
        self, keys: dict[str, str], sums: dict[str, str], tables: list[str], conditions: list[str]
    ) -> str:
        asked = self._asked
        keys = keys | ({"source": "e.source"} if asked.by_source else {})
        keys |= {"columns": 'CAST(e."columns" AS text)'} if asked.by_columns else {}
        if asked.by_source or asked.by_columns:
            tables = ["job_sources m", "source_entries e", *tables]
            listed = "m.job_key = l.job_key AND m.number = l.number AND e.id = m.entry_id"
            conditions = [listed, *conditions]
        selected = ", ".join(f'{sql} AS "{name}"' for name, sql in (keys | sums).items())
        grouped = ", ".join(str(place + 1) for place in range(len(keys)))
        return (
            f"SELECT {selected} FROM result_links l CROSS JOIN {' CROSS JOIN '.join(tables)} "
            f"WHERE {' AND '.join([_SETS, *conditions])} {grouped and f'GROUP BY {grouped}'}"
        )

    def _read(self, queries: list[str], end_query: str, count: int) -> Iterator[Group]:
        """Each stretch has a short transaction of its own."""
        source = self._asked.query.source
        with self._database.read() as connection:
            key = job_sources.key_of(connection, self._job.id) or 0
            its = None if source is None else result_sets.of_source(connection, key, source)
        if source is not None and its is None:
            return
        first, last = (its.id, its.id) if its else (0, 2**63 - 1)
        rest = {"job": key, "first": first, "after": -1, "last": last, "through": _LAST_FRAME}
        rest["per"] = self._asked.query.seconds
        while True:
            with self._database.read() as connection:
                by_index(connection)
                end = run(connection, end_query, count=count, **rest).first()
                stretch = rest | ({"last": end[0], "through": end[1]} if end else {})
                found = (run(connection, query, **stretch).mappings() for query in queries)
                rows = sorted(map(dict, chain(*found)), key=_place)
                numbers = {row["listed"] for row in rows if row.get("listed") is not None}
                listed = job_sources.numbered(connection, key, numbers) if numbers else {}
            for row in rows:
                number, frame = row.pop("listed", None), row.pop("frame", None)
                if number in listed:
                    row["columns"] = listed[number].entry.columns_of(frame)
                elif row.get("columns"):
                    row["columns"] = loads(row["columns"])
                yield from self._counted(row) if "packed" in row else [Group(**row)]
            if end is None:
                return
            is_through = end[1] == _LAST_FRAME
            rest |= {"first": end[0] + is_through, "after": -1 if is_through else end[1]}

    def _counted(self, row: dict[str, Any]) -> Iterable[Group]:
        given = row.pop("packed"), self._asked.query.min_score
        if not self._asked.of_tracks:
            return [Group(*each, **row) for each in detection_counts.by_label(*given).items()]
        counts = detection_counts.by_track(*given)
        return [Group(label, size, track=track, **row) for (label, track), size in counts.items()]
