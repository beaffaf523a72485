"""What a writer is given: a job, and those of its rows that were asked for."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from skerry.access.policy import AccessPolicy
from skerry.schema.records import Job, ResultFilter
from skerry.storage.blobs.artifacts import ArtifactStore
from skerry.storage.db.database import Database
from skerry.storage.export.cell_types import CellType
from skerry.storage.export.snapshot import Row as Row
from skerry.storage.export.snapshot import Snapshot


@dataclass(frozen=True)
class ClassList:
    """The classes that an output of labels draws on, in the order of their numbers."""

    names: tuple[str, ...]
    numbers: str | None  # The output that has the number of each label, if one does.


@dataclass(frozen=True)
class Selection:
    database: Database
    artifacts: ArtifactStore
    job: Job
    filter: ResultFilter
    snapshot: Snapshot
    # What the graph says of its outputs. It is a function, since few formats need to ask.
    output_types: Callable[[], Mapping[str, CellType]] = dict
    class_lists: Callable[[], Mapping[str, ClassList]] = dict  # By output of labels.
    policy: AccessPolicy | None = (
        None  # Limits which sources may be read again, beside the job's own.
    )

    def rows(self) -> Iterator[Row]:
        return iter(self.snapshot)

    def detections(self, row: Row) -> list[dict[str, Any]]:
        """Those of a row's detections that the filter keeps."""
        return [one for one in row["detections"] if self.filter.keeps(one)]
