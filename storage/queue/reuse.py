"""Finds the sets that earlier jobs have finished, and says which of a chunk's may be taken later.

A set is on offer once it has a key. Of those with one key, only the latest counts.
"""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection

from skerry.access.projects import DEFAULT
from skerry.storage.db.database import Database
from skerry.storage.db.statements import run
from skerry.storage.jobs import job_sources
from skerry.storage.queue.leases import Lease
from skerry.storage.results import result_rows, result_sets
from skerry.storage.results.result_writes import Version
from skerry.storage.tables.encoding import loads

_OFFERED = (
    'SELECT source, "key", id, fingerprint, items, checksum, has_artifacts '
    'FROM result_sets WHERE source IN :names[text] AND "key" IN :keys[text] '
    "ORDER BY coalesce(original_id, id), id"
)
_WITH_ARTIFACTS = (
    "SELECT id, size FROM result_rows WHERE set_id IN :sets[bigint] "
    """AND CAST(outputs AS text) LIKE '%"artifact"%'"""
)
_OUTPUTS = "SELECT set_id, CAST(outputs AS text) FROM result_rows WHERE id IN :ids[bigint]"
_OFFER = (
    'UPDATE result_sets SET "key" = :key, fingerprint = :fingerprint, checksum = :checksum '
    "WHERE id = :id"
)


@dataclass(frozen=True)
class Earlier:
    """A finished set, and the version of the file that it came from."""

    set_id: int
    fingerprint: str
    items: int
    checksum: str | None = None
    has_artifacts: bool = False


@dataclass(frozen=True)
class Reuse:
    """What a chunk takes from earlier jobs, and what it can offer to later ones."""

    computation: str = ""  # The hash of everything but the source that decides a result.
    taken: Mapping[str, Earlier] = field(default_factory=dict)
    # The fingerprint of each source that was read, unless it has none or changed meanwhile.
    read: Mapping[str, str] = field(default_factory=dict)
    checksums: Mapping[str, str] = field(default_factory=dict)  # Of the local files among them.


def keys(
    computation: str, lease: Lease, sources: Iterable[str], columns: Sequence[str] | None = None
) -> dict[str, str]:
    """For each source, the hash of all but its file that decides its rows.

    A stage names the `columns` that it reads, of those that feed the graph.
    """
    if lease.job.project != DEFAULT:  # Or `reused` would tell what another project has run.
        computation = f"{lease.job.project}/{computation}"
    whole = _hash(computation)
    keyed = {
        source: whole if frames is None else _hash(computation, sorted(frames))
        for source in sources
        for frames in [lease.named_frames(source)]
    }
    if not (wanted := lease.job.value_columns if columns is None else columns):
        return keyed

    def own(source: str) -> dict[int, dict[str, Any]]:
        return {
            frame: {name: cell for name, cell in cells.items() if name in wanted}
            for frame, cells in lease.own_values(source).items()
        }

    return {source: _hash(key, own(source)) for source, key in keyed.items()}


def find(database: Database, keyed: Mapping[str, str]) -> dict[str, Earlier]:
    """The latest set of each source that has one with its key."""
    with database.read(routine=True) as connection:
        rows = run(connection, _OFFERED, names=list(keyed), keys=list(set(keyed.values())))
        return {source: Earlier(*rest) for source, key, *rest in rows if key == keyed[source]}


def outputs_with_artifacts(
    database: Database, earlier: Mapping[str, Earlier]
) -> Iterator[tuple[str, Any]]:
    """The source and outputs of each row that may name an artifact."""
    sources = {each.set_id: source for source, each in earlier.items() if each.has_artifacts}
    if not sources:
        return
    with database.read() as connection:
        for ids in result_rows.in_pages(run(connection, _WITH_ARTIFACTS, sets=list(sources)).all()):
            for set_id, outputs in run(connection, _OUTPUTS, ids=ids).all():
                yield sources[set_id], loads(outputs)


def versions(lease: Lease, reuse: Reuse) -> dict[str, Version]:
    """Of the sets that a lease begins. One of a video in segments gets its key from the last."""
    keyed = keys(reuse.computation, lease, reuse.read) if lease.segment is None else {}
    return {
        source: Version(
            keyed.get(source),
            reuse.read.get(source, lease.fingerprints.get(source)),
            reuse.checksums.get(source),
        )
        for source in lease.sources
    }


def note_split(connection: Connection, lease: Lease, reuse: Reuse, number: int) -> None:
    source = lease.sources[lease.numbers.index(number)]
    job_sources.note_split(connection, lease.job.key, number, _read_as(reuse, source))


def settle_segment(
    connection: Connection, lease: Lease, reuse: Reuse, split_as: str | None, *, last: bool
) -> None:
    """A video is offered once all its segments have read one version of it, by one computation."""
    (source,) = lease.sources
    agrees = is_as_split(connection, lease, reuse, split_as)
    if last and source in reuse.read:
        its = result_sets.of_source(connection, lease.job.key, source)
        if its is not None:
            whole = agrees and not its.failed
            key = keys(reuse.computation, lease, [source])[source] if whole else None
            version = Version(key, reuse.read[source], reuse.checksums.get(source))
            run(connection, _OFFER, id=its.id, **version._asdict())


def is_as_split(connection: Connection, lease: Lease, reuse: Reuse, split_as: str | None) -> bool:
    """Whether this segment, and each before it, has read the version that was split."""
    if split_as is not None and _read_as(reuse, lease.sources[0]) != split_as:
        job_sources.note_split(connection, lease.job.key, lease.start, None)
        return False
    return split_as is not None


def _read_as(reuse: Reuse, source: str) -> str | None:
    if source not in reuse.read:
        return None
    return _hash(reuse.computation, reuse.read[source], reuse.checksums.get(source))


def _hash(*parts: Any) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]
