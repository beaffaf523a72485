"""The `media` export: the job's pictures, in a folder that mirrors its inputs.

It fails closed. Every pixel comes from a stored picture and none from a source, and whatever has
no picture is listed in `errors.csv`.
"""

import json
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from pathlib import Path

from skerry._internal.validation import quote
from skerry._internal.zip_streams import Member
from skerry.errors import ConflictError, SkerryError, UnavailableError, UsageError
from skerry.scheduler.exports.annotating import decoding_child
from skerry.scheduler.exports.mirror import Mirror
from skerry.scheduler.render.processes import Child
from skerry.schema.export_formats import LEFT_OUT
from skerry.schema.media_options import NO_FRAME_CHOSEN
from skerry.schema.records import Job, ResultFilter
from skerry.storage.export import spreadsheet
from skerry.storage.export.selection import Row, Selection, Snapshot
from skerry.storage.jobs import jobs
from skerry.storage.queue import planning
from skerry.storage.results import origins
from skerry.worker.interface.items import NewVersion, Reading

_Lack = tuple[int | None, str]  # The first frame that is lacking, if not all are, and the reason.


def members(selection: Selection, *, keep_metadata: bool = False) -> Iterator[Member]:
    job, database = selection.job, selection.database
    output = _picture_output(job)
    if not (job.state.ended or selection.is_whole):
        raise ConflictError(f"job {job.id} has not ended. Wait for it, or cancel it")
    unwritten = dict.fromkeys(origins.all_sources(database, job.id))
    mirror = Mirror(unwritten, jobs.spec_of(database, job.id).inputs)
    with (
        decoding_child(selection) as child,
        tempfile.TemporaryDirectory() as folder,
        Path(folder, LEFT_OUT).open("wb") as lacking,
    ):
        writer = _Writer(selection, output, child, Path(folder, "file"), keep_metadata)

        def leave_out(source: str, frame: int | None, reason: str) -> None:
            if not lacking.tell():
                lacking.write(spreadsheet.heading(["source", "frame", "error"]))
            lacking.write(spreadsheet.line([source, frame, reason]))

        for source, rows in groupby(selection.rows(), itemgetter("source")):
            unwritten.pop(source, None)
            suffix, lacks = writer.write(source, rows)
            for lack in lacks:
                leave_out(source, *lack)
            if suffix is not None:
                yield mirror.take(source, suffix), writer.out
        for source, reason in _without_rows(selection, unwritten):
            leave_out(source, None, reason)
        if lacking.tell():
            lacking.flush()
            yield LEFT_OUT, Path(lacking.name)


def _picture_output(job: Job) -> str:
    names = [name for name, role in job.roles.items() if role == "picture"]
    if len(names) > 1:
        raise UsageError(
            f"format: the job has several outputs of the role picture: "
            f"{', '.join(map(quote, names))}. Keep it for one, as in `roles: {{{names[0]}: null}}`"
        )
    return names[0]


def _without_rows(selection: Selection, sources: Iterable[str]) -> Iterator[tuple[str, str]]:
    """With the reason. A source that the filter passes over was not asked for, if it was read."""
    job, database = selection.job, selection.database
    unchosen, after = set(), ""
    while page := planning.skipped_page(database, job.id, after, 1000):
        unchosen |= {each.source for each in page if each.reason == NO_FRAME_CHOSEN}
        after = page[-1].source
    yield from ((source, NO_FRAME_CHOSEN) for source in sorted(unchosen))
    only = selection.filter
    # No label is found in what failed, so a filter by label must not hide it.
    failed = ResultFilter(status="failed", source=only.source, where=only.where)
    errors = {row["source"]: row["error"] for row in Snapshot(database, job, failed, None)}
    for source in sources:
        if source in unchosen or only.source not in (None, source):
            continue
        if source in errors:
            yield source, errors[source]
        elif not origins.was_read(database, job.id, source):
            yield source, f"it was not processed: the job is {job.state}"
        elif only == ResultFilter():
            yield source, "the export ends before it"
    if not job.listed:
        yield "", f"the job was {job.state} before all its inputs were listed"


@dataclass
class _Pictures:
    """What the rows of one source have."""

    parts: list[tuple[str, list[int]]] = field(default_factory=list)  # An artifact and its frames.
    faults: list[_Lack] = field(default_factory=list)
    is_video: bool = False
    is_joinable: bool = True

    def add(self, row: Row, output: str) -> None:
        self.is_video |= row["time"] is not None
        value = (row["outputs"] or {}).get(output)
        if not value:
            frame = row["frame"] if row["frame"] >= 0 else None
            self.faults.append((frame, row["error"] or f"its {quote(output)} is null"))
        elif not self.is_video:
            self.is_joinable &= row["frame"] == len(self.parts)
            self.parts.append((value["artifact"], [row["frame"]]))
        elif value.get("index") == 0:
            self.parts.append((value["artifact"], [row["frame"]]))
        elif self.parts and (value["artifact"], value.get("index")) == self._next():
            self.parts[-1][1].append(row["frame"])
        else:  # A frame cannot be decoded without those before it in its piece.
            self.is_joinable = False

    def _next(self) -> tuple[str, int]:
        return self.parts[-1][0], len(self.parts[-1][1])


class _Writer:
    def __init__(
        self, selection: Selection, output: str, child: Child, out: Path, keep_metadata: bool
    ) -> None:
        self._selection, self._output, self._child = selection, output, child
        self._reading = Reading.of(selection.database, selection.job.id, selection.policy)
        self.out, self._keep_metadata = out, keep_metadata

    def write(self, source: str, rows: Iterable[Row]) -> tuple[str | None, list[_Lack]]:
        """What to add to the file's name, or None if there is no file, and what it lacks."""
        found, job = _Pictures(), self._selection.job
        for row in rows:
            found.add(row, self._output)
        if not found.parts or (found.faults and not found.is_video):
            return None, found.faults or [(None, "only some of its frames were asked for")]
        if not found.is_joinable:
            reason = "only some of its pages or frames were processed, or asked for"
            return None, [*found.faults, (None, reason)]
        version = NewVersion(
            origins.of_source(self._selection.database, job.id, source),
            self._reading,
            found.parts,
            self.out,
            is_video=found.is_video,
            hides="boxes" in job.roles.values(),
            keep_metadata=self._keep_metadata,
        )
        try:
            made = json.loads(self._child.ask(version, source))
        except UnavailableError:
            raise
        except SkerryError as error:
            return None, [*found.faults, (None, str(error))]
        if (lacking := made.get("lacking", 0)) > sum(f is not None for f, _ in found.faults):
            reason = f"{lacking:,} of its {made['frames']:,} frames are left out{self._hint()}"
            found.faults.insert(0, (made["first_lacking"], reason))
        return made["suffix"], found.faults

    def _hint(self) -> str:
        if self._reading.options.video.model_dump(exclude_defaults=True):
            return ": the job took only some. Run it without every, fps, keyframes, start and end"
        return ": they were not processed, or not asked for"
