"""Lists one day of a schedule, and tells files that were deleted from a volume that is away."""

import hashlib
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import date
from typing import Any

from skerry.access.policy import refusal, require
from skerry.access.urls import is_remote, redacted
from skerry.errors import JobError
from skerry.scheduler.jobs.chaining import list_chained
from skerry.schema.job import JobSpec
from skerry.schema.path_fields import fields_in
from skerry.storage.db.database import Database
from skerry.storage.jobs import days, job_sources, runs
from skerry.storage.jobs.expectations import MEMORY
from skerry.storage.queue import source_columns
from skerry.storage.schedules import schedules
from skerry.storage.tables.encoding import storable
from skerry.worker.interface.inputs import (
    Found,
    Skipped,
    check_inputs,
    is_being_written,
    list_inputs,
    location_of,
)
from skerry.worker.interface.mounts import Mounts, folders_for

MOST_VALUES = 1000  # Of a field that is counted only in case `expect` should name it one day.
_PAGE = 2000
_GAPS_SHOWN = 5
_UNSETTLED = "it is still being written, and is left for the day's next run"


class DayListing:
    """`job` has the day's inputs, and `templates` are what they were made from."""

    def __init__(
        self, database: Database, job: JobSpec, templates: Sequence[str], settle_seconds: float
    ) -> None:
        self._database, self._job, self._settle = database, job, settle_seconds
        self._mounts, self._each = Mounts(templates), job.expect.each if job.expect else None
        self._fields = {*fields_in(job.inputs), *filter(None, [self._each])}
        self._tallies: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._seen: set[int] = set()  # The hashes of the sources' names, which take less room.
        self._unlisted: list[str] = []
        self._sum = self.files = self.deferred = 0
        self.closed: list[str] = []  # What the service's limits cost it, since nobody watches.
        self.lost: list[str] = []
        self.emptied = False

    @property
    def digest(self) -> str:
        """Of the settled files, their versions and their columns, in any order."""
        return f"{self._sum % 2**128:032x}"

    def entries(self) -> Iterator[Found | Skipped]:
        for location in self._job.inputs:
            require("inputs", location_of(location))
        job, chained = self._job, bool(self._job.from_jobs)
        for entry in list_chained(self._database, job) if chained else list_inputs(job):
            if isinstance(entry, Skipped):
                if entry.reason == refusal(entry.source):
                    self.closed.append(f"left out {redacted(entry.source)}: {entry.reason}")
                yield entry
            elif (name := _hash(entry.source)) not in self._seen:
                self._seen.add(name)
                self._count(entry)
                if not chained and is_being_written(entry, self._settle):
                    self.deferred += 1
                    yield Skipped(entry.source, _UNSETTLED)
                else:
                    self.files += 1
                    self._sum += _hash(
                        json.dumps([name, entry.fingerprint, entry.columns], default=str)
                    )
                    yield entry

    def _count(self, entry: Found) -> None:
        if source_columns.is_unlisted(entry.columns):
            self._unlisted.append(entry.source)
            return
        _, columns, frames = source_columns.split(entry.columns)
        columns = columns or next(iter((frames or {}).values()), None) or {}
        for field in self._fields & columns.keys():
            self._tallies[field][str(columns[field])] += 1
            if field != self._each and len(self._tallies[field]) > MOST_VALUES:
                self._fields = self._fields - {field}
                del self._tallies[field]

    def tallies(self) -> dict[str, dict[str, int]]:
        """The files for each value of each field. A folder that has none for the day counts 0."""
        found = {field: dict(counts) for field, counts in self._tallies.items()}
        if self._each:
            silent = dict.fromkeys(folders_for(self._each, self._job), 0)
            found[self._each] = silent | found.get(self._each, {})
        return found

    def check_mounts(self, schedule: str, when: date) -> None:
        """After the listing. Raises JobError if the day's answer would lose files that may exist.

        The last whole answer shows where there used to be files. A volume of those that is away
        fails a day that has no files, and is `lost` to one that has some.
        """
        self.lost = self._mounts.missing_roots()
        if self.lost and not self._seen:
            raise JobError("; ".join(self.lost[:_GAPS_SHOWN]))
        with self._database.read() as connection:
            day = days.find(connection, schedule, when)
            usual = days.last_whole(connection, schedule)
        if day is not None and day.live_job is not None:
            self._check_answer(day)
            if not self._seen or (usual and usual.day == when):
                return
        if usual and (not self._seen or usual.day >= when - MEMORY):
            local = (source for source in self._sources_of(usual) if not is_remote(source))
            doubts = dict.fromkeys(filter(None, map(self._mounts.doubt, local)))
            if doubts and not self._seen:
                raise JobError(next(iter(doubts)))
            self.lost = list(dict.fromkeys([*self.lost, *doubts]))

    def _check_answer(self, day: Any) -> None:
        unlisted = tuple(re.split(r"[*?\[{]", source)[0] for source in self._unlisted)
        for source in self._sources_of(day):
            if source.startswith(unlisted):
                raise JobError(f"the folder or archive of {redacted(source)} cannot be read")
            if is_remote(source) or _hash(source) in self._seen:
                continue
            if doubt := self._mounts.doubt(source):
                raise JobError(doubt)
            if not self._seen and self._mounts.is_in_a_days_folder(source):
                self.emptied = True

    def _sources_of(self, day: Any) -> Iterator[str]:
        for start in range(0, 0 if self._job.from_jobs else day.sources, _PAGE):
            with self._database.read() as connection:
                page = job_sources.numbered(connection, day.key, range(start, start + _PAGE))
            yield from (entry.source for entry, _ in page.values() if not entry.unlisted)


def list_run(database: Database, job_id: str, spec: JobSpec) -> Iterator[Found | Skipped] | None:
    """The entries of a schedule's job, of which its run takes note. None for any other job."""
    with database.read() as connection:
        if (run := runs.of_job(connection, job_id)) is None:
            return None
        row = schedules.find(connection, run.schedule)
    return _list_run(database, run, spec, (row.dataset_spec or row.spec["job"]).get("inputs", ()))


def _list_run(
    database: Database, run: Any, spec: JobSpec, templates: Sequence[str]
) -> Iterator[Found | Skipped]:
    listing = DayListing(database, spec, templates, run.spec["settle_seconds"])
    yield from listing.entries()
    listing.check_mounts(run.schedule, run.day)
    gaps = [] if listing.lost else _some(_gaps(spec), "more inputs")
    gaps += _some(listing.closed, "more that are not allowed")
    noted = {
        # A job that was partly listed before may have files that this listing has not seen.
        "listing": "partly" if run.new + run.changed + run.unchanged else listing.digest,
        "deferred": listing.deferred,
        "tallies": listing.tallies() or None,
        "emptied": listing.emptied,
        "lost": storable("; ".join(_some(listing.lost, "more inputs"))) or None,
        "gaps": storable("; ".join(gaps)) or None,
    }
    with database.write() as connection:
        if runs.of_job(connection, run.job) is not None:
            runs.change(connection, run.id, **noted)
            if listing.deferred or listing.lost:
                days.change(connection, run.schedule, run.day, owed=True)


def _gaps(spec: JobSpec) -> list[str]:
    """What is wrong with the inputs that are missing, empty or unreadable."""
    gaps = []
    for location in spec.inputs:
        try:
            check_inputs(spec.model_copy(update={"inputs": (location,)}))
        except JobError as error:
            gaps.append(str(error).removeprefix("inputs: ").partition(". Skerry looks for")[0])
    return gaps


def _some(found: list[str], more: str) -> list[str]:
    rest = len(found) - _GAPS_SHOWN
    return found[:_GAPS_SHOWN] + [f"and {rest:,} {more}"] * (rest > 0)


def _hash(text: str) -> int:
    return int.from_bytes(hashlib.sha256(storable(text).encode()).digest()[:16])
