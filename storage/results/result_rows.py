"""Result rows, and the record of how they were made."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property
from typing import Any

from sqlalchemy import Connection, Dialect, bindparam, func, select, update

from skerry._internal.validation import quote
from skerry.errors import NotFoundError
from skerry.schema.detections import Detection, detections, extra_keys
from skerry.schema.records import ResultFilter
from skerry.storage.db.bulk_insert import Batch
from skerry.storage.db.database import Database, insert_new
from skerry.storage.jobs import jobs
from skerry.storage.results import cursors, result_index, result_search
from skerry.storage.results.cursors import Cursor
from skerry.storage.tables import JobRow, ProvenanceRow, ResultRow
from skerry.storage.tables.encoding import storable

_ROWS = select(
    *(ResultRow.source, ResultRow.frame, ResultRow.time, ResultRow.width, ResultRow.height),
    *(ResultRow.status, ResultRow.error, ResultRow.outputs, ResultRow.detections),
    *(ResultRow.columns, ResultRow.decode_ms, ResultRow.run_ms, ResultRow.decode_scale),
    *(ResultRow.decoder, ResultRow.provenance_id, ResultRow.id),
).where(ResultRow.id.in_(bindparam("ids", expanding=True)))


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
    columns: dict[str, Any] | None = None
    decode_scale: float | None = None
    decoder: str | None = None


class Prepared:
    """New rows, with all the work done on them that needs no lock."""

    def __init__(
        self,
        dialect: Dialect,
        job_id: str,
        roles: Mapping[str, str] | None,
        rows: Sequence[NewResult],
        provenance: Provenance,
    ) -> None:
        names = next((list(row.outputs) for row in rows if row.outputs), None)
        provenance = replace(provenance, output_names=names)
        self._provenance = {"id": provenance.id, **asdict(provenance)}
        columns = {f.name: [getattr(row, f.name) for row in rows] for f in fields(NewResult)}
        errors = [row.error and storable(row.error) for row in rows]
        found = [_packed(row.outputs, roles) if row.error is None else None for row in rows]
        columns |= {
            "job_id": [job_id] * len(rows),
            "provenance_id": [provenance.id] * len(rows),
            "source": [storable(row.source) for row in rows],
            "status": ["ok" if error is None else "failed" for error in errors],
            "error": errors,
            "detections": found,
        }
        self._batch = Batch(dialect, ResultRow, columns)
        self.filing = result_index.Filing()
        self.filing.take(zip(columns["source"], columns["frame"], errors, found, strict=True))
        self.ok = errors.count(None)
        self.failed = len(rows) - self.ok

    def insert(self, connection: Connection) -> None:
        if self.ok or self.failed:
            connection.execute(insert_new(connection, ProvenanceRow), self._provenance)
            self._batch.insert(connection)


def _packed(outputs: Any, roles: Mapping[str, str] | None) -> list[Any] | None:
    found = detections(outputs, roles) if roles else ()
    return [[each["label"], each["score"], *(each["box"] or ())] for each in found] or None


def _unpacked(packed: list[Any] | None) -> list[Detection]:
    return [{"label": each[0], "score": each[1], "box": each[2:] or None} for each in packed or ()]


def detect_again(connection: Connection, which: Any, roles: Mapping[str, str]) -> None:
    """Read the detections of some rows, which are not in the index yet, by other roles."""
    ids = connection.scalars(select(ResultRow.id).where(which)).all()
    change = update(ResultRow).where(ResultRow.id == bindparam("row"))
    for start in range(0, len(ids), 500):
        some = ResultRow.id.in_(ids[start : start + 500])
        rows = connection.execute(select(ResultRow.id, ResultRow.outputs).where(some))
        found = [{"row": row.id, "detections": _packed(row.outputs, roles)} for row in rows]
        connection.execute(change, found)


def merge_source_failure(connection: Connection, job: Any, failure: NewResult) -> bool:
    """Several segments of a video may fail, but it has one failed row: the earliest failure's.

    Returns whether it had one already.
    """
    row = (ResultRow.job_id == job.id, ResultRow.source == failure.source, ResultRow.frame == -1)
    known = connection.execute(select(ResultRow).where(*row)).first()
    if known is not None and (failure.time or 0) < (known.time or 0):
        error = storable(failure.error or "")
        connection.execute(update(ResultRow).where(*row).values(time=failure.time, error=error))
        result_index.change_error(connection, job, known, error)
    return known is not None


def page(
    database: Database,
    job_id: str,
    cursor: str | None,
    limit: int,
    filter: ResultFilter | None = None,
) -> dict[str, Any]:
    """Some rows, as a `ResultPage`.

    An ended job's rows sort by source and frame. A cursor that began while the job ran follows
    commit order, so that it misses no row.

    Raises:
        ConflictError: A retry has replaced rows that the cursor may have passed or not reached.
    """
    only = filter or ResultFilter()
    only.check(jobs.get(database, job_id))
    place = Cursor.decode(cursor) if cursor else cursors.start(database, job_id)
    rows, place, more = read_after(database, job_id, place, limit, only)
    return {"results": list(rows.values()), "cursor": place.encode(), "more": more}


def read_after(
    database: Database,
    job_id: str,
    cursor: Cursor,
    limit: int,
    only: ResultFilter,
    *,
    ok_only: bool = False,
) -> tuple[dict[int, dict[str, Any]], Cursor, bool]:
    """Rows by their ids, the cursor after them, and whether more follow."""
    with database.read() as connection:
        ids = result_search.ids(connection, job_id, only, cursor.after, limit + 1)
        rows = _read(connection, job_id, ids[:limit])
        # Only now, or what happens between the check and the reading would go unseen.
        cursors.check(connection, job_id, cursor, ok_only=ok_only or result_search.wants_ok(only))
    if rows:
        last_id, last = next(reversed(rows.items()))
        cursor = cursor._replace(after=cursor.position_of(last_id, last))
    kept = {
        row_id: row
        for row_id, row in rows.items()
        if cursor.covers(row_id) and (row["status"] == "ok" or not ok_only)
    }
    return kept, cursor, len(ids) > limit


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
    ours, number = (ResultRow.job_id == job_id, ResultRow.source == source), ResultRow.frame
    with database.read() as connection:

        def one(column: Any, *conditions: Any) -> Any:
            return connection.scalar(select(column).where(*ours, *conditions))

        first, last = one(func.min(number)), one(func.max(number))
        if first is None:
            raise NotFoundError(f"job {job_id} has no row for the source {quote(source, 300)}")
        # A source that could not be read at all has only the row of frame -1.
        found = one(func.min(number), number >= (-1 if last == -1 else frame))
        at = frame if found is None else found
        ids = [] if found is None else [one(ResultRow.id, number == found)]
        rows = _read(connection, job_id, ids)
        return {
            "result": next(iter(rows.values()), None),
            "previous_frame": one(func.max(number), number < at),
            "next_frame": one(func.min(number), number > at),
            "first_frame": first,
            "last_frame": last,
        }


def _read(connection: Connection, job_id: str, ids: Sequence[int]) -> dict[int, dict[str, Any]]:
    """In the order of `ids`, less the rows that a retry has dropped meanwhile."""
    rows = {row[-1]: row for row in connection.execute(_ROWS, {"ids": ids}).all()}
    used = select(ProvenanceRow).where(ProvenanceRow.id.in_({row[-2] for row in rows.values()}))
    made = {row.id: (_metadata(row), row.output_names) for row in connection.execute(used)}
    results = {i: _result(rows[i], *made[rows[i][-2]]) for i in ids if i in rows}
    roles = connection.scalar(select(JobRow.roles).where(JobRow.id == job_id)) or {}
    if extra_keys(roles):  # Masks and the like are stored once, in the outputs.
        for result in results.values():
            result["detections"] = detections(result["outputs"], roles)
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


def _result(row: Any, made: dict[str, Any], output_names: list[str] | None) -> dict[str, Any]:
    """A row is unpacked by position, which is several times as quick as by name."""
    source, frame, time, width, height, status, error, outputs, found, columns, *rest = row
    return {
        "source": source,
        "frame": frame,
        "time": time,
        "width": width,
        "height": height,
        "status": status,
        "error": error,
        "outputs": _in_order(outputs, output_names),
        "detections": _unpacked(found),
        "columns": columns or {},
        "metadata": {
            **made,
            "decode_scale": rest[2] or 1.0,
            "decoder": rest[3] or "cpu",
            "decode_ms": rest[0],
            "run_ms": rest[1],
        },
    }
