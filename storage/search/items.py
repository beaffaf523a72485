"""From the vectors of an index to the items that they stand for, and back."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from skerry.schema.records import ResultFilter
from skerry.storage.db.database import Database
from skerry.storage.db.statements import by_index, run
from skerry.storage.jobs import job_sources
from skerry.storage.results import result_rows, result_sets
from skerry.storage.results import result_terms as terms
from skerry.storage.search.index import Index

_AT_ONCE = 5000
_PARTS = "SELECT DISTINCT part FROM job_parts WHERE job_key = :job"
_FILED = "SELECT row_id FROM result_terms WHERE part = :part AND term = :term"
_LINKS = (
    "SELECT set_id, number FROM result_links WHERE job_key = :job AND set_id > :after "
    "ORDER BY set_id LIMIT :count"
)
_ITEMS = """
    SELECT r.id, r.frame, r.time, r.width, r.height,
        (SELECT l.number FROM result_links l WHERE l.job_key = :job AND l.set_id = r.set_id),
        (SELECT s.checksum FROM result_sets s WHERE s.id = r.set_id)
    FROM result_rows r WHERE r.id IN :ids[bigint]"""


def of_source(database: Database, index: Index, source: str) -> Any:
    """The positions of its vectors, by frame."""
    with database.read() as connection:
        its_set = result_sets.of_source(connection, index.version.key, source)
    return index.of_set(its_set.id if its_set else -1)


def passing(database: Database, index: Index, only: ResultFilter) -> Any:
    """For each vector, whether its row passes the filter. None if all do."""
    masks = []
    if only.label or only.min_score is not None:
        found = partial(_detected, database, index, only)
        masks.append(index.remembered("labels", (*only.label, only.min_score), found))
    if only.where:
        found = partial(_having, database, index, only)
        masks.append(index.remembered("columns", tuple(only.where), found))
    if only.source is not None:
        masks.append(np.zeros(len(index), bool))
        masks[-1][of_source(database, index, only.source)] = True
    return np.logical_and.reduce(masks) if masks else None


def _detected(database: Database, index: Index, only: ResultFilter) -> Any:
    query = _FILED if only.min_score is None else f"{_FILED} AND score >= :least"
    rows: list[int] = []
    with database.read() as connection:
        by_index(connection)
        for part in run(connection, _PARTS, job=index.version.key).scalars().all():
            for term in set(map(terms.of_label, only.label)) or [terms.OK]:
                rows += run(connection, query, part=part, term=term, least=only.min_score).scalars()
    return np.isin(index.records["row"], rows)


def _having(database: Database, index: Index, only: ResultFilter) -> Any:
    key, wanted, after = index.version.key, only.wanted_columns, -1
    whole: list[int] = []
    mask = np.zeros(len(index), bool)
    while True:
        with database.read() as connection:
            by_index(connection)
            links = run(connection, _LINKS, job=key, after=after, count=_AT_ONCE).all()
            listed = job_sources.numbered(connection, key, (number for _, number in links))
        if not links:
            return mask | np.isin(index.records["set"], whole)
        after = links[-1][0]
        for set_id, entry in ((s, listed[number].entry) for s, number in links if number in listed):
            if entry.columns is None and entry.frames:
                for at in index.of_set(set_id):
                    columns = entry.columns_of(index.records["frame"][at])
                    mask[at] = result_rows.has_columns(columns or {}, wanted)
            elif result_rows.has_columns(entry.columns or {}, wanted):
                whole.append(set_id)


def described(database: Database, index: Index, positions: Sequence[int]) -> dict[int, Any]:
    """By position, but for those whose row has been erased just now."""
    found, key = {}, index.version.key
    for start in range(0, len(positions), _AT_ONCE):
        some = list(positions[start : start + _AT_ONCE])
        ids = index.records["row"][some].tolist()
        with database.read() as connection:
            by_index(connection)
            rows = {r[0]: r[1:] for r in run(connection, _ITEMS, job=key, ids=ids)}
            numbers = (row[4] for row in rows.values() if row[4] is not None)
            listed = job_sources.numbered(connection, key, numbers)
        for position, row_id in zip(some, ids, strict=True):
            if row_id in rows and rows[row_id][4] in listed:
                frame, time, width, height, number, checksum = rows[row_id]
                entry = listed[number].entry
                found[position] = {
                    "source": entry.source,
                    "frame": frame,
                    "time": time,
                    "width": width,
                    "height": height,
                    "job": index.job.id,
                    "columns": entry.columns_of(frame) or {},
                    "row": row_id,
                    "fingerprint": entry.fingerprint,
                    "checksum": checksum,
                }
    return found
