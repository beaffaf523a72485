"""Reads one video's rows and events from any point on, at a cost that its length hardly adds to."""

from bisect import bisect_right
from collections.abc import Iterator
from typing import Any, cast

from sqlalchemy import Connection

from skerry._internal.validation import quote
from skerry.errors import NotFoundError, UsageError
from skerry.schema.clips import EventPage, TimedEvent, Video, VideoList
from skerry.schema.records import ResultFilter
from skerry.storage.db.database import Database
from skerry.storage.db.statements import by_index, run
from skerry.storage.jobs import job_sources, jobs
from skerry.storage.results import cursors, result_rows, result_sets
from skerry.storage.tables.encoding import loads, storable
from skerry.storage.tables.views import each_of

MOST_VIDEOS = 200
_KEYS = ("name", "kind", "label", "track", "dwell")  # As a row stores an event.
_ROW = "SELECT frame, time FROM result_rows WHERE set_id = :id AND frame >= :frame ORDER BY frame"
_EVENTS = """SELECT frame, time, CAST(events AS text) FROM result_rows
    WHERE set_id = :id AND frame >= :frame AND events IS NOT NULL ORDER BY frame LIMIT :count"""
_VIDEOS = f"""SELECT s.source, s.items FROM result_links l CROSS JOIN result_sets s
    WHERE l.job_key = :job AND s.id = l.set_id AND s.items > 1
    AND (:part = '' OR replace(lower(s.source), lower(:part), '') != lower(s.source))
    AND (SELECT r.time FROM result_rows r WHERE r.set_id = s.id AND r.frame >= 0
        ORDER BY r.frame LIMIT 1) IS NOT NULL
    ORDER BY l.set_id LIMIT {MOST_VIDEOS + 1}"""


def videos(database: Database, job_id: str, part: str) -> VideoList:
    """Some of those whose source has this part."""
    jobs.get(database, job_id)
    with database.read() as connection:
        by_index(connection)
        key = job_sources.key_of(connection, job_id)
        rows = run(connection, _VIDEOS, job=key, part=storable(part)).all()
    found = [Video(source=source, items=items) for source, items in sorted(rows[:MOST_VIDEOS])]
    return VideoList(videos=found, more=len(rows) > MOST_VIDEOS)


def clip(
    database: Database, job_id: str, source: str, frame: int, time: float | None, limit: int
) -> dict[str, Any]:
    """A `Clip`, but for its places. It starts at the frame or, given a time, at what shows then."""
    jobs.get(database, job_id)
    with database.read() as connection:
        set_id = _set_of(connection, job_id, source)

        def row_at(number: int, order: str = "") -> Any:
            return run(connection, f"{_ROW} {order} LIMIT 1", id=set_id, frame=number).first()

        first, last = row_at(0), row_at(0, "DESC")
        if first is None or first.time is None or last.time is None:
            raise UsageError(f"source: {quote(source, 300)} is no video that the job could read")
        if time is not None:
            frames = range(first.frame, last.frame + 1)
            frame = frames[
                max(0, bisect_right(frames, time, key=lambda n: row_at(n).time or 0) - 1)
            ]
        each, _, (name, kind, *_) = each_of(connection.dialect.name, "events")
        counting = (
            f"SELECT {name} AS name, {kind} AS kind, count(*) AS count FROM result_rows r "
            f"CROSS JOIN {each} WHERE r.set_id = :id AND r.frame < :frame "
            "AND r.events IS NOT NULL GROUP BY 1, 2"
        )
        before = list(map(dict, run(connection, counting, id=set_id, frame=frame).mappings()))
    start = cursors.start(database, job_id)._replace(after=(storable(source), frame - 1))
    only = ResultFilter(source=source)
    rows, _, more = result_rows.read_after(database, job_id, start, limit, only)
    span = {"start": first.time, "end": last.time}
    return {"rows": list(rows.values()), "more": more, "before": before, **span}


def event_page(database: Database, job_id: str, source: str, frame: int, limit: int) -> EventPage:
    """The events of up to `limit` rows that have any, from a frame on."""
    jobs.get(database, job_id)
    with database.read() as connection:
        set_id = _set_of(connection, job_id, source)
        rows = run(connection, _EVENTS, id=set_id, frame=frame, count=limit + 1).all()
    found = [
        cast(TimedEvent, dict(zip(_KEYS, packed, strict=True), frame=number, time=time))
        for number, time, text in rows[:limit]
        for packed in loads(text)
    ]
    return EventPage(events=found, next_frame=rows[limit].frame if rows[limit:] else None)


def events(database: Database, job_id: str, source: str) -> Iterator[TimedEvent]:
    frame: int | None = 0
    while frame is not None:
        page = event_page(database, job_id, source, frame, 1000)
        yield from page.events
        frame = page.next_frame


def _set_of(connection: Connection, job_id: str, source: str) -> int:
    by_index(connection)
    its = result_sets.of_source(connection, job_sources.key_of(connection, job_id) or 0, source)
    if its is None:
        raise NotFoundError(f"job {job_id} has no row for the source {quote(source, 300)}")
    return int(its.id)
