"""Takes a deleted job's links away, and with them each set that no other job has.

The decision is made under a lock on the set, for which a commit that links to it waits, and the
other way round. So either the deletion sees the new link, or the commit finds the set gone and has
its source computed. A set that goes loses its own row first, and the job's link last: that link is
how an interrupted deletion finds the rest.
"""

from collections.abc import Generator
from typing import Any

from sqlalchemy import Connection

from skerry.storage.db.statements import run
from skerry.storage.results import result_index, vector_blocks
from skerry.storage.results.result_sets import linked

# What one transaction frees. SQLite logs each freed page, and a deletion must fit a full disk.
BYTES_AT_ONCE = 1_000_000

_LINKS = "FROM result_links WHERE job_key = :job AND set_id >= :first AND set_id < :stop"
_UNSHARED = (
    "DELETE FROM result_sets WHERE id IN :ids[bigint] AND (SELECT 1 FROM job_parts p "
    f"WHERE p.part = :part AND p.job_key <> :job AND {linked('result_sets.id', 'p.job_key')} "
    "LIMIT 1) IS NULL RETURNING id"
)
_UNLINK = "DELETE FROM result_links WHERE job_key = :job AND set_id IN :ids[bigint]"
_TERM = "part, term, source, frame, set_id"
_UNFILE = (
    f"DELETE FROM result_terms WHERE ({_TERM}) IN (SELECT {_TERM} FROM result_terms "
    "WHERE part = :part AND term >= :term AND set_id IN :ids[bigint] ORDER BY term LIMIT :count) "
    "RETURNING term"
)


class SetRemoval:
    def __init__(self, at_once: int) -> None:
        self._at_once, self._steps = at_once, self._each_step()
        self._connection: Connection
        self._job: int

    def step(self, connection: Connection, job_key: int) -> bool:
        """Do one transaction's share. Returns whether there may be more."""
        self._connection, self._job = connection, job_key
        return next(self._steps, False)

    def _run(self, sql: str, **values: Any) -> list[Any]:
        done = run(self._connection, sql, job=self._job, count=self._at_once, **values)
        return list(done) if done.returns_rows else []

    def _ids(self, sql: str, **values: Any) -> list[int]:
        return [row[0] for row in self._run(sql, **values)]

    def _each_step(self) -> Generator[bool, None, None]:
        while parts := self._ids("SELECT part FROM job_parts WHERE job_key = :job LIMIT 1"):
            (part,) = parts
            doomed = yield from self._decide(part)
            yield from self._unfile(part, doomed)
            for start in range(0, len(doomed), self._at_once):
                some = doomed[start : start + self._at_once]
                yield from self._remove_rows(some)
                self._run(_UNLINK, ids=some)
                yield True
            self._run("DELETE FROM job_parts WHERE job_key = :job AND part = :part", part=part)

    def _decide(self, part: int) -> Generator[bool, None, list[int]]:
        """Unlink the part's shared sets. Returns the others, which nobody can find any more."""
        first, stop = part * result_index.PART_ROWS, (part + 1) * result_index.PART_ROWS
        query = f"SELECT set_id {_LINKS} ORDER BY set_id LIMIT :count"
        locking = "SELECT id FROM result_sets WHERE id IN :ids[bigint] ORDER BY id FOR UPDATE"
        doomed = []
        while ids := self._ids(query, first=first, stop=stop):
            there = self._ids(locking, ids=ids)
            shared = set(there).difference(self._ids(_UNSHARED, ids=there, part=part))
            self._run(_UNLINK, ids=sorted(shared))
            doomed += [set_id for set_id in ids if set_id not in shared]
            first = ids[-1] + 1
            yield True
        return doomed

    def _unfile(self, part: int, sets: list[int]) -> Generator[bool, None, None]:
        term = -(2**63)
        while sets and (gone := self._ids(_UNFILE, part=part, term=term, ids=sets)):
            term = max(gone)
            yield True

    def _remove_rows(self, sets: list[int]) -> Generator[bool, None, None]:
        query = "SELECT id, size FROM result_rows WHERE set_id IN :ids[bigint] LIMIT :count"
        while rows := self._run(query, ids=sets):
            ids, freed = [], 0
            for row_id, size in rows:
                ids.append(row_id)
                freed += size
                if freed >= BYTES_AT_ONCE or row_id == rows[-1][0]:
                    vector_blocks.delete_rows(self._connection, "id IN :ids[bigint]", ids=ids)
                    ids, freed = [], 0
                    yield True
