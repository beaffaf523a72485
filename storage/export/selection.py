"""What a writer is given: a job, and those of its rows that were asked for."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from skerry.reach import Reach
from skerry.records import Job, ResultFilter
from skerry.storage import results
from skerry.storage.artifacts import ArtifactStore
from skerry.storage.database import Database
from skerry.storage.export.cell_types import CellType

Row = dict[str, Any]

_FEWEST, _MOST, _DETECTIONS = 16, 250, 20_000  # What a page may hold.


@dataclass(frozen=True)
class Selection:
    database: Database
    artifacts: ArtifactStore
    job: Job
    filter: ResultFilter = field(default_factory=ResultFilter)
    limit: int | None = None
    # What the graph says of its outputs. It is a function, since few formats need to ask.
    output_types: Callable[[], Mapping[str, CellType]] = dict
    reach: Reach | None = None  # Limits which sources may be read again, beside the job's own.

    def rows(self) -> Iterator[Row]:
        return islice(self._all_rows(), self.limit)

    def detections(self, row: Row) -> list[dict[str, Any]]:
        """Those of a row's detections that the filter keeps."""
        return [one for one in row["detections"] if self.filter.keeps(one)]

    def _all_rows(self) -> Iterator[Row]:
        cursor, size, more = None, _FEWEST, True
        while more:
            page = results.page(self.database, self.job.id, cursor, size, self.filter)
            cursor, more, rows = page["cursor"], page["more"], page.pop("results")
            fullest = max((len(row["detections"]) for row in rows), default=0)
            size = max(_FEWEST, min(_MOST, _DETECTIONS // (fullest + 1)))
            yield from rows
            del rows
