"""The one table of who refers to which blob, written in the transaction that makes the referrer.

A reference counts for as long as its holder exists, so deleting a holder needs no step here: `gc`
drops what is left. `holders_of` leads from a blob to everything that would have to go with it.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, delete, exists, or_, select

from skerry.access.projects import stored_name
from skerry.schema.uploads import digest_in
from skerry.storage.blobs.artifacts import NAME
from skerry.storage.db.bulk_insert import insert_stored
from skerry.storage.tables import (
    BlobKind,
    BlobRow,
    DatasetRow,
    HolderKind,
    JobRow,
    ReferenceRow,
    ResultSetRow,
    ScheduleRow,
    SourceEntryRow,
)
from skerry.storage.tables.encoding import dumps

_NAMED = re.compile(r"(sha256:|upload://)([0-9a-f]{64})")
_COLUMNS = ("holder", "name", "number", "kind", "digest")

Blob = tuple[BlobKind, str]


class Holder(NamedTuple):
    """A source entry and a result set go by `number`, and the others by `name`."""

    kind: HolderKind
    name: str = ""
    number: int = 0


_OF_A_JOB = exists().where(JobRow.id == ReferenceRow.name)
EXISTS: Mapping[HolderKind, Any] = {
    HolderKind.JOB: _OF_A_JOB,
    HolderKind.CALIBRATION: _OF_A_JOB,
    HolderKind.SCHEDULE: exists().where(ScheduleRow.name == ReferenceRow.name),
    HolderKind.DATASET: exists().where(DatasetRow.name == ReferenceRow.name),
    HolderKind.MODEL: exists().where(
        BlobRow.kind == BlobKind.MODEL, BlobRow.digest == ReferenceRow.name
    ),
    HolderKind.SOURCE: exists().where(SourceEntryRow.id == ReferenceRow.number),
    HolderKind.RESULT_SET: exists().where(ResultSetRow.id == ReferenceRow.number),
}


def counts(holders: Mapping[HolderKind, Any] = EXISTS) -> ColumnElement[bool]:
    """For a query on references: whether the condition for its kind of holder is met."""
    return or_(*((ReferenceRow.holder == kind) & is_there for kind, is_there in holders.items()))


def _stored(holder: Holder) -> Holder:
    is_named = holder.kind in (HolderKind.SCHEDULE, HolderKind.DATASET)
    return holder._replace(name=stored_name(holder.name)) if is_named else holder


def add(connection: Connection, references: Iterable[tuple[Holder, Blob]]) -> None:
    rows = sorted({(*_stored(holder), *blob) for holder, blob in references})
    insert_stored(connection, ReferenceRow, _COLUMNS, rows, "ON CONFLICT DO NOTHING")


def replace(connection: Connection, holder: Holder, blobs: Iterable[Blob]) -> None:
    its = dict(zip(_COLUMNS, _stored(holder), strict=False))
    connection.execute(delete(ReferenceRow).filter_by(**its))
    add(connection, ((holder, blob) for blob in blobs))


def holders_of(connection: Connection, kind: BlobKind, digest: str) -> set[Holder]:
    query = select(ReferenceRow.holder, ReferenceRow.name, ReferenceRow.number).where(
        ReferenceRow.digest == digest, ReferenceRow.kind == kind, counts()
    )
    return {Holder(HolderKind(row[0]), *row[1:]) for row in connection.execute(query)}


def in_spec(
    spec: Mapping[str, Any], files: Mapping[str, Mapping[str, str]] | None = None
) -> Iterator[Blob]:
    """The uploads and models that a stored job or dataset names, and the files that go with it."""
    for prefix, name in _NAMED.findall(dumps({**spec, "graph": None, "metadata": None})):
        yield BlobKind.MODEL if prefix == "sha256:" else BlobKind.UPLOAD, f"sha256:{name}"
    for parts in (files or {}).values():
        yield from ((BlobKind.FILE, digest) for digest in parts.values())


def of_sources(ids: Mapping[str, int]) -> Iterator[tuple[Holder, Blob]]:
    """Takes the ids of new source entries, by name."""
    for source, number in ids.items():
        if digest := digest_in(source):
            yield Holder(HolderKind.SOURCE, number=number), (BlobKind.UPLOAD, digest)


def of_outputs(rows: Iterable[tuple[int, str | None]]) -> Iterator[tuple[Holder, Blob]]:
    """Takes each new row's set, and its outputs as JSON. Workers may know the store by any path."""
    for set_id, outputs in rows:
        if outputs and '"artifact"' in outputs:
            for name in NAME.findall(outputs):
                yield Holder(HolderKind.RESULT_SET, number=set_id), artifact(name)


def artifact(file_name: str) -> Blob:
    return BlobKind.ARTIFACT, f"sha256:{file_name.partition('.')[0]}"
