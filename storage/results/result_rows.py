"""Reads a job's result rows, each with the record of how it was made."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from sqlalchemy import Connection, bindparam, func, select

from skerry._internal.validation import quote, suggest
from skerry.errors import NotFoundError, UsageError
from skerry.schema.detections import Detection, detections, extra_keys
from skerry.schema.events import events, has_events
from skerry.schema.records import Job, ResultFilter, cell_text
from skerry.storage.db.database import Database
from skerry.storage.db.statements import by_index, run
from skerry.storage.jobs import job_sources, jobs
from skerry.storage.results import cursors, result_search, result_sets, vector_blocks
from skerry.storage.results.cursors import Cursor
from skerry.storage.tables import JobRow, ProvenanceRow, ResultRow
from skerry.storage.tables.encoding import loads

# Of stored outputs, which as objects take some twenty times that. A page has at least one row.
PAGE_BYTES = 1_000_000
_ROW_BYTES = 200  # What a row weighs apart from its outputs.

_JOB = select(JobRow.key, JobRow.roles).where(JobRow.id == bindparam("job"))
_SIZES = "SELECT id, size FROM result_rows WHERE id IN :ids[bigint]"
_SCANNED = 500  # At least so many rows have their columns tried at once.
_NUMBERS = """
    SELECT r.id, r.frame,
        (SELECT l.number FROM result_links l WHERE l.job_key = :job AND l.set_id = r.set_id)
    FROM result_rows r WHERE r.id IN :ids[bigint]"""
_ROWS = f"""
    SELECT r.id, r.set_id, {result_search.commit_number("r.set_id", "r.commit_id")},
        (SELECT l.number FROM result_links l WHERE l.job_key = :job AND l.set_id = r.set_id),
        r.provenance_id, r.frame, r.time, r.width, r.height, r.status, r.error,
        CAST(r.outputs AS text), CAST(r.detections AS text),
        r.decode_ms, r.run_ms, r.decode_scale, r.decoder, r.vector_block
    FROM result_rows r WHERE r.id IN :ids[bigint]"""


@dataclass(frozen=True)
class Provenance:
    graph_digest: str
    deserialized: bool
    device: str
    worker: str
    networks: dict[str, Any]
    libraries: dict[str, str]
    output_names: list[str] | None = None  # `Prepared` reads them off the rows.
    decode: str = "exact"
    decode_note: str | None = None

    @cached_property
    def id(self) -> str:
        return hashlib.sha256(json.dumps(asdict(self), sort_keys=True).encode()).hexdigest()[:24]


@dataclass
class NewResult:
    source: str
    frame: int
    time: float | None = None
    width: int | None = None
    height: int | None = None
    error: str | None = None
    outputs: dict[str, Any] | None = None
    decode_ms: float | None = None
    run_ms: float | None = None
    decode_scale: float | None = None
    decoder: str | None = None
    shown_at: float = 0.0  # In an animated image. Only the next stage gets it, and no row has it.


def page(
    database: Database,
    job_id: str,
    cursor: str | None,
    limit: int,
    filter: ResultFilter | None = None,
) -> dict[str, Any]:
    """Some rows, as a `ResultPage`: up to `limit`, and fewer where they are large.

    An ended job's rows sort by source and frame. A cursor that began while the job ran follows
    commit order, so that it misses no row.

    Raises:
        ConflictError: A retry has replaced rows that the cursor may have passed or not reached.
    """
    only = filter or ResultFilter()
    only.check(job := jobs.get(database, job_id))
    if not cursor:
        check_columns(database, job, only)
    place = Cursor.decode(cursor) if cursor else cursors.start(database, job_id)
    rows, place, more = read_after(database, job_id, place, limit, only)
    while only.where and more and not rows:
        rows, place, more = read_after(database, job_id, place, limit, only)
    return {"results": list(rows.values()), "cursor": place.encode(), "more": more}


def check_columns(database: Database, job: Job, only: ResultFilter) -> None:
    """Refuse a filter on a column that none of the job's sources has."""
    if not (only.where and job.listed and job.counts.sources):
        return
    missing, known = list(only.wanted_columns), []
    with (
        database.read() as connection,
        closing(job_sources.column_names(connection, job.id)) as names,
    ):
        for name in names:
            known.append(name)
            if not (missing := [each for each in missing if each != name]):
                return
    has = f". It has {', '.join(map(quote, known[:12]))}" if known else ""
    fix = has or ". Columns come from a manifest, or from fields in inputs: cams/{camera}/"
    raise UsageError(
        f"where: job {job.id} has no column {quote(missing[0])}{suggest(missing[0], known) or fix}"
    )


def read_after(
    database: Database,
    job_id: str,
    cursor: Cursor,
    limit: int,
    only: ResultFilter,
    *,
    ok_only: bool = False,
) -> tuple[dict[int, dict[str, Any]], Cursor, bool]:
    """Rows by their places in commit order, the cursor after them, and whether more follow."""
    with database.read() as connection:
        by_index(connection)
        job = _job(connection, job_id)
        count = max(limit, _SCANNED) if only.where else limit
        ids = result_search.ids(connection, job.key, only, cursor.after, count + 1)
        tried, wanted = ids[:count], only.wanted_columns
        if wanted and tried:  # The last is read in any case, as the cursor needs its place.
            tried = [*_having(connection, job.key, tried[:-1], wanted), tried[-1]][:limit]
        fitting = _fitting(connection, tried)
        rows = _read(connection, job, fitting)
        # Only now, or what happens between the check and the reading would go unseen.
        cursors.check(connection, job_id, cursor, ok_only=ok_only or result_search.wants_ok(only))
    if rows:
        cursor = cursor._replace(after=cursor.position_of(*next(reversed(rows.items()))))
    kept = {
        place: row
        for place, row in rows.items()
        if cursor.covers(place) and (row["status"] == "ok" or not ok_only)
        if not wanted or has_columns(row["columns"], wanted)
    }
    return kept, cursor, fitting[-1:] != ids[-1:]


def _having(
    connection: Connection, job_key: int, ids: list[int], wanted: dict[str, list[str]]
) -> list[int]:
    """Those of the rows that have the columns, found without reading their outputs."""
    rows = list(run(connection, _NUMBERS, job=job_key, ids=ids))
    listed = job_sources.numbered(connection, job_key, {r[2] for r in rows if r[2] is not None})
    having = {
        row_id
        for row_id, frame, number in rows
        if number in listed and has_columns(listed[number].entry.columns_of(frame) or {}, wanted)
    }
    return [row_id for row_id in ids if row_id in having]


def has_columns(columns: dict[str, Any], wanted: dict[str, list[str]]) -> bool:
    return all(cell_text(columns.get(name)) in values for name, values in wanted.items())


def stream(
    database: Database, job_id: str, filter: ResultFilter | None = None
) -> Iterator[dict[str, Any]]:
    found: dict[str, Any] = {"cursor": None, "more": True}
    while found["more"]:
        found = page(database, job_id, found["cursor"], 1000, filter)
        yield from found["results"]


def item(database: Database, job_id: str, source: str, frame: int) -> dict[str, Any]:
    """The row at or just after a frame, as an `ItemPlace`."""
    jobs.get(database, job_id)
    number = ResultRow.frame
    with database.read() as connection:
        job = _job(connection, job_id)
        its_set = result_sets.of_source(connection, job.key, source)

        def one(column: Any, *conditions: Any) -> Any:
            ours = ResultRow.set_id == (its_set and its_set.id)
            return connection.scalar(select(column).where(ours, *conditions))

        first, last = one(func.min(number)), one(func.max(number))
        if first is None:
            raise NotFoundError(f"job {job_id} has no row for the source {quote(source, 300)}")
        # A source that could not be read at all has only the row of frame -1.
        found = one(func.min(number), number >= (-1 if last == -1 else frame))
        at = frame if found is None else found
        rows = _read(connection, job, [] if found is None else [one(ResultRow.id, number == found)])
        return {
            "result": next(iter(rows.values()), None),
            "previous_frame": one(func.max(number), number < at),
            "next_frame": one(func.min(number), number > at),
            "first_frame": first,
            "last_frame": last,
        }


def by_id(database: Database, job_id: str, row_id: int) -> dict[str, Any] | None:
    """None if the job has no such row."""
    with database.read() as connection:
        return next(iter(_read(connection, _job(connection, job_id), [row_id]).values()), None)


def _job(connection: Connection, job_id: str) -> Any:
    if (job := connection.execute(_JOB, {"job": job_id}).first()) is None:
        raise cursors.deleted(job_id)
    return job


def in_pages(sized: Iterable[Sequence[int]]) -> Iterator[list[int]]:
    """Group the ids of rows, each given with its size, so that no group is heavier than a page."""
    ids: list[int] = []
    total = 0
    for row_id, size in sized:
        if ids and total + size + _ROW_BYTES > PAGE_BYTES:
            yield ids
            ids, total = [], 0
        ids.append(row_id)
        total += size + _ROW_BYTES
    if ids:
        yield ids


def _fitting(connection: Connection, ids: list[int]) -> list[int]:
    """As many of the first as fill a page."""
    sizes = {row.id: row.size for row in run(connection, _SIZES, ids=ids)}
    return next(in_pages((row_id, sizes.get(row_id, 0)) for row_id in ids), [])


def _read(connection: Connection, job: Any, ids: Sequence[int]) -> dict[int, dict[str, Any]]:
    """In the order of `ids`, less the rows that a retry or a deletion has dropped meanwhile."""
    found = run(connection, _ROWS, job=job.key, ids=list(ids))
    rows = {row[0]: row for row in found if row[2] is not None}
    vectors = vector_blocks.read(connection, (row[-1] for row in rows.values()))
    rows = {i: row for i, row in rows.items() if row[-1] is None or i in vectors}
    listed = job_sources.numbered(connection, job.key, (row[3] for row in rows.values()))
    used = select(ProvenanceRow).where(ProvenanceRow.id.in_({row[4] for row in rows.values()}))
    made = {row.id: (_metadata(row), row.output_names) for row in connection.execute(used)}
    # A detection's further keys are not stored twice.
    roles = job.roles if extra_keys(job.roles or {}) else None
    with_events = has_events(job.roles or {})
    results = {}
    for row_id, set_id, commit, number, provenance, *row in (rows[i] for i in ids if i in rows):
        if number in listed and provenance in made:
            result = _result(row, listed[number].entry, *made[provenance])
            if row_id in vectors:
                result["outputs"] = vector_blocks.outputs_of(vectors[row_id])
            if roles and result["status"] == "ok":
                result["detections"] = detections(result["outputs"], roles)
            if with_events:
                result["events"] = events(result["outputs"], job.roles, result["detections"])
            results[result_search.place(commit, set_id, row[0])] = result
    return results


def _metadata(provenance: Any) -> dict[str, Any]:
    return {
        "graph": provenance.graph_digest,
        "deserialized": provenance.deserialized,
        "device": provenance.device,
        "worker": provenance.worker,
        "networks": provenance.networks,
        "libraries": provenance.libraries,
        "decode": provenance.decode or "exact",
        "decode_note": provenance.decode_note,
    }


def _in_order(outputs: dict[str, Any] | None, names: list[str] | None) -> dict[str, Any] | None:
    if not (outputs and names) or list(outputs) == names:
        return outputs
    return {name: outputs[name] for name in names if name in outputs} | outputs


def _unpacked(text: str | None) -> list[Detection]:
    packed = loads(text) if text else ()
    return [{"label": each[0], "score": each[1], "box": each[2:6] or None} for each in packed]


def _result(
    row: Any, entry: job_sources.Entry, made: dict[str, Any], output_names: list[str] | None
) -> dict[str, Any]:
    """A row is unpacked by position, which is several times as quick as by name."""
    frame, time, width, height, status, error, outputs, found, *rest = row
    return {
        "source": entry.source,
        "frame": frame,
        "time": time,
        "width": width,
        "height": height,
        "status": status,
        "error": error,
        "outputs": _in_order(outputs and loads(outputs), output_names),
        "detections": _unpacked(found),
        "columns": dict(entry.columns_of(frame) or ()),
        "metadata": {
            **made,
            "decode_scale": rest[2] or 1.0,
            "decoder": rest[3] or "cpu",
            "decode_ms": rest[0],
            "run_ms": rest[1],
        },
    }
