"""`totals`."""

from typing import TYPE_CHECKING, Annotated, Literal, cast

import typer

from skerry._internal.terminal import say
from skerry.cli import options, readers
from skerry.cli.commands import schedule_results
from skerry.cli.terminal import print_json
from skerry.errors import NotFoundError, UsageError

if TYPE_CHECKING:
    from datetime import date

    from skerry.schema.records import Job
    from skerry.schema.totals import Total, TotalsQuery
    from skerry.storage.reader import LocalReader


def totals(
    job_id: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="The job's id. By default, the latest job.")
    ] = None,
    per: Annotated[
        str | None,
        typer.Option(
            metavar="LENGTH", help="Split into periods of each video's time, such as 15m."
        ),
    ] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Split by a column, `source` or `day`; repeatable."),
    ] = None,
    of: Annotated[
        Literal["events", "detections"] | None,
        typer.Option(help="What to count. By default the events, if there is a line or a zone."),
    ] = None,
    schedule: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Count its days' current rows, in place of a job's."),
    ] = None,
    first: schedule_results.First = None,
    last: schedule_results.Last = None,
    label: Annotated[
        list[str] | None, typer.Option(help="Count only this label; repeatable.")
    ] = None,
    min_score: Annotated[
        float | None, typer.Option(help="Count only the detections that score this or more.")
    ] = None,
    where: options.Where = None,
    source: Annotated[
        str | None, typer.Option(help="Count only in this file: its path or URL.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Count what crossed each line and visited each zone, or else the detections by label."""
    from skerry.cli import result_filters
    from skerry.cli.tables import total_tables
    from skerry.schema.totals import TotalsQuery

    if job_id is not None and schedule is not None:
        raise UsageError("give either a job's id or --schedule")
    if source if schedule else (first or last):
        raise UsageError("--from and --to go with --schedule, and --source with an id")
    splits = TotalsQuery.parse(per=per, by=by, of=of).model_dump(exclude_defaults=True)
    reader = readers.open_reader()
    days = {} if schedule is None else schedule_results.answers(reader, schedule, first, last)
    *others, job = days.values() or [_job(reader, job_id)]
    only = result_filters.checked(
        reader,
        job,
        label,
        min_score,
        source,
        where=where,
        failed=False,
        skipped=False,
        others=others,
    )
    query = TotalsQuery.parse(**dict(only), **splits)
    if schedule is None:
        found = reader.totals(job.id, **dict(query))
    else:
        found = _of_days(reader, schedule, days, query)
    if as_json:
        print_json(found)
    else:
        total_tables.show_totals(found, of_events=query.counts_events(job.roles))
    for each in (*others, job):
        if gap := _gap(each):
            say(f"{gap}, so the counts may be too low. See: skerry status {each.id}", "yellow")


def _job(reader: readers.Reader, job_id: str | None) -> "Job":
    if job_id is not None:
        return reader.job(job_id)
    if not (latest := reader.jobs(1)):
        raise NotFoundError("there is no job yet. Start one, such as: skerry run track VIDEO")
    say(f"The latest job is {latest[0].id} ({latest[0].name}).", "dim")
    return latest[0]


def _of_days(
    reader: readers.Reader, name: str, days: "dict[date, Job]", query: "TotalsQuery"
) -> "list[Total]":
    from skerry.client import Client

    if isinstance(reader, Client):
        return reader.schedules.totals(name, min(days), max(days), **dict(query))
    from skerry.storage.results.totals import of_days

    return of_days(cast("LocalReader", reader).database, list(days.values()), query)


def _gap(job: "Job") -> str | None:
    which = f"job of {job.day}" if job.schedule else "job"
    if not job.is_complete:
        return f"The {which} is {job.state}"
    failed = job.counts.failed
    return (
        f"{failed:,} {'item' if failed == 1 else 'items'} of the {which} failed" if failed else None
    )
