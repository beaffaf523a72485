"""What a writer is given: a job, and those of its rows that were asked for."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from skerry.records import Job
from skerry.storage import results
from skerry.storage.artifacts import ArtifactStore
from skerry.storage.database import Database

Row = dict[str, Any]


@dataclass(frozen=True)
class Selection:
    database: Database
    artifacts: ArtifactStore
    job: Job
    filter: Any = None
    limit: int | None = None

    def rows(self) -> Iterator[Row]:
        return islice(results.stream(self.database, self.job.id), self.limit)

    def detections(self, row: Row) -> list[dict[str, Any]]:
        """Those of a row's detections that the filter keeps."""
        found = row.get("detections", [])
        return [one for one in found if self.filter is None or self.filter.keeps(one)]
