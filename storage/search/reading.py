"""Reads a job's vectors in commit order, be they packed, in JSON or in artifacts."""

import io
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import Connection

from skerry._internal.validation import quote
from skerry.errors import UsageError, cause
from skerry.schema.records import Job, ResultFilter
from skerry.storage.blobs.artifacts import ArtifactStore
from skerry.storage.db.database import Database
from skerry.storage.db.statements import by_index, run
from skerry.storage.results import result_search, result_sets, vector_blocks
from skerry.storage.tables.encoding import loads

FIELDS = (("row", "<i8"), ("set", "<i8"), ("time", "<f8"), ("frame", "<i4"), ("pixels", "<f4"))
ROWS_AT_ONCE = 1000
Packed = dict[int, Any]  # Vectors by their rows' ids.

_ROWS = f"""
    SELECT r.id, {result_search.commit_number("r.set_id", "r.commit_id")}, r.set_id, r.frame,
        r.time, r.width, r.height, r.vector_block,
        CASE WHEN r.vector_block IS NULL THEN CAST(r.outputs AS text) END
    FROM result_rows r WHERE r.id IN :ids[bigint]"""
_OF_ITEM = (
    "SELECT id FROM result_rows WHERE set_id = :set AND frame >= :first AND frame <= :last "
    "ORDER BY frame LIMIT 1"
)


class Page(NamedTuple):
    fields: list[tuple[Any, ...]]
    vectors: list[Any]
    rows: int
    after: int  # The place of its last row.
    last_row: int


@dataclass(frozen=True)
class Reader:
    database: Database
    artifacts: ArtifactStore
    job: Job
    key: int
    output: str

    def place_of(self, row_id: int) -> int | None:
        with self.database.read() as connection:
            row = run(connection, _ROWS, job=self.key, ids=[row_id]).first()
        return result_search.place(*row[1:4]) if row and row[1] else None

    def of_item(self, source: str, frame: int | None) -> list[Any]:
        """The vectors of that frame, or else of the source's first."""
        first, last = (0, 2**31 - 1) if frame is None else (frame, frame)
        with self.database.read() as connection:
            if (its := result_sets.of_source(connection, self.key, source)) is None:
                return []
            ids = run(connection, _OF_ITEM, set=its.id, first=first, last=last).scalars().all()
            rows, packed = self._stored(connection, ids)
        return self._page(rows, packed).vectors if rows else []

    def pages(self, after: int) -> Iterator[Page]:
        count = ROWS_AT_ONCE
        while True:
            with self.database.read() as connection:
                by_index(connection)
                ids = result_search.ids(connection, self.key, ResultFilter(), after, count)
                rows, packed = self._stored(connection, ids)
            if not rows and len(ids) < count:
                return
            if not rows:  # An erasure or a deletion has unlinked them, and has yet to drop them.
                count *= 2
                continue
            yield (page := self._page(rows, packed))
            after = page.after

    def _stored(self, connection: Connection, ids: Sequence[int]) -> tuple[list[Any], Packed]:
        rows = [row for row in run(connection, _ROWS, job=self.key, ids=ids).all() if row[1]]
        return rows, vector_blocks.read(connection, (row[7] for row in rows))

    def _page(self, rows: list[Any], packed: Packed) -> Page:
        last = max(rows, key=itemgetter(1, 2, 3))
        page = Page([], [], len(rows), result_search.place(*last[1:4]), last[0])
        for row_id, _, set_id, frame, time, width, height, _, text in rows:
            when, pixels = math.nan if time is None else time, (width or 0) * (height or 0)
            for vector in [packed[row_id]] if row_id in packed else self._in(text):
                page.fields.append((row_id, set_id, when, frame, pixels))
                page.vectors.append(vector)
        return page

    def _in(self, outputs: str | None) -> Any:
        try:
            return as_vectors(self._numbers(loads(outputs).get(self.output) if outputs else None))
        except (ValueError, TypeError, KeyError, EOFError) as error:
            raise UsageError(
                f"output {quote(self.output)} has the role embedding, but is not a tensor of "
                f"numbers: {cause(error)}. Mend the job's `roles`"
            ) from None

    def _numbers(self, cell: Any) -> Any:
        if isinstance(cell, dict):
            file, _ = self.artifacts.open(cell["artifact"].rpartition("/")[2])
            with file:
                return np.load(io.BytesIO(file.read()), allow_pickle=False)
        if isinstance(cell, list) and cell and isinstance(cell[0], dict):
            return [self._numbers(each) for each in cell]
        return cell


def as_vectors(numbers: Any) -> Any:
    """An output as a matrix. Of its axes that are longer than 1, the first counts vectors."""
    array = np.asarray([] if numbers is None else numbers, np.float32).squeeze()
    if not array.size:
        return np.zeros((0, 0), np.float32)
    return array.reshape(len(array) if array.ndim > 1 else 1, -1)
