"""A job's sources: numbered references to entries, which all jobs share.

An entry is a name with the version and the columns that were listed for it. Two jobs that list a
new file at once may each make one, which is harmless. An entry goes with the last job that has it.
"""

from collections import defaultdict
from collections.abc import Generator, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, select

from skerry.storage.blobs import references
from skerry.storage.db.bulk_insert import insert_stored, new_ids
from skerry.storage.db.statements import AS_WRITTEN, by_index, run
from skerry.storage.tables import JobRow, JobSourceRow, SourceBlockRow, SourceEntryRow
from skerry.storage.tables.encoding import dumps, loads, storable
from skerry.storage.tables.sources import ENTRY_GROUP

BLOCK_ENTRIES = 4096  # It is part of what is stored.

_FIELDS = 'e.source, e.fingerprint, e.unlisted, CAST(e."columns" AS text), CAST(e.frames AS text)'
_NAMED = f"SELECT e.id, {_FIELDS} FROM source_entries e WHERE e.source IN :names[text]"
_NEIGHBOURS = (
    f"SELECT m.number, m.address, {_FIELDS} FROM "
    "(SELECT number, address, entry_id FROM job_sources "
    f"WHERE job_key = :job AND number BETWEEN :first AND :last ORDER BY number {AS_WRITTEN}) m "
    f"CROSS JOIN source_entries e WHERE e.id = m.entry_id"
)


def _listed_as(job: str, entry: str) -> str:
    """An entry's number in a job, or NULL. An equality could be sought in the job's other index."""
    ours, its = f"(m.entry_id {ENTRY_GROUP})", f"({entry} {ENTRY_GROUP})"
    return (
        f"(SELECT m.number FROM job_sources m WHERE m.job_key = {job} AND m.entry_id = {entry} "
        f"AND {ours} BETWEEN {its} AND {its} ORDER BY {ours} LIMIT 1)"
    )


class Entry(NamedTuple):
    source: str
    fingerprint: str | None = None
    unlisted: bool = False
    columns: dict[str, Any] | None = None
    frames: dict[str, Any] | None = None

    def columns_of(self, frame: int) -> dict[str, Any] | None:
        return (self.frames or {}).get(str(frame)) if self.columns is None else self.columns


class Listed(NamedTuple):
    entry: Entry
    address: str | None


def key_of(connection: Connection, job_id: str) -> int | None:
    """The number that stands for a job in the large tables. A deleted job's may be given again."""
    key: int | None = run(connection, 'SELECT "key" FROM jobs WHERE id = :job', job=job_id).scalar()
    return key


def add(
    connection: Connection,
    job_key: int,
    start: int,
    entries: Sequence[Entry],
    addresses: Mapping[str, str],
) -> list[str]:
    """Number those that are new to the job from `start`, and return their names.

    The caller keeps other listers of the job out.
    """
    wanted = {storable(entry.source): entry for entry in entries}
    if not wanted:
        return []
    by_index(connection)
    for name in numbers_of(connection, job_key, wanted) if start else ():
        del wanted[name]
    ids = _intern(connection, wanted)
    rows = [
        (job_key, number, ids[name], addresses.get(entry.source))
        for number, (name, entry) in enumerate(wanted.items(), start)
    ]
    insert_stored(connection, JobSourceRow, ("job_key", "number", "entry_id", "address"), rows)
    blocks = [(block, job_key) for block in sorted({i // BLOCK_ENTRIES for i in ids.values()})]
    insert_stored(
        connection, SourceBlockRow, ("block", "job_key"), blocks, "ON CONFLICT DO NOTHING"
    )
    return [entry.source for entry in wanted.values()]


def _intern(connection: Connection, wanted: Mapping[str, Entry]) -> dict[str, int]:
    """The id of each. The lock keeps a deletion from taking those that are there."""
    stored = {
        name: (
            entry.fingerprint and storable(entry.fingerprint),
            entry.unlisted,
            None if entry.columns is None else dumps(entry.columns),
            None if entry.frames is None else dumps(entry.frames),
        )
        for name, entry in wanted.items()
    }
    known = run(connection, f"{_NAMED} ORDER BY e.id + 0 FOR KEY SHARE", names=list(wanted))
    ids = {row[1]: row[0] for row in known if row[2:] == stored[row[1]]}
    new = [name for name in wanted if name not in ids]
    ids.update(zip(new, new_ids(connection, SourceEntryRow, len(new)), strict=True))
    rows = [(ids[name], name, *stored[name]) for name in new]
    insert_stored(connection, SourceEntryRow, ("id", *Entry._fields), rows)
    references.add(connection, references.of_sources({name: ids[name] for name in new}))
    return ids


def numbers_of(connection: Connection, job_key: int, names: Iterable[str]) -> dict[str, int]:
    """The number of each of these sources that the job has."""
    query = f"SELECT e.source, {_listed_as(':job', 'e.id')} FROM source_entries e "
    query += "WHERE e.source IN :names[text]"
    rows = run(connection, query, job=job_key, names=list(map(storable, names)))
    return {name: number for name, number in rows if number is not None}


def numbered(connection: Connection, job_key: int, numbers: Iterable[int]) -> dict[int, Listed]:
    """Those of these sources that exist, by rising number."""
    wanted = sorted(set(numbers))
    if wanted and wanted[-1] - wanted[0] < len(wanted):
        rows = run(connection, _NEIGHBOURS, job=job_key, first=wanted[0], last=wanted[-1])
    else:
        rows = run(connection, _scattered(connection.dialect.name), job=job_key, numbers=wanted)
    return {row[0]: Listed(_entry(*row[2:]), row[1]) for row in sorted(rows)}


def _scattered(dialect: str) -> str:
    one = "(SELECT m.{} FROM job_sources m WHERE m.job_key = :job AND m.number = n.value)"
    each = "json_each(:numbers) n"
    if dialect != "sqlite":
        each = "unnest(CAST(:numbers AS integer[])) n(value)"
    return (
        f"SELECT n.value, {one.format('address')}, {_FIELDS} FROM {each} "
        f"CROSS JOIN source_entries e WHERE e.id = {one.format('entry_id')}"
    )


def _entry(source: str, fingerprint: str | None, unlisted: int, *texts: str | None) -> Entry:
    columns, frames = (None if text is None else loads(text) for text in texts)
    return Entry(source, fingerprint, bool(unlisted), columns, frames)


def column_names(connection: Connection, job_id: str) -> Generator[str, None, None]:
    """Each once, in the order of the sources, which are read only as far as is asked."""
    listed, entry, seen = JobSourceRow, SourceEntryRow, set[str]()
    key = select(JobRow.key).where(JobRow.id == job_id).scalar_subquery()
    query = (
        select(entry.columns, entry.frames)
        .join_from(listed, entry, entry.id == listed.entry_id)
        .where(listed.job_key == key, entry.columns.is_not(None) | entry.frames.is_not(None))
        .order_by(listed.number)
        .execution_options(yield_per=1000)
    )
    with connection.execute(query) as entries:
        for columns, frames in entries:
            for group in frames.values() if frames else [columns]:
                yield from (name for name in group or () if name not in seen)
                seen.update(group or ())


def lock(connection: Connection, job_key: int, number: int) -> str | None:
    """Keep out the other commits of a video's segments. Returns its `split_as`."""
    query = "SELECT split_as FROM job_sources WHERE job_key = :job AND number = :number FOR UPDATE"
    version: str | None = run(connection, query, job=job_key, number=number).scalar()
    return version


def note_split(connection: Connection, job_key: int, number: int, version: str | None) -> None:
    change = "UPDATE job_sources SET split_as = :version WHERE job_key = :job AND number = :number"
    run(connection, change, job=job_key, number=number, version=version)


def renumber(connection: Connection, job_key: int, old: int, new: int) -> None:
    change = "UPDATE job_sources SET number = :new WHERE job_key = :job AND number = :old"
    run(connection, change, job=job_key, old=old, new=new)


def remove(connection: Connection, job_key: int, first: int, last: int) -> None:
    """Take a range of sources from a job, and delete the entries that no job has any more."""
    taken = "DELETE FROM job_sources WHERE job_key = :job AND number BETWEEN :first AND :last"
    ids = run(connection, f"{taken} RETURNING entry_id", job=job_key, first=first, last=last)
    ids_in_order = sorted(ids.scalars())
    # Waits for listers who have found them, so that the next statement sees what those add.
    locking = "SELECT id FROM source_entries WHERE id IN :ids[bigint] ORDER BY id FOR UPDATE"
    by_block = defaultdict(list)
    for entry_id in run(connection, locking, ids=ids_in_order).scalars():
        by_block[entry_id // BLOCK_ENTRIES].append(entry_id)
    unused = (
        "DELETE FROM source_entries WHERE id IN :ids[bigint] AND (SELECT 1 FROM source_blocks b "
        f"WHERE b.block = :block AND {_listed_as('b.job_key', 'source_entries.id')} IS NOT NULL "
        "LIMIT 1) IS NULL"
    )
    for block, some in by_block.items():
        run(connection, unused, ids=some, block=block)
