"""Counts the events or the detections of jobs.

The database does the counting, for a stretch of a job's sets at a time. Events are found by their
index. Detections are read off the job's counts or the sets', unless the question needs each row.
"""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

from sqlalchemy import Connection

from skerry._internal.validation import quote, suggest
from skerry.errors import UsageError
from skerry.schema.events import KINDS, has_events
from skerry.schema.records import Job, cell_text
from skerry.schema.totals import MOST_TOTALS, Total, TotalsQuery
from skerry.storage.db.database import Database
from skerry.storage.db.statements import by_index, run
from skerry.storage.jobs import job_sources, jobs
from skerry.storage.results import result_index, result_sets
from skerry.storage.results.result_rows import has_columns
from skerry.storage.tables.encoding import loads
from skerry.storage.tables.views import each_of

SETS_AT_ONCE = 4096
_TRACKED_AT_ONCE = 64  # Each of their tracks is held in memory.
_ALWAYS = ("name", "kind", "label")
_OWN_KEYS = {*Total.__annotations__, "source", "day"}
_STRETCH = """SELECT max(set_id) FROM (SELECT set_id FROM result_links
    WHERE job_key = :job AND set_id > :after ORDER BY set_id LIMIT :count) x"""
_BY_FRAME = '(e."columns" IS NULL AND e.frames IS NOT NULL)'


def count(database: Database, counted: Sequence[Job], query: TotalsQuery) -> list[Total]:
    """The totals of all these jobs together. The last one decides what there is to count."""
    splits = _splits(database, counted, query)
    tally = _Tally(query, splits, _counts_events(counted[-1], query), counted[-1])
    for job in counted if query.status != "failed" and query.cause is None else ():
        for group in _Groups(database, job, tally):
            tally.add(job, group)
        jobs.get(database, job.id)  # If it was deleted meanwhile, the counts would be too low.
    return tally.totals()


def of_days(database: Database, answers: Sequence[Job], query: TotalsQuery) -> list[Total]:
    """Those of a schedule's answers, by day unless the query says otherwise."""
    query = query.model_copy(update={"by": query.by or ["day"]})
    return count(database, answers, query) if answers else []


def _counts_events(job: Job, query: TotalsQuery) -> bool:
    if not query.counts_events(job.roles):
        if not {"boxes", "labels"} & set(job.roles.values()):
            raise UsageError(
                f"job {job.id} has nothing to count: no output has the role events, boxes or labels"
            )
        query.check(job)
        return False
    if not has_events(job.roles):
        raise UsageError(f"job {job.id} has no events. Run the task `track` with lines or zones")
    if query.min_score is not None:
        raise UsageError(
            "min_score: an event has no score. Run the job with a higher threshold, or count the "
            "detections: --of detections"
        )
    return True


class _Split(NamedTuple):
    key: str  # In a total.
    column: str | None  # None for the source or the day.


def _splits(database: Database, counted: Sequence[Job], query: TotalsQuery) -> list[_Split]:
    """Refuses a column that no source has, be it to split by or to filter by."""
    own = {"source", "day"} if any(job.day for job in counted) else {"source"}
    asked = [name.strip() for name in query.by]
    wanted = {name.removeprefix("columns.") for name in asked if name not in own}
    wanted |= query.wanted_columns.keys()
    known = _columns(database, counted, wanted)
    is_sure = any(job.listed and job.counts.sources for job in counted)

    def refusal(field: str, name: str, others: Sequence[str]) -> UsageError:
        names = [*others, *known]
        fix = f". There {'are' if names[1:] else 'is'} {', '.join(map(quote, names[:12]))}"
        fix = suggest(name, names) or (fix if names else "")
        how = "" if known else ". Columns come from a manifest, or from inputs like cams/{camera}/"
        return UsageError(f"{field}: job {counted[-1].id} has no column {quote(name)}{fix}{how}")

    for name in query.wanted_columns:
        if is_sure and name not in known:
            raise refusal("where", name, ())
    splits = []
    for given in asked:
        for name in [given] if given in known else map(str.strip, given.split(",")):
            column = name if name in known else name.removeprefix("columns.")
            if name in own:
                splits.append(_Split(name, None))
            elif column in known or not (is_sure or name in _ALWAYS):
                splits.append(
                    _Split(f"columns.{column}" if column in _OWN_KEYS else column, column)
                )
            elif name not in _ALWAYS:
                raise refusal("by", name, sorted(own))
    return list(dict.fromkeys(splits))


def _columns(database: Database, counted: Sequence[Job], wanted: set[str]) -> list[str]:
    """The jobs' columns, as far as is needed to meet all that are wanted."""
    known: dict[str, None] = {}
    for job in reversed(counted) if wanted else ():
        with (
            database.read() as connection,
            closing(job_sources.column_names(connection, job.id)) as names,
        ):
            for name in names:
                known[name] = None
                if wanted <= known.keys():
                    return list(known)
    return list(known)


class _Group(NamedTuple):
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


@dataclass(slots=True)
class _Sum:
    cells: list[Any]  # Its value for each split, as it was first met.
    count: int = 0
    tracks: int = 0
    stays: int = 0
    dwell: float = 0.0
    longest: float = 0.0


class _Tally:
    def __init__(self, query: TotalsQuery, splits: list[_Split], of_events: bool, job: Job) -> None:
        self.query, self.splits, self.of_events = query, splits, of_events
        self.of_tracks = not of_events and "tracks" in job.roles.values()
        self.seconds, self._wanted = query.seconds, query.wanted_columns
        self.needs_columns = bool(self._wanted) or any(split.column is not None for split in splits)
        self._sums: dict[tuple[Any, ...], _Sum] = {}
        self.tracks_met: set[tuple[Any, ...]] = set()  # In the present stretch of sets.

    def add(self, job: Job, group: _Group) -> None:
        columns = group.columns or {}
        if self.query.label and group.label not in self.query.label:
            return
        if self._wanted and not has_columns(columns, self._wanted):
            return
        own = {"source": group.source, "day": job.day and job.day.isoformat()}
        cells = [own[key] if column is None else columns.get(column) for key, column in self.splits]
        key = (tuple(map(cell_text, cells)), group.period, group.name, group.kind, group.label)
        if (total := self._sums.get(key)) is None:
            if len(self._sums) == MOST_TOTALS:
                raise UsageError(
                    f"there would be over {MOST_TOTALS:,} totals. Take a longer `per`, split by "
                    "less, or filter the rows"
                )
            total = self._sums[key] = _Sum(cells)
        total.count += int(group.size)
        if group.track and (met := (key, group.set_id, group.track)) not in self.tracks_met:
            self.tracks_met.add(met)
            total.tracks += 1
        if group.stays:
            total.stays += group.stays
            total.dwell += group.dwell or 0
            total.longest = max(total.longest, group.longest or 0)

    def totals(self) -> list[Total]:
        if self.seconds and self._sums and all(key[1] is None for key in self._sums):
            raise UsageError("per: these are images, which have no time. Split them with `by`")
        return [self._total(*each) for each in sorted(self._sums.items(), key=_order)]

    def _total(self, key: tuple[Any, ...], found: _Sum) -> Total:
        _, period, name, kind, label = key
        total = {split.key: cell for split, cell in zip(self.splits, found.cells, strict=True)}
        if self.seconds:
            start = None if period is None else period * self.seconds
            total |= {"start": start, "end": None if start is None else start + self.seconds}
        total |= {"name": name, "kind": kind} if self.of_events else {}
        total |= {"label": label, "count": found.count}
        if self.of_events:
            times = (found.dwell / (found.stays or 1), found.longest, found.dwell)
            for each, seconds in zip(("mean", "max", "total"), times, strict=True):
                total[f"dwell_{each}"] = round(seconds, 6) if found.stays else None
        return cast(Total, total | ({"tracks": found.tracks} if self.of_tracks else {}))


def _order(entry: tuple[tuple[Any, ...], _Sum]) -> tuple[Any, ...]:
    """Numbers come by their size and before text, and the commonest label first."""
    (texts, period, name, kind, label), total = entry
    cells = [
        (0, cell, "") if type(cell) in (int, float) else (1 if text else 2, 0, text)
        for cell, text in zip(total.cells, texts, strict=True)
    ]
    place = KINDS.index(kind) if kind else 0
    return cells, period is None, period or 0, name or "", place, -total.count, label or ""


class _Groups:
    """Of one job."""

    def __init__(self, database: Database, job: Job, tally: _Tally) -> None:
        self._database, self._job, self._tally = database, job, tally
        self._on_sqlite = database.dialect.name == "sqlite"
        self._by_source = _Split("source", None) in tally.splits

    def __iter__(self) -> Iterator[_Group]:
        tally = self._tally
        labels = self._stored_labels()
        if labels is None:
            queries = [self._of_rows()]
        elif tally.needs_columns:
            queries = [self._of_sets(f"NOT {_BY_FRAME}"), self._of_rows(_BY_FRAME)]
        elif self._by_source or tally.query.source is not None:
            queries = [self._of_sets()]
        else:
            yield from labels
            return
        given = {"least": tally.query.min_score, "per": tally.seconds}
        for stretch in self._stretches():
            tally.tracks_met.clear()
            with self._database.read() as connection:
                by_index(connection)
                for query in queries:
                    yield from self._read(connection, query, given | stretch)

    def _stored_labels(self) -> list[_Group] | None:
        """None unless the counts that commits keep can answer. They pass over what has no label."""
        tally, roles = self._tally, list(self._job.roles.values())
        if tally.of_events or tally.of_tracks or tally.seconds or tally.query.min_score is not None:
            return None
        if "scores" not in roles or roles.count("boxes") > 1:
            return None
        summary = result_index.summary(self._database, self._job.id)
        labels = [_Group(each.label, each.count) for each in summary.labels]
        is_whole = len(labels) < result_index.MAX_LABELS
        is_whole &= sum(each.size for each in labels) == sum(summary.scores) > 0
        return labels if is_whole else None

    def _stretches(self) -> Iterator[dict[str, Any]]:
        size = _TRACKED_AT_ONCE if self._tally.of_tracks else SETS_AT_ONCE
        source, after = self._tally.query.source, 0
        with self._database.read() as connection:
            key = job_sources.key_of(connection, self._job.id) or 0
            its = None if source is None else result_sets.of_source(connection, key, source)
        if its:
            yield {"job": key, "after": its.id - 1, "last": its.id}
        while source is None:
            with self._database.read() as connection:
                by_index(connection)
                last = run(connection, _STRETCH, job=key, after=after, count=size).scalar()
            if last is None:
                return
            yield {"job": key, "after": after, "last": last}
            after = last

    def _of_sets(self, *conditions: str) -> str:
        each = "json_each(s.counts, '$.labels')"
        each = each if self._on_sqlite else "json_each_text(s.counts -> 'labels')"
        sums = {"size": "sum(CAST(d.value AS bigint))"}
        tables = ["result_sets s", f"{each} d"]
        return self._query({"label": "d.key"}, sums, tables, ["s.id = l.set_id", *conditions])

    def _of_rows(self, *more: str) -> str:
        tally, sums, conditions = self._tally, {"size": "count(*)"}, ["r.set_id = l.set_id", *more]
        column = "events" if tally.of_events else "detections"
        each, _, cells = each_of(self._database.dialect.name, column)
        conditions.append(f"r.{column} IS NOT NULL")
        if tally.of_events:
            keys = dict(zip(("name", "kind", "label"), cells, strict=False))
            dwell = f"CAST({cells[4]} AS double precision)"
            sums |= {
                "stays": f"count({dwell})",
                "dwell": f"sum({dwell})",
                "longest": f"max({dwell})",
            }
        else:
            keys = {"label": cells[0]}
        if tally.of_tracks:
            keys |= {"track": f"CAST({cells[6]} AS bigint)", "set_id": "l.set_id"}
        if tally.query.min_score is not None:
            conditions.append(f"CAST({cells[1]} AS double precision) >= :least")
        if tally.seconds:  # A time that rounding has left just short of a period belongs to it.
            periods = "(r.time + 1e-6) / :per"
            keys["period"] = (
                f"CAST({periods if self._on_sqlite else f'floor({periods})'} AS bigint)"
            )
        if tally.needs_columns:
            keys["listed"] = f"CASE WHEN {_BY_FRAME} THEN l.number END"
            keys["frame"] = f"CASE WHEN {_BY_FRAME} THEN r.frame END"
        return self._query(keys, sums, ["result_rows r", each], conditions)

    def _query(
        self, keys: dict[str, str], sums: dict[str, str], tables: list[str], conditions: list[str]
    ) -> str:
        keys = keys | ({"source": "e.source"} if self._by_source else {})
        keys |= {"columns": 'CAST(e."columns" AS text)'} if self._tally.needs_columns else {}
        if self._by_source or self._tally.needs_columns:
            tables = ["job_sources m", "source_entries e", *tables]
            listed = "m.job_key = l.job_key AND m.number = l.number AND e.id = m.entry_id"
            conditions = [listed, *conditions]
        selected = ", ".join(f'{sql} AS "{name}"' for name, sql in (keys | sums).items())
        return (
            f"SELECT {selected} FROM result_links l CROSS JOIN {' CROSS JOIN '.join(tables)} "
            "WHERE l.job_key = :job AND l.set_id > :after AND l.set_id <= :last "
            f"AND {' AND '.join(conditions)} "
            f"GROUP BY {', '.join(str(place + 1) for place in range(len(keys)))}"
        )

    def _read(self, connection: Connection, query: str, given: dict[str, Any]) -> Iterator[_Group]:
        entries: dict[int, job_sources.Listed] = {}
        with run(connection, query, **given) as rows:
            for row in rows.mappings():
                cells = dict(row)
                number, frame = cells.pop("listed", None), cells.pop("frame", None)
                if number is not None:
                    if number not in entries:
                        entries |= job_sources.numbered(connection, given["job"], [number])
                    cells["columns"] = number in entries and entries[number].entry.columns_of(frame)
                elif text := cells.get("columns"):
                    cells["columns"] = loads(text)
                yield _Group(**cells)
