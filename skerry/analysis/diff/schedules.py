"""Compares the current answers of two schedules, day by day."""

from collections.abc import Callable, Iterable, Mapping
from datetime import date

from skerry.analysis.diff.findings import Diff, Rules
from skerry.analysis.diff.jobs import compare_jobs
from skerry.analysis.diff.outputs import Row
from skerry.errors import UsageError
from skerry.schema.records import Job

Answers = Mapping[date, Job]


def compare_schedules(
    names: tuple[str, str],
    a: Answers,
    b: Answers,
    rows_of: Callable[[str], Iterable[Row]],
    rules: Rules,
    limit: int | None,
) -> Diff:
    """One report for the days that both have answered. Its notes name the other days."""
    pairs = [(a[day], b[day]) for day in sorted(a.keys() & b.keys())]
    if not (full := [pair for pair in pairs if all(job.counts.ok for job in pair)]):
        raise UsageError(
            f"{names[0]} and {names[1]} have results for none of the same days. "
            f"To add some: skerry schedule backfill {names[1]} FIRST LAST"
        )
    found = compare_jobs(*full[-1], rows_of, rules, limit, pairs=pairs)
    notes = [
        f"Only {name} has an answer for {', '.join(map(str, days[:7]))}"
        + (f" and {len(days) - 7:,} more days." if days[7:] else ".")
        for name, days in zip(names, (sorted(a.keys() - b), sorted(b.keys() - a)), strict=True)
        if days
    ]
    return found.model_copy(update={"a": names[0], "b": names[1], "notes": [*found.notes, *notes]})
