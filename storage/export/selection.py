"""What a writer is given: a job, and those of its rows that were asked for.

The rows are as they were at one moment, whatever is committed or retried afterwards.
"""

import heapq
import pickle
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, islice
from operator import itemgetter
from typing import Any

from skerry.access.policy import AccessPolicy
from skerry.schema.records import Job, ResultFilter
from skerry.schema.selections import origin_of
from skerry.storage.blobs.artifacts import ArtifactStore
from skerry.storage.db.database import Database
from skerry.storage.export.cell_types import CellType
from skerry.storage.jobs import jobs
from skerry.storage.results import cursors, result_rows, result_search
from skerry.storage.results.result_search import Position

Row = dict[str, Any]

_FEWEST, _MOST, _DETECTIONS = 16, 250, 20_000  # What a page may hold.
_IN_MEMORY = 1 << 20


class Snapshot:
    """The failed rows are set aside at once, since a retry drops them. The others stay put.

    One long transaction would do the same, but would hold a connection, and the database's
    cleaning, for as long as the slowest download.
    """

    def __init__(
        self,
        database: Database,
        job: Job,
        only: ResultFilter,
        limit: int | None,
        *,
        whole: bool = False,
    ) -> None:
        """A job that is known to be `whole` is read in sorted order, though it has not ended."""
        self._of_job = origin_of(job)
        self._database, self._job_id, self._only, self._limit = database, job.id, only, limit
        self._start = cursors.start(database, job.id, following=False)
        if whole:
            self._start = self._start._replace(after=("", -1))
        if job.state.ended and jobs.get(database, job.id).finished_at != job.finished_at:
            raise cursors.retried(job.id)
        self._failed = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._failed.close)
        if not result_search.wants_ok(only):
            failed = only.model_copy(update={"status": "failed"})
            for entry in islice(self._stored(failed, ok_only=False), limit):
                pickle.dump(entry, self._failed)
        self._end = self._failed.tell()

    def __iter__(self) -> Iterator[Row]:
        entries = self._set_aside()
        if self._only.status != "failed" and self._only.cause is None:
            succeeded = self._stored(self._only, ok_only=True)
            entries = iter(heapq.merge(entries, succeeded, key=itemgetter(0)))
        return (row | self._of_job for _, row in islice(entries, self._limit))

    def _set_aside(self) -> Iterator[tuple[Position, Row]]:
        offset = 0
        while offset < self._end:
            self._failed.seek(offset)  # Another pass may be under way.
            entry, offset = pickle.load(self._failed), self._failed.tell()
            yield entry

    def _stored(self, only: ResultFilter, *, ok_only: bool) -> Iterator[tuple[Position, Row]]:
        cursor, size, more = self._start, _FEWEST, True
        while more and not (isinstance(cursor.after, int) and not cursor.covers(cursor.after)):
            rows, cursor, more = result_rows.read_after(
                self._database, self._job_id, cursor, size, only, ok_only=ok_only
            )
            fullest = max((len(row["detections"]) for row in rows.values()), default=0)
            size = max(_FEWEST, min(_MOST, _DETECTIONS // (fullest + 1)))
            yield from ((cursor.position_of(place, row), row) for place, row in rows.items())
            del rows


@dataclass(frozen=True)
class Snapshots:
    """The rows of several jobs, one job after the other."""

    parts: tuple[Iterable[Row], ...]
    limit: int | None

    def __iter__(self) -> Iterator[Row]:
        return islice(chain.from_iterable(self.parts), self.limit)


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
    snapshot: Iterable[Row]  # It gives the same rows each time.
    # What the graph says of its outputs. It is a function, since few formats need to ask.
    output_types: Callable[[], Mapping[str, CellType]] = dict
    class_lists: Callable[[], Mapping[str, ClassList]] = dict  # By output of labels.
    # Limits which sources may be read again, beside the job's own.
    policy: AccessPolicy | None = None
    others: tuple[Job, ...] = ()  # Further jobs that some of the rows come from.
    is_whole: bool = False  # Whether the job has all its rows, though it has not ended.
    added_columns: tuple[str, ...] = ()  # Those that the rows have beyond their sources' own.

    def rows(self) -> Iterator[Row]:
        return iter(self.snapshot)

    def detections(self, row: Row) -> list[dict[str, Any]]:
        """Those of a row's detections that the filter keeps."""
        return [one for one in row["detections"] if self.filter.keeps(one)]
