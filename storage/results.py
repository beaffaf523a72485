"""Result rows, and the record of how they were made."""

import base64
import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import Connection, literal, select, tuple_, update

from skerry.errors import UsageError
from skerry.storage import jobs
from skerry.storage.database import Database, follow_indexes, insert_many, insert_new
from skerry.storage.tables import ProvenanceRow, ResultRow

# Where a reader stands: after a row id in commit order, or after a (source, frame) in sorted order.
Position = int | tuple[str, int]
_POSITION: TypeAdapter[Position] = TypeAdapter(Position)


@dataclass(frozen=True)
class Provenance:
    graph_digest: str
    deserialized: bool
    device: str
    worker: str
    networks: dict[str, Any]
    libraries: dict[str, str]
    output_names: list[str] | None = None  # `add` reads them off the rows.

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


def add(
    connection: Connection, job_id: str, rows: Sequence[NewResult], provenance: Provenance
) -> None:
    if not rows:
        return
    names = next((list(row.outputs) for row in rows if row.outputs), None)
    provenance = replace(provenance, output_names=names)
    connection.execute(
        insert_new(connection, ProvenanceRow), {"id": provenance.id, **asdict(provenance)}
    )
    shared = {"job_id": job_id, "provenance_id": provenance.id, "status": "ok"}
    values = [vars(row) | shared for row in rows]
    for row in values:
        if row["error"] is not None:
            row.update(status="failed", error=jobs.storable(row["error"]))
    insert_many(connection, ResultRow, values)


def merge_source_failure(connection: Connection, job_id: str, failure: NewResult) -> bool:
    """Several segments of a video may fail, but it has one failed row: the earliest failure's.

    Returns whether it had one already.
    """
    row = (ResultRow.job_id == job_id, ResultRow.source == failure.source, ResultRow.frame == -1)
    known = connection.execute(select(ResultRow.time).where(*row)).first()
    if known is not None and (failure.time or 0) < (known.time or 0):
        earlier = {"time": failure.time, "error": jobs.storable(failure.error or "")}
        connection.execute(update(ResultRow).where(*row).values(earlier))
    return known is not None


def page(database: Database, job_id: str, cursor: str | None, limit: int) -> dict[str, Any]:
    """Some rows, as a `ResultPage`.

    An ended job's rows sort by source and frame. A cursor that began while the job ran follows
    commit order, so that it misses no row.
    """
    ended = jobs.get(database, job_id).state.ended
    position = _decode(cursor) if cursor else ("", -1) if ended else 0
    query = select(ResultRow).where(ResultRow.job_id == job_id).limit(limit + 1)
    if isinstance(position, int):
        query = query.where(ResultRow.id > position).order_by(ResultRow.id)
    else:
        order = (ResultRow.source, ResultRow.frame)
        query = query.where(tuple_(*order) > tuple_(*map(literal, position))).order_by(*order)
    with database.read() as connection:
        follow_indexes(connection)
        found = connection.execute(query).all()
        rows = found[:limit]
        made = select(ProvenanceRow).where(ProvenanceRow.id.in_({r.provenance_id for r in rows}))
        provenance = {row.id: row for row in connection.execute(made)}
    if rows:
        position = rows[-1].id if isinstance(position, int) else (rows[-1].source, rows[-1].frame)
    return {
        "results": [_result(row, provenance[row.provenance_id]) for row in rows],
        "cursor": base64.urlsafe_b64encode(_POSITION.dump_json(position)).decode(),
        "more": len(found) > limit,
    }


def stream(database: Database, job_id: str) -> Iterator[dict[str, Any]]:
    found: dict[str, Any] = {"cursor": None, "more": True}
    while found["more"]:
        found = page(database, job_id, found["cursor"], 1000)
        yield from found["results"]


def _decode(cursor: str) -> Position:
    try:
        position = _POSITION.validate_json(base64.urlsafe_b64decode(cursor), strict=True)
        source, number = ("", position) if isinstance(position, int) else position
        if abs(number) < 2 ** (31 if source else 63) and "\0" not in source:
            return position
    except ValueError:
        pass
    raise UsageError("cursor: pass back the cursor of the previous page as it came")


def _metadata(provenance: Any) -> dict[str, Any]:
    return {
        "graph": provenance.graph_digest,
        "deserialized": provenance.deserialized,
        "device": provenance.device,
        "worker": provenance.worker,
        "networks": provenance.networks,
        "libraries": provenance.libraries,
    }


def _in_order(outputs: dict[str, Any] | None, names: list[str] | None) -> dict[str, Any] | None:
    return outputs and {name: outputs[name] for name in names or () if name in outputs} | outputs


def _result(row: Any, provenance: Any) -> dict[str, Any]:
    metadata = _metadata(provenance)
    return {
        "source": row.source,
        "frame": row.frame,
        "time": row.time,
        "width": row.width,
        "height": row.height,
        "status": row.status,
        "error": row.error,
        "outputs": _in_order(row.outputs, provenance.output_names),
        "columns": row.columns or {},
        "metadata": {**metadata, "decode_ms": row.decode_ms, "run_ms": row.run_ms},
    }
