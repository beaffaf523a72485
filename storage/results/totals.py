"""Counts the events or the detections of jobs, by adding up what `total_groups` reads."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

from skerry._internal.validation import quote, suggest
from skerry.errors import UsageError
from skerry.schema.events import KINDS, has_events
from skerry.schema.records import Job, cell_text
from skerry.schema.totals import MOST_TOTALS, Total, TotalsQuery
from skerry.storage.db.database import Database
from skerry.storage.jobs import job_sources, jobs
from skerry.storage.results.result_rows import has_columns
from skerry.storage.results.total_groups import Group, Groups, Question

_ALWAYS = ("name", "kind", "label")
_OWN_KEYS = {*Total.__annotations__, "source", "day"}


def count(database: Database, counted: Sequence[Job], query: TotalsQuery) -> list[Total]:
    """The totals of all these jobs together. The last one decides what there is to count."""
    splits = _splits(database, counted, query)
    tally = _Tally(query, splits, _counts_events(counted[-1], query), counted[-1])
    for job in counted if query.status != "failed" and query.cause is None else ():
        for group in Groups(database, job, tally.question):
            tally.add(job, group)
        jobs.get(database, job.id)  # If it was deleted meanwhile, the counts would be too low.
    return tally.totals()


def of_days(database: Database, answers: Sequence[Job], query: TotalsQuery) -> list[Total]:
    """Those of a schedule's answers, by day unless the query says otherwise."""
    query = query.model_copy(update={"by": query.by or ["day"]})
    return count(database, answers, query) if answers else []


def _counts_events(job: Job, query: TotalsQuery) -> bool:
    if not query.counts_events(job.roles):
        if not {"boxes", "labels"} & set(job.roles.values()):
            raise UsageError(
                f"job {job.id} has nothing to count: no output has the role events, boxes or labels"
            )
        query.check(job)
        return False
    if not has_events(job.roles):
        raise UsageError(f"job {job.id} has no events. Run the task `track` with lines or zones")
    if query.min_score is not None:
        raise UsageError(
            "min_score: an event has no score. Run the job with a higher threshold, or count the "
            "detections: --of detections"
        )
    return True


class _Split(NamedTuple):
    key: str  # In a total.
    column: str | None  # None for the source or the day.


def _splits(database: Database, counted: Sequence[Job], query: TotalsQuery) -> list[_Split]:
    """Refuses a column that no source has, be it to split by or to filter by."""
    own = {"source", "day"} if any(job.day for job in counted) else {"source"}
    asked = [name.strip() for name in query.by]
    wanted = {name.removeprefix("columns.") for name in asked if name not in own}
    wanted |= query.wanted_columns.keys()
    known = _columns(database, counted, wanted)
    is_sure = any(job.listed and job.counts.sources for job in counted)

    def refusal(field: str, name: str, others: Sequence[str]) -> UsageError:
        names = [*others, *known]
        fix = f". There {'are' if names[1:] else 'is'} {', '.join(map(quote, names[:12]))}"
        fix = suggest(name, names) or (fix if names else "")
        how = "" if known else ". Columns come from a manifest, or from inputs like cams/{camera}/"
        return UsageError(f"{field}: job {counted[-1].id} has no column {quote(name)}{fix}{how}")

    for name in query.wanted_columns:
        if is_sure and name not in known:
            raise refusal("where", name, ())
    splits = []
    for given in asked:
        for name in [given] if given in known else map(str.strip, given.split(",")):
            column = name if name in known else name.removeprefix("columns.")
            if name in own:
                splits.append(_Split(name, None))
            elif column in known or not (is_sure or name in _ALWAYS):
                splits.append(
                    _Split(f"columns.{column}" if column in _OWN_KEYS else column, column)
                )
            elif name not in _ALWAYS:
                raise refusal("by", name, sorted(own))
    return list(dict.fromkeys(splits))


def _columns(database: Database, counted: Sequence[Job], wanted: set[str]) -> list[str]:
    """The jobs' columns, as far as is needed to meet all that are wanted."""
    known: dict[str, None] = {}
    for job in reversed(counted) if wanted else ():
        with (
            database.read() as connection,
            closing(job_sources.column_names(connection, job.id)) as names,
        ):
            for name in names:
                known[name] = None
                if wanted <= known.keys():
                    return list(known)
    return list(known)


@dataclass(slots=True)
class _Sum:
    cells: list[Any]  # Its value for each split, as it was first met.
    count: int = 0
    tracks: int = 0
    new_tracks: int = 0
    stays: int = 0
    dwell: float = 0.0
    longest: float = 0.0


class _Tally:
    def __init__(self, query: TotalsQuery, splits: list[_Split], of_events: bool, job: Job) -> None:
        self.query, self.splits, self.of_events = query, splits, of_events
        self.of_tracks = query.tracks and not of_events and "tracks" in job.roles.values()
        self.seconds, self._wanted = query.seconds, query.wanted_columns
        by_columns = bool(self._wanted) or any(split.column is not None for split in splits)
        by_source = _Split("source", None) in splits
        self.question = Question(query, of_events, self.of_tracks, by_source, by_columns)
        self._sums: dict[tuple[Any, ...], _Sum] = {}
        self._video: tuple[str, int | None] | None = None
        self._tracks: dict[tuple[Any, ...], set[int | None]] = {}  # That video's, with periods.

    def add(self, job: Job, group: Group) -> None:
        columns = group.columns or {}
        if self.query.label and group.label not in self.query.label:
            return
        if self._wanted and not has_columns(columns, self._wanted):
            return
        own = {"source": group.source, "day": job.day and job.day.isoformat()}
        cells = [own[key] if column is None else columns.get(column) for key, column in self.splits]
        key = (tuple(map(cell_text, cells)), group.period, group.name, group.kind, group.label)
        if (total := self._sums.get(key)) is None:
            if len(self._sums) == MOST_TOTALS:
                raise UsageError(
                    f"there would be over {MOST_TOTALS:,} totals. Take a longer `per`, split by "
                    "less, or filter the rows"
                )
            total = self._sums[key] = _Sum(cells)
        total.count += int(group.size)
        if self._video != (job.id, group.set_id):
            self._video, self._tracks = (job.id, group.set_id), {}
        if group.track:
            periods = self._tracks.setdefault((key[0], group.label, group.track), set())
            total.new_tracks += not periods
            total.tracks += group.period not in periods
            periods.add(group.period)
        if group.stays:
            total.stays += group.stays
            total.dwell += group.dwell or 0
            total.longest = max(total.longest, group.longest or 0)

    def totals(self) -> list[Total]:
        if self.seconds and self._sums and all(key[1] is None for key in self._sums):
            raise UsageError("per: these are images, which have no time. Split them with `by`")
        return [self._total(*each) for each in sorted(self._sums.items(), key=_order)]

    def _total(self, key: tuple[Any, ...], found: _Sum) -> Total:
        _, period, name, kind, label = key
        total = {split.key: cell for split, cell in zip(self.splits, found.cells, strict=True)}
        if self.seconds:
            start = None if period is None else period * self.seconds
            total |= {"start": start, "end": None if start is None else start + self.seconds}
        total |= {"name": name, "kind": kind} if self.of_events else {}
        total |= {"label": label, "count": found.count}
        if self.of_events:
            times = (found.dwell / (found.stays or 1), found.longest, found.dwell)
            for each, seconds in zip(("mean", "max", "total"), times, strict=True):
                total[f"dwell_{each}"] = round(seconds, 6) if found.stays else None
        if self.of_tracks:
            total["tracks"] = found.tracks
            total |= {"new_tracks": found.new_tracks} if self.seconds else {}
        return cast(Total, total)


def _order(entry: tuple[tuple[Any, ...], _Sum]) -> tuple[Any, ...]:
    """Numbers come by their size and before text, and the commonest label first."""
    (texts, period, name, kind, label), total = entry
    cells = [
        (0, cell, "") if type(cell) in (int, float) else (1 if text else 2, 0, text)
        for cell, text in zip(total.cells, texts, strict=True)
    ]
    place = KINDS.index(kind) if kind else 0
    return cells, period is None, period or 0, name or "", place, -total.count, label or ""
