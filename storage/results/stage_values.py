"""The values that a stage stores for the next. Jobs share them as they do result sets.

A frame's record is a `NewResult` whose one output, `VALUES`, is text that only workers read.
A set is taken under a lock for which its removal waits, and the other way round.
"""

import json
import math
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, delete, exists, insert, select, update

from skerry.storage.db.database import Database, insert_new
from skerry.storage.jobs import job_sources
from skerry.storage.results.result_rows import NewResult
from skerry.storage.tables import ValueLinkRow, ValuePageRow, ValueSetRow
from skerry.storage.tables.encoding import storable

VALUES = "values"
PAGE_BYTES = 256_000  # Before compression. A page has at least one frame.
PAGES_AT_ONCE = 32  # What one transaction of a deletion frees.
# In any later stage, a frame that has failed changes the values of others.
_MENDABLE = "pure"

_FIELDS = (
    *("frame", "time", "width", "height", "error"),
    *("decode_ms", "run_ms", "decode_scale", "decoder", "shown_at"),
)


def _linked(job_key: int) -> Any:
    return exists().where(ValueLinkRow.job_key == job_key, ValueLinkRow.set_id == ValueSetRow.id)


def _of_job(job_key: int) -> Any:
    return ValueSetRow.id.in_(select(ValueLinkRow.set_id).filter_by(job_key=job_key))


def find(connection: Connection, set_id: int) -> Any:
    """None if its source has been erased."""
    return connection.execute(select(ValueSetRow).filter_by(id=set_id)).first()


def on_offer(database: Database, keyed: Mapping[str, str]) -> dict[str, Any]:
    """The latest set of each source that has one with its key."""
    names = {storable(source): source for source in keyed}
    query = select(ValueSetRow).where(
        ValueSetRow.source.in_(names), ValueSetRow.key.in_(set(keyed.values())), ValueSetRow.offered
    )
    with database.read() as connection:
        rows = connection.execute(query.order_by(ValueSetRow.id))
        return {names[row.source]: row for row in rows if row.key == keyed[names[row.source]]}


def take(connection: Connection, job_key: int, set_ids: Iterable[int]) -> set[int]:
    """Link a job to sets that were on offer. Returns those that still are."""
    query = select(ValueSetRow.id).where(ValueSetRow.id.in_(list(set_ids)), ValueSetRow.offered)
    taken = set(connection.scalars(query.order_by(ValueSetRow.id).with_for_update(read=True)))
    if taken:
        links = [{"job_key": job_key, "set_id": set_id} for set_id in sorted(taken)]
        connection.execute(insert_new(connection, ValueLinkRow), links)
    return taken


def begin(connection: Connection, job_key: int, source: str, **columns: Any) -> int:
    """The id of an empty set. `columns` are its stage, key and code, and the file's version."""
    empty = {"source": storable(source), "offered": False, "ok": 0, "failed": 0}
    adding = insert(ValueSetRow).values(empty | columns).returning(ValueSetRow.id)
    set_id: int = connection.execute(adding).scalar_one()
    connection.execute(insert(ValueLinkRow).values(job_key=job_key, set_id=set_id))
    return set_id


class Pages:
    """Records that follow each other, with all the work done on them that needs no transaction."""

    def __init__(self, records: Sequence[NewResult]) -> None:
        frames = [record for record in records if record.frame >= 0]
        self.fault = next((record for record in records if record.frame < 0), None)
        self.failed = sum(record.error is not None for record in records)
        self.ok = len(records) - self.failed
        self.pages: list[dict[str, Any]] = []
        lines, size = [], 0
        for record in frames:
            plain = json.dumps([getattr(record, name) for name in _FIELDS])
            lines.append(f"{plain}\t{(record.outputs or {}).get(VALUES, '')}")
            size += len(lines[-1])
            if size >= PAGE_BYTES or record is frames[-1]:
                data = zlib.compress("\n".join(lines).encode(), 1)
                self.pages.append({"last_frame": record.frame, "data": data})
                lines, size = [], 0


def add(connection: Connection, set_id: int, new: Pages, *, completes: bool) -> None:
    """The caller has locked the source. A set that `completes` is offered, if it is of use."""
    if (its := find(connection, set_id)) is None:
        return
    change = {"ok": its.ok + new.ok, "failed": its.failed + new.failed, "offered": completes}
    change["offered"] &= its.stage == _MENDABLE or not change["failed"]
    if new.fault and (its.fault is None or (new.fault.time or 0) < (its.fault_time or 0)):
        change |= {"fault": storable(new.fault.error or ""), "fault_time": new.fault.time}
    is_there = connection.execute(update(ValueSetRow).filter_by(id=its.id).values(change)).rowcount
    if is_there and new.pages:
        connection.execute(insert(ValuePageRow), [{"set_id": its.id, **page} for page in new.pages])


def records(
    database: Database, its: Any, first: int = 0, stop: float = math.inf
) -> Iterator[NewResult]:
    """In order, by whole pages from frame `first` up to `stop`. One is in memory at a time."""
    pages = select(ValuePageRow).filter_by(set_id=its.id).order_by(ValuePageRow.last_frame).limit(1)
    while True:
        with database.read() as connection:
            page = connection.execute(pages.where(ValuePageRow.last_frame >= first)).first()
        if page is None or page.last_frame >= stop:
            return
        for line in zlib.decompress(page.data).decode().split("\n"):
            plain, _, values = line.partition("\t")
            fields = dict(zip(_FIELDS, json.loads(plain), strict=True))
            yield NewResult(its.source, outputs={VALUES: values}, **fields)
        first = page.last_frame + 1


def has_any(connection: Connection, job_key: int) -> bool:
    """Whether a stage of the job has succeeded on some frame."""
    return bool(connection.scalar(select(exists().where(_of_job(job_key), ValueSetRow.ok > 0))))


def codes(database: Database, job_id: str) -> set[str]:
    """The digests of the code under which a job's sets were begun."""
    with database.read() as connection:
        ours = _of_job(job_sources.key_of(connection, job_id) or 0)
        return set(connection.scalars(select(ValueSetRow.code).where(ours)))


def failed_sources(connection: Connection, job_key: int) -> set[str]:
    failed = select(ValueSetRow.source).where(_of_job(job_key), ValueSetRow.failed > 0)
    return set(connection.scalars(failed))


def drop_unfinished(connection: Connection, job_key: int, source: str) -> None:
    """Delete those of a job's sets for a source that are not on offer."""
    its = select(ValueSetRow.id).filter_by(source=storable(source), offered=False)
    its = its.where(_linked(job_key))
    for set_id in connection.scalars(its.order_by(ValueSetRow.id)).all():
        release(connection, job_key, set_id)


def release(connection: Connection, job_key: int, set_id: int) -> None:
    while not _unlink(connection, job_key, set_id):
        pass


def release_some(connection: Connection, job_key: int) -> bool:
    """One transaction's share of a job's deletion. Returns whether there may be more."""
    links = select(ValueLinkRow.set_id).filter_by(job_key=job_key).order_by(ValueLinkRow.set_id)
    set_ids = connection.scalars(links.limit(PAGES_AT_ONCE)).all()
    for set_id in set_ids:
        if not _unlink(connection, job_key, set_id):
            break
    return bool(set_ids)


def _unlink(connection: Connection, job_key: int, set_id: int) -> bool:
    """Returns False if pages are left to delete. The link goes last, so that they are found."""
    connection.execute(select(ValueSetRow.id).filter_by(id=set_id).with_for_update()).all()
    others = exists().where(ValueLinkRow.set_id == set_id, ValueLinkRow.job_key != job_key)
    if not connection.scalar(select(others)):
        connection.execute(delete(ValueSetRow).filter_by(id=set_id))
        some = select(ValuePageRow.last_frame).filter_by(set_id=set_id).limit(PAGES_AT_ONCE)
        pages = delete(ValuePageRow).filter_by(set_id=set_id)
        gone = connection.execute(pages.where(ValuePageRow.last_frame.in_(some)))
        if gone.rowcount == PAGES_AT_ONCE:
            return False
    connection.execute(delete(ValueLinkRow).filter_by(job_key=job_key, set_id=set_id))
    return True


def erase(connection: Connection, job_keys: Any, *sources: Any) -> None:
    """Delete the sets whose source meets those conditions, if a job in that query has them."""
    ours = exists().where(ValueLinkRow.set_id == ValueSetRow.id, ValueLinkRow.job_key.in_(job_keys))
    gone = delete(ValueSetRow).where(*sources, ours).returning(ValueSetRow.id)
    set_ids = connection.scalars(gone).all()
    connection.execute(delete(ValuePageRow).where(ValuePageRow.set_id.in_(set_ids)))
    connection.execute(delete(ValueLinkRow).where(ValueLinkRow.set_id.in_(set_ids)))
