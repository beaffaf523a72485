"""Holds a run to its job's `expect`, and to the days before it."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from statistics import median
from typing import Any

from sqlalchemy import Connection, select

from skerry.schema.expectations import Expectations
from skerry.storage.tables import DayRow, RunRow

MEMORY = timedelta(days=30)  # For which a value that has gone silent is missed.
COMPARED_DAYS, FEWEST_DAYS = 7, 3
_NAMED = 10


def unmet(connection: Connection, run: Any, job: Any, detections: int) -> list[str]:
    """A sentence for each expectation that the run's finished job falls short of."""
    expect = Expectations.model_validate(job.spec.get("expect") or {})
    found = []
    if job.failed > expect.max_failure_rate * (items := job.ok + job.failed):
        found.append(
            f"{job.failed:,} of {items:,} items failed, over {expect.max_failure_rate * 100:g}%"
        )
    if expect.each is not None:
        found += _silent(connection, run, expect, expect.each)
    elif "expect" in job.spec and 0 < (files := job.sources + run.deferred) < expect.min_files:
        found.append(f"{_files(files)}, of at least {expect.min_files:,}")
    if expect.max_change is not None:
        recent = _recent(connection, run)
        counts = {
            "files": (job.sources, [row.new + row.changed + row.unchanged for row in recent]),
            "detections": (detections, [r.detections for r in recent if r.detections is not None]),
        }
        for what, (count, earlier) in counts.items():
            usual = median(earlier) if len(earlier) >= FEWEST_DAYS else count
            if abs(count - usual) > expect.max_change * max(usual, 1):
                found.append(f"{count:,} {what}, where recent days had about {usual:,.0f}")
    return found


def _silent(connection: Connection, run: Any, expect: Expectations, each: str) -> Iterator[str]:
    files: dict[str, int] = (run.tallies or {}).get(each, {})
    if not (expected := set(expect.values)):
        before, after = set[str](), set[str]()
        for other in _around(connection, run):
            seen = (value for value, count in (other.tallies or {}).get(each, {}).items() if count)
            (after if other.day > run.day else before).update(seen)
        # The folder of a camera that was put up later says nothing of this day.
        expected = before | {value for value, count in files.items() if count or value not in after}
    short = sorted(value for value in expected if files.get(value, 0) < expect.min_files)
    for value in short[:_NAMED]:
        yield f"{each} {value} has {_files(files.get(value, 0))}, of at least {expect.min_files:,}"
    if len(short) > _NAMED:
        yield f"and so have {len(short) - _NAMED:,} more"
    if not expected and run.new + run.changed + run.unchanged:
        yield f"no file has a {each}"


def _files(count: int) -> str:
    return f"{count:,} file{'s' * (count != 1)}" if count else "no files"


def _around(connection: Connection, run: Any) -> Sequence[Any]:
    """The answers of the days near the run's, its own day included."""
    query = select(DayRow.day, RunRow.tallies).join(RunRow, RunRow.id == DayRow.answer_run)
    near = DayRow.day.between(run.day - MEMORY, run.day + MEMORY)
    return connection.execute(query.where(DayRow.schedule == run.schedule, near)).all()


def _recent(connection: Connection, run: Any) -> Sequence[Any]:
    """The answers of the days before. Inputs with no {date} have only their runs to go by."""
    query = select(RunRow).where(RunRow.schedule == run.schedule).limit(COMPARED_DAYS)
    if run.undated:
        query = query.where(RunRow.id < run.id, RunRow.detections.is_not(None))
        return connection.execute(query.order_by(RunRow.id.desc())).all()
    query = query.join(DayRow, DayRow.answer_run == RunRow.id).where(DayRow.day < run.day)
    return connection.execute(query.order_by(DayRow.day.desc())).all()
