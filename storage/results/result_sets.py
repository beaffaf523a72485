"""Finds the sets that a job has, and drops their failed rows for a retry."""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import Connection

from skerry.storage.db.statements import by_index, run
from skerry.storage.results import result_terms as terms
from skerry.storage.tables.encoding import storable


def linked(set_id: str, job: str = ":job") -> str:
    """SQL for whether a job has a set. As a join, the planner might read all the job's links."""
    return f"(SELECT 1 FROM result_links l WHERE l.job_key = {job} AND l.set_id = {set_id}) = 1"


def of_sources(connection: Connection, job_key: int, sources: Iterable[str]) -> dict[str, Any]:
    """The set of each of these sources that has rows in the job."""
    query = (
        "SELECT s.id, s.source, s.items, s.failed, s.fingerprint, s.checksum, "
        "CAST(s.counts AS text) AS counts "
        f"FROM result_sets s WHERE s.source IN :names[text] AND {linked('s.id')}"
    )
    rows = run(connection, query, job=job_key, names=list(map(storable, sources)))
    return {row.source: row for row in rows}


def of_source(connection: Connection, job_key: int, source: str) -> Any:
    return of_sources(connection, job_key, [source]).get(storable(source))


def frames(connection: Connection, job_key: int, sources: Iterable[str]) -> dict[str, set[int]]:
    """The frames that have a row, for each of these sources that has any."""
    names = {row.id: name for name, row in of_sources(connection, job_key, sources).items()}
    found: dict[str, set[int]] = {}
    query = "SELECT set_id, frame FROM result_rows WHERE set_id IN :sets[bigint]"
    for set_id, frame in run(connection, query, sets=list(names)) if names else ():
        found.setdefault(names[set_id], set()).add(frame)
    return found


def renumber(connection: Connection, job_key: int, source: str, number: int) -> None:
    """Follow a source whose number in the job has changed."""
    if its_set := of_source(connection, job_key, source):
        change = "UPDATE result_links SET number = :number WHERE job_key = :job AND set_id = :id"
        run(connection, change, job=job_key, id=its_set.id, number=number)


def drop_failures(connection: Connection, job: Any) -> list[int]:
    """Delete a job's failed rows. Returns the rising numbers of their sources.

    No other job is touched, since a set with a failed row is never shared.
    """
    by_index(connection)
    number = "(SELECT l.number FROM result_links l WHERE l.job_key = :job AND l.set_id = t.set_id)"
    failed = (
        f"SELECT t.row_id, t.set_id, {number} FROM result_terms t "
        f"WHERE t.part = :part AND t.term = {terms.FAILED} AND {linked('t.set_id')}"
    )
    unfiled = "DELETE FROM result_terms WHERE part = :part AND term < 0 AND "
    unfiled += linked("result_terms.set_id")
    parts = run(connection, "SELECT DISTINCT part FROM job_parts WHERE job_key = :job", job=job.key)
    numbers: set[int] = set()
    for part in parts.scalars().all():
        rows = run(connection, failed, job=job.key, part=part).all()
        if rows:
            run(connection, unfiled, job=job.key, part=part)
            _drop(connection, job.key, [row[0] for row in rows], sorted({row[1] for row in rows}))
            numbers.update(row[2] for row in rows)
    run(connection, "DELETE FROM result_counts WHERE job_id = :job AND kind = 'cause'", job=job.id)
    return sorted(numbers)


def _drop(connection: Connection, job_key: int, rows: list[int], sets: list[int]) -> None:
    run(connection, "DELETE FROM result_rows WHERE id IN :ids[bigint]", ids=rows)
    emptied = "DELETE FROM result_sets WHERE id IN :ids[bigint] AND items = failed RETURNING id"
    gone = list(run(connection, emptied, ids=sets).scalars())
    unlinked = "DELETE FROM result_links WHERE job_key = :job AND set_id IN :ids[bigint]"
    run(connection, unlinked, job=job_key, ids=gone)
    rest = "UPDATE result_sets SET items = items - failed, failed = 0 WHERE id IN :ids[bigint]"
    run(connection, rest, ids=sets)
