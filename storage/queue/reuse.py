"""Which job holds the finished rows of a source, and copying them into a later job.

`reusable` has one row for each computation and source, which names the latest job to finish it. So
a look-up costs the same however many jobs have run. It is only a hint: a copy counts what it got.
"""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import groupby
from typing import Any

from sqlalchemy import (
    Connection,
    Text,
    and_,
    any_,
    bindparam,
    cast,
    delete,
    func,
    insert,
    literal,
    select,
    true,
    update,
)
from sqlalchemy.dialects import postgresql

from skerry.storage.db.bulk_insert import insert_stored
from skerry.storage.db.database import Database
from skerry.storage.queue import planning
from skerry.storage.queue.leases import Lease
from skerry.storage.results import result_rows
from skerry.storage.tables import ChecksumRow, JobRow, ResultRow, ReusableRow, SourceRow
from skerry.storage.tables.encoding import storable

_OWN = ("id", "job_id", "columns")  # What a copied row does not take from the earlier one.


@dataclass(frozen=True)
class Earlier:
    """Where the rows of a source are, and which version of the file they came from."""

    job_id: str
    fingerprint: str
    items: int
    checksum: str | None = None


@dataclass(frozen=True)
class Reuse:
    """What a chunk takes from earlier jobs, and what it can offer to later ones."""

    computation: str = ""  # The hash of everything but the source that decides a result.
    taken: Mapping[str, Earlier] = field(default_factory=dict)
    # The fingerprint of each source that was read, unless it has none or changed meanwhile.
    read: Mapping[str, str] = field(default_factory=dict)
    checksums: Mapping[str, str] = field(default_factory=dict)  # Of local files, read or taken.


def find(database: Database, computation: str, sources: Sequence[str]) -> dict[str, Earlier]:
    by_key = {_key(computation, source): source for source in sources}
    with database.read() as connection:
        offer = ReusableRow
        query = select(offer.key, offer.job_id, offer.fingerprint, offer.items, offer.checksum)
        rows = connection.execute(query.where(offer.key.in_(list(by_key)))).all()
    return {by_key[row.key]: Earlier(*row[1:]) for row in rows}


def outputs_with_artifacts(
    database: Database, earlier: Mapping[str, Earlier]
) -> Iterator[tuple[str, Any]]:
    """The source and outputs of each row that may name an artifact."""
    with database.read() as connection:
        for job_id, sources in _by_job(earlier).items():
            query = select(ResultRow.source, ResultRow.outputs).where(
                _rows_of(connection, job_id, sources),
                cast(ResultRow.outputs, Text).contains('"artifact"'),
            )
            for row in connection.execute(query.execution_options(yield_per=200)):
                yield row.source, row.outputs


def whole(reuse: Reuse, rows: Sequence[result_rows.NewResult]) -> dict[str, int]:
    """The number of rows of each source that was read, unless one of them failed."""
    counts = Counter(row.source for row in rows)
    failed = {row.source for row in rows if row.error is not None}
    return {source: counts[source] for source in reuse.read if source not in failed}


def keys(reuse: Reuse, sources: Iterable[str]) -> dict[str, str]:
    return {source: _key(reuse.computation, source) for source in sources}


def settle(
    connection: Connection,
    lease: Lease,
    reuse: Reuse,
    sources_read: int,
    split: Collection[int],
    clean: Mapping[str, int],
    keyed: Mapping[str, str],
) -> tuple[int, int]:
    """Within a chunk's commit, after its own rows: copy what it takes, and offer what is whole.

    `clean` is what `whole` gave, and `keyed` what `keys` gave, before the lock was taken.
    Returns how many rows were copied, and how many sources went back to the queue because their
    earlier rows are gone.
    """
    numbers = dict(zip(lease.sources[:sources_read], lease.numbers, strict=False))
    taken = {source: reuse.taken[source] for source in numbers if source in reuse.taken}
    for job_id, sources in _by_job(taken).items():
        _copy(connection, job_id, lease.job_id, sources)
    for source, number in numbers.items():
        if number in split:
            _note_version(connection, lease.job_id, number, _version(reuse, source))
    read = {s: reuse.read[s] for s, n in numbers.items() if s in reuse.read and n not in split}
    counts = _count_if_clean(connection, lease.job_id, list(taken))
    counts |= {source: clean[source] for source in read if source in clean}
    gone = {source: e for source, e in taken.items() if counts.get(source) != e.items}
    if gone:
        connection.execute(delete(ResultRow).where(_rows_of(connection, lease.job_id, gone)))
        planning.add_chunks(connection, lease.job_id, sorted(numbers[source] for source in gone))
    # A job that runs a source again must not go on offering its rows as the former version's.
    if unfit := [keyed[source] for source in numbers if source not in counts]:
        ours = (ReusableRow.job_id == lease.job_id, ReusableRow.key.in_(unfit))
        connection.execute(delete(ReusableRow).where(*ours))
    copied = {source: e.fingerprint for source, e in taken.items() if source not in gone}
    _note_fingerprints(connection, lease, {**reuse.read, **copied})
    _note_checksums(connection, lease, {n: reuse.checksums.get(s, "") for s, n in numbers.items()})
    _offer(connection, lease.job_id, keyed, read | copied, reuse.checksums, counts, withdraw=gone)
    return sum(taken[source].items for source in copied), len(gone)


def settle_segment(connection: Connection, lease: Lease, reuse: Reuse, *, last: bool) -> None:
    """A video is offered once all its segments have read one version of it, by one computation."""
    (source,) = lease.sources
    this = (SourceRow.job_id == lease.job_id, SourceRow.number == lease.start)
    expected = connection.scalar(select(SourceRow.split_as).where(*this))
    if expected is None:
        return
    if _version(reuse, source) != expected:
        _note_version(connection, lease.job_id, lease.start, None)
    elif last:
        counts = _count_if_clean(connection, lease.job_id, [source])
        keyed = keys(reuse, reuse.read)
        _offer(connection, lease.job_id, keyed, reuse.read, reuse.checksums, counts)


def _key(computation: str, source: str) -> str:
    """It sorts as the files of a folder do, so that a chunk's offers share a few pages."""
    folder, _, name = source.rpartition("/")
    return f"{_folder_hash(computation, folder)}{storable(name[:24])}{_hash(computation, source)}"


@lru_cache(maxsize=256)
def _folder_hash(computation: str, folder: str) -> str:
    return _hash(computation, folder)[:8]


def _hash(computation: str, text: str) -> str:
    return hashlib.sha256(f"{computation} {text}".encode()).hexdigest()[:32]


def _version(reuse: Reuse, source: str) -> str | None:
    if source not in reuse.read:
        return None
    return _hash(reuse.computation, reuse.read[source] + reuse.checksums.get(source, ""))


def _note_version(connection: Connection, job_id: str, number: int, version: str | None) -> None:
    this = (SourceRow.job_id == job_id, SourceRow.number == number)
    connection.execute(update(SourceRow).where(*this).values(split_as=version))


def _note_fingerprints(connection: Connection, lease: Lease, read: Mapping[str, str]) -> None:
    """A file may have changed since it was listed, as one that is mended before a retry has."""
    changes = [
        {"which": number, "version": read[source]}
        for number, (source, listed) in zip(lease.numbers, lease.fingerprints.items(), strict=False)
        if read.get(source, listed) != listed
    ]
    if changes:
        ours = SourceRow.job_id == lease.job_id
        one = update(SourceRow).where(ours, SourceRow.number == bindparam("which"))
        connection.execute(one.values(fingerprint=bindparam("version")), changes)


def _note_checksums(connection: Connection, lease: Lease, checksums: Mapping[int, str]) -> None:
    """A row for each run of neighbours."""
    rows = []
    for _, run in groupby(enumerate(checksums), lambda pair: pair[1] - pair[0]):
        numbers = [number for _, number in run]
        if any(sums := [checksums[number] for number in numbers]):
            rows.append((lease.job_id, numbers[0], lease.chunk_id, numbers[-1] + 1, ",".join(sums)))
    names = ("job_id", "start", "chunk_id", "stop", "checksums")
    insert_stored(connection, ChecksumRow, names, rows)


def _by_job(earlier: Mapping[str, Earlier]) -> dict[str, list[str]]:
    grouped: dict[str, list[str]] = {}
    for source, where in earlier.items():
        grouped.setdefault(where.job_id, []).append(source)
    return grouped


def _rows_of(connection: Connection, job_id: str, sources: Collection[str]) -> Any:
    if connection.dialect.name == "sqlite":
        return and_(ResultRow.job_id == job_id, ResultRow.source.in_(list(sources)))
    # PostgreSQL's statistics take a new job for a small one, so for an IN it would read all the
    # job's rows. This form makes it look up each source.
    names = func.unnest(literal(list(sources), postgresql.ARRAY(Text))).table_valued("name")
    names = names.render_derived()
    row = ResultRow.__table__.alias().c
    each = select(row.id).where(row.job_id == job_id, row.source == names.c.name)
    found = each.order_by(row.frame).correlate(names).lateral()
    ids = select(found.c.id).select_from(names.join(found, true()))
    return ResultRow.id == any_(func.array(ids.scalar_subquery()))


def _copy(connection: Connection, earlier: str, later: str, sources: Sequence[str]) -> None:
    kept = [column for column in ResultRow.__table__.columns if column.name not in _OWN]
    listed = and_(SourceRow.job_id == later, SourceRow.source == ResultRow.source)
    columns = select(SourceRow.columns).where(listed).scalar_subquery()
    rows = select(literal(later), columns, *kept).where(_rows_of(connection, earlier, sources))
    names = ["job_id", "columns", *(column.name for column in kept)]
    in_order = rows.order_by(ResultRow.source, ResultRow.frame)
    connection.execute(insert(ResultRow).from_select(names, in_order))
    before, roles = (
        connection.scalar(select(JobRow.roles).where(JobRow.id == job)) or {}
        for job in (earlier, later)
    )
    if list(before.items()) != list(roles.items()):  # The outputs hold, but now mean other things.
        result_rows.detect_again(connection, _rows_of(connection, later, sources), roles)


def _count_if_clean(connection: Connection, job_id: str, sources: Sequence[str]) -> dict[str, int]:
    """The number of rows of each source that has no failed one."""
    if not sources:
        return {}
    counts = dict.fromkeys(sources, 0)
    query = select(ResultRow.source, func.count(), func.count(ResultRow.error))
    query = query.where(_rows_of(connection, job_id, sources)).group_by(ResultRow.source)
    for source, rows, failed in connection.execute(query).all():
        counts[source] = rows
        if failed:
            del counts[source]
    return counts


def _offer(
    connection: Connection,
    job_id: str,
    keyed: Mapping[str, str],
    fingerprints: Mapping[str, str],
    checksums: Mapping[str, str],
    counts: Mapping[str, int],
    withdraw: Collection[str] = (),
) -> None:
    """No file has the empty fingerprint, so writing it withdraws an offer."""
    offers = {s: (f, counts[s], checksums.get(s)) for s, f in fingerprints.items() if counts.get(s)}
    offers |= dict.fromkeys(withdraw, ("", 0, None))
    # In one order, so that two jobs over the same files cannot deadlock.
    rows = sorted((keyed[source], job_id, *offer) for source, offer in offers.items())
    names = ("key", "job_id", "fingerprint", "items", "checksum")
    newest = ", ".join(f"{name} = excluded.{name}" for name in names[1:])
    insert_stored(connection, ReusableRow, names, rows, f"ON CONFLICT (key) DO UPDATE SET {newest}")
