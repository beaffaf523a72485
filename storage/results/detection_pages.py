"""Reads a job's detections column by column, which is several times as quick as by whole rows."""

from collections.abc import Iterator, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any

from skerry.errors import UsageError
from skerry.schema.detections import detections, extra_keys
from skerry.schema.records import ResultFilter
from skerry.storage.db.database import Database
from skerry.storage.db.statements import by_index, run
from skerry.storage.jobs import job_sources, jobs
from skerry.storage.results.result_rows import check_columns, has_columns, in_pages
from skerry.storage.tables.encoding import loads

_MOST_ITEMS = 5000
_AFTER = """l.job_key = :job AND l.set_id >= :set_id AND r.set_id = l.set_id
    AND r.frame > CASE WHEN l.set_id = :set_id THEN :frame ELSE -1 END
    ORDER BY l.set_id, r.frame LIMIT :count"""
_SIZES = f"SELECT r.size FROM result_links l CROSS JOIN result_rows r WHERE {_AFTER}"
_ITEMS = f"""
    SELECT l.set_id, e.source, r.frame, r.time, CAST(e."columns" AS text), CAST(e.frames AS text),
        coalesce(CAST(r.{{}} AS text), '[]')
    FROM result_links l CROSS JOIN job_sources m CROSS JOIN source_entries e
        CROSS JOIN result_rows r
    WHERE m.job_key = l.job_key AND m.number = l.number AND e.id = m.entry_id AND {_AFTER}"""


def page(database: Database, job_id: str, cursor: str | None, only: ResultFilter) -> dict[str, Any]:
    """The detections of some items, as a `DetectionPage`. Items come as they were stored."""
    job = jobs.get(database, job_id)
    only.check(job)
    if not cursor:
        check_columns(database, job, only)
    extras = extra_keys(job.roles)
    # A detection's further keys are not stored twice.
    query = _ITEMS.format("outputs" if extras else "detections")
    with database.read() as connection:
        by_index(connection)
        place = {"job": job_sources.key_of(connection, job_id), **_decoded(cursor)}
        sizes = run(connection, _SIZES, count=_MOST_ITEMS, **place).scalars().all()
        count = len(next(in_pages(enumerate(sizes)), ()))
        rows = run(connection, query, count=count, **place).all()
    sets, sources, frames, times, own, by_frame, texts = _transposed(rows, 7)
    found = loads(f"[{','.join(texts)}]")
    if extras:
        found = [_packed(outputs, job.roles, extras) for outputs in found]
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
        "cursor": f"{sets[-1]}.{frames[-1]}" if rows else None,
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


def _kept(packed: list[list[Any]], only: ResultFilter) -> list[list[Any]]:
    return [one for one in packed if only.keeps({"label": one[0], "score": one[1]})]


def _transposed(rows: Sequence[Sequence[Any]], width: int) -> list[Sequence[Any]]:
    """The cells that a short row lacks are None."""
    if min(map(len, rows), default=width) < width:
        rows = [(*row, *[None] * (width - len(row))) for row in rows]
    return [list(map(itemgetter(n), rows)) for n in range(width)]


def _columns(frames: Sequence[int], own: Sequence[Any], by_frame: Sequence[Any]) -> list[Any]:
    """Each item's. Most sources have the same as others, and a video's frames always."""
    if not (any(own) or any(by_frame)):
        return [None] * len(frames)
    entries = {
        texts: job_sources.Entry("", None, False, *(text and loads(text) for text in texts))
        for texts in set(zip(own, by_frame, strict=True))
    }
    return [entries[a, b].columns_of(n) for n, a, b in zip(frames, own, by_frame, strict=True)]
