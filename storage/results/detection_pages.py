"""Reads a job's detections column by column, which is several times as quick as by whole rows."""

from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import Connection

from skerry.errors import UsageError
from skerry.schema.detections import detections, extra_keys
from skerry.schema.records import ResultFilter
from skerry.storage.db.database import Database
from skerry.storage.db.statements import by_index, run
from skerry.storage.jobs import job_sources, jobs
from skerry.storage.results.result_rows import in_pages
from skerry.storage.tables.encoding import loads

_MOST_ITEMS = 5000
_AFTER = """
    FROM result_links l CROSS JOIN result_rows r
    WHERE l.job_key = :job AND l.set_id >= :set_id AND r.set_id = l.set_id
        AND r.frame > CASE WHEN l.set_id = :set_id THEN :frame ELSE -1 END
    ORDER BY l.set_id, r.frame LIMIT :count"""


def page(database: Database, job_id: str, cursor: str | None, only: ResultFilter) -> dict[str, Any]:
    """The detections of some items, as a `DetectionPage`. Items come as they were stored."""
    job = jobs.get(database, job_id)
    only.check(job)
    extras = extra_keys(job.roles)
    # A detection's further keys are not stored twice.
    stored = "r.outputs" if extras else "r.detections"
    with database.read() as connection:
        by_index(connection)
        place = {"job": job_sources.key_of(connection, job_id), **_decoded(cursor)}
        sizes = run(connection, f"SELECT r.size {_AFTER}", count=_MOST_ITEMS, **place).scalars()
        count = len(next(in_pages(enumerate(sizes.all())), ()))
        query = f"SELECT l.set_id, l.number, r.frame, r.time, CAST({stored} AS text) {_AFTER}"
        rows = run(connection, query, count=count, **place).all()
        values = loads(f"[{','.join(row[4] or 'null' for row in rows)}]")
        if extras:
            values = [_packed(outputs, job.roles, extras) for outputs in values]
        if only.label or only.min_score is not None:
            values = [_kept(found, only) for found in values]
        return {
            **_columns(connection, place["job"], rows, values, extras),
            "cursor": f"{rows[-1][0]}.{rows[-1][2]}" if rows else None,
        }


def stream(database: Database, job_id: str, only: ResultFilter) -> Iterator[dict[str, Any]]:
    yield (found := page(database, job_id, None, only))
    while found["cursor"]:
        yield (found := page(database, job_id, found["cursor"], only))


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


def _kept(packed: list[list[Any]] | None, only: ResultFilter) -> list[list[Any]]:
    return [one for one in packed or () if only.keeps({"label": one[0], "score": one[1]})]


def _columns(
    connection: Connection,
    job_key: int,
    rows: Sequence[Any],
    values: Sequence[list[list[Any]] | None],
    extras: Sequence[str],
) -> dict[str, Any]:
    listed = job_sources.numbered(connection, job_key, (row[1] for row in rows))
    items = [
        (listed[number].entry, frame, time, found)
        for (_, number, frame, time, _), found in zip(rows, values, strict=True)
        if found and number in listed
    ]
    flat = [one for *_, found in items for one in found]
    names = ("label", "score", "x", "y", "width", "height", *extras)
    return {
        "items": {
            "source": [item[0].source for item in items],
            "frame": [item[1] for item in items],
            "time": [item[2] for item in items],
            "columns": [item[0].columns_of(item[1]) for item in items],
            "count": [len(item[3]) for item in items],
        },
        "detections": {
            name: [one[n] if n < len(one) else None for one in flat] for n, name in enumerate(names)
        },
    }
