"""Reads a job's detections column by column, which is several times as quick as by whole rows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from itertools import chain
from threading import Event
from typing import Any, NamedTuple

from skerry.errors import UsageError
from skerry.schema.detections import detections, extra_keys
from skerry.schema.records import ResultFilter
from skerry.storage.db.database import Database
from skerry.storage.db.statements import by_index, run
from skerry.storage.jobs import job_sources, jobs
from skerry.storage.results.result_rows import PAGE_BYTES, check_columns, has_columns
from skerry.storage.tables.encoding import loads

_MOST_ITEMS = 4096
_AFTER = """l.job_key = :job AND l.set_id >= :set_id AND r.set_id = l.set_id
    AND r.frame > CASE WHEN l.set_id = :set_id THEN :frame ELSE -1 END
    ORDER BY l.set_id, r.frame LIMIT :count"""
_BYTES = f"""SELECT coalesce(sum(size), 0)
    FROM (SELECT r.size FROM result_links l CROSS JOIN result_rows r WHERE {_AFTER}) x"""
_ITEMS = f"""
    SELECT l.set_id, e.source, r.frame, r.time, e."columns" AS own, e.frames, r.{{}} AS found
    FROM result_links l CROSS JOIN job_sources m CROSS JOIN source_entries e
        CROSS JOIN result_rows r
    WHERE m.job_key = l.job_key AND m.number = l.number AND e.id = m.entry_id AND {_AFTER}"""
_NAMES = ("set_id", "source", "frame", "time", "own", "frames", "found")
# SQLite's own JSON would round a float to 15 digits, which `quote` does not.
_IN_SQLITE = {"source": "json_quote(source)", "time": "nullif(quote(time), 'NULL')"}


def _as_lists(dialect: str, stored: str) -> str:
    """One row, with the JSON of each column's cells. A row for each item takes twice as long."""
    if dialect == "sqlite":
        cells = (f"group_concat(coalesce({_IN_SQLITE.get(n, n)}, 'null'))" for n in _NAMES)
    else:
        cells = (f"string_agg(coalesce(CAST(to_json({n}) AS text), 'null'), ',')" for n in _NAMES)
    return f"SELECT {', '.join(cells)} FROM ({_ITEMS.format(stored)}) x"


class _Stored(NamedTuple):
    roles: Mapping[str, str]
    lists: list[str]  # For each of `_NAMES`, its cells between commas.

    @property
    def cursor(self) -> str | None:
        set_id, _, frame = (cells.rpartition(",")[2] for cells in self.lists[:3])
        return f"{set_id}.{frame}" if set_id else None


def page(database: Database, job_id: str, cursor: str | None, only: ResultFilter) -> dict[str, Any]:
    """The detections of some items, as a `DetectionPage`. Items come as they were stored."""
    return _parsed(_read(database, job_id, only, cursor), only)


def stream(database: Database, job_id: str, only: ResultFilter) -> Iterator[dict[str, Any]]:
    """The database reads the next page while this one is parsed and used."""
    read, context = partial(_read, database, job_id, only), copy_context()
    stored, begun = read(None), Event()
    with ThreadPoolExecutor(1) as ahead:
        while stored.cursor:
            begun.clear()
            following = ahead.submit(context.run, partial(read, stored.cursor, begun.set))
            following.add_done_callback(lambda _: begun.set())  # It may fail before that.
            begun.wait()  # Its short statements would each wait for the interpreter's lock.
            yield _parsed(stored, only)
            stored = following.result()
    yield _parsed(stored, only)


def _read(
    database: Database,
    job_id: str,
    only: ResultFilter,
    cursor: str | None,
    before_query: Callable[[], None] = lambda: None,
) -> _Stored:
    job, count = jobs.get(database, job_id), _MOST_ITEMS
    only.check(job)
    if not cursor:
        check_columns(database, job, only)
    # A detection's further keys are not stored twice.
    query = _as_lists(database.dialect.name, "outputs" if extra_keys(job.roles) else "detections")
    with database.read() as connection:
        by_index(connection)
        place = {"job": job_sources.key_of(connection, job_id), **_decoded(cursor)}
        while count > 1 and run(connection, _BYTES, count=count, **place).scalar_one() > PAGE_BYTES:
            count //= 2
        before_query()
        lists = run(connection, query, count=count, **place).one()
    return _Stored(job.roles, [cells or "" for cells in lists])


def _parsed(stored: _Stored, only: ResultFilter) -> dict[str, Any]:
    extras = extra_keys(stored.roles)
    sources, frames, times, own, by_frame, found = (loads(f"[{t}]") for t in stored.lists[1:])
    found = [each or [] for each in found]
    if extras:
        found = [_packed(outputs, stored.roles, extras) for outputs in found]
    if only.label or only.min_score is not None:
        found = [_kept(packed, only) for packed in found]
    columns = _columns(frames, own, by_frame)
    if wanted := only.wanted_columns:
        pairs = zip(found, columns, strict=True)
        found = [packed if has_columns(its or {}, wanted) else [] for packed, its in pairs]
    names = ("label", "score", "x", "y", "width", "height", *extras)
    cells = _transposed(list(chain.from_iterable(found)), len(names))
    return {
        "items": {
            "source": sources,
            "frame": frames,
            "time": times,
            "columns": columns,
            "count": list(map(len, found)),
        },
        "detections": dict(zip(names, cells, strict=True)),
        "cursor": stored.cursor,
    }


def _decoded(cursor: str | None) -> dict[str, int]:
    set_id, _, frame = (cursor or "0.0").partition(".")
    if not all(part.isascii() and part.isdigit() for part in (set_id, frame)) or (
        len(set_id) > 18 or len(frame) > 9
    ):
        raise UsageError("cursor: give the one that the previous page had")
    return {"set_id": int(set_id), "frame": int(frame)}


def _packed(outputs: Any, roles: Any, extras: Sequence[str]) -> list[list[Any]]:
    """As a row stores its detections, but with every box spelt out and the further keys after."""
    found: Any = detections(outputs, roles)
    return [
        [one["label"], one["score"], *(one["box"] or [None] * 4), *map(one.get, extras)]
        for one in found
    ]


def _kept(packed: list[list[Any]], only: ResultFilter) -> list[list[Any]]:
    return [one for one in packed if only.keeps({"label": one[0], "score": one[1]})]


def _transposed(rows: Sequence[Sequence[Any]], width: int) -> list[Sequence[Any]]:
    """The cells that a short row lacks are None."""
    if min(map(len, rows), default=width) < width:
        rows = [(*row, *[None] * (width - len(row))) for row in rows]
    flat = list(chain.from_iterable(rows))
    return [flat[n::width] for n in range(width)]


def _columns(frames: Sequence[int], own: Sequence[Any], by_frame: Sequence[Any]) -> list[Any]:
    """Each item's."""
    if not any(by_frame):
        return list(own)
    cells = zip(frames, own, by_frame, strict=True)
    return [job_sources.Entry("", columns=a, frames=b).columns_of(n) for n, a, b in cells]
