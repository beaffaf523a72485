"""`jobs`, `status` and `results`."""

import sys
from contextlib import suppress
from datetime import datetime
from itertools import islice
from typing import Annotated, Any

import typer

from skerry._internal.gc_freeze import expect_many_objects
from skerry._internal.terminal import plain, say
from skerry.cli import exporting, options, readers, truth_options
from skerry.cli.commands import schedule_results
from skerry.cli.terminal import print_json
from skerry.errors import UsageError

TABLE_ROWS = 50


def _moment(text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text)
        return moment if moment.tzinfo else moment.astimezone()
    except (ValueError, OverflowError):
        raise typer.BadParameter("give a time such as 2026-03-01 or 2026-03-01T14:30") from None


def _time_option(meaning: str) -> Any:
    return typer.Option(parser=_moment, metavar="TIME", help=f"{meaning}; local if it has no zone.")


def jobs(
    limit: Annotated[int, typer.Option(min=1, max=1000, help="How many jobs to list.")] = 50,
    state: Annotated[
        list[str] | None, typer.Option(help="Only those in this state; repeatable.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="Only those with this name.")] = None,
    device: Annotated[str | None, typer.Option(help="Only those for this device.")] = None,
    schedule: Annotated[str | None, typer.Option(help="Only those of this schedule.")] = None,
    metadata: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="Only those with this metadata; repeatable."),
    ] = None,
    since: Annotated[datetime | None, _time_option("Created then or later")] = None,
    until: Annotated[datetime | None, _time_option("Created before then")] = None,
    before: Annotated[
        str | None, typer.Option(metavar="ID", help="Go on after a page that ended with this job.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """List the latest jobs."""
    from skerry.cli.tables import job_tables

    conditions: dict[str, Any] = {"state": state, "name": name, "device": device}
    conditions |= {"schedule": schedule, "since": since, "until": until, "before": before}
    conditions["metadata"] = metadata
    found = readers.open_reader().jobs(limit, **conditions)
    if as_json:
        print_json(found)
    elif not found and any(conditions.values()):
        say("No job matches.")
    else:
        job_tables.show_jobs(found)


def status(job_id: options.JobId, as_json: options.AsJson = False) -> None:
    """Show how a job stands."""
    from skerry.cli.tables import job_tables

    job = readers.open_reader().job(job_id)
    if as_json:
        print_json(job)
    else:
        job_tables.show_job(job)
        job_tables.show_timings(job)


def results(
    job_id: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="The job's id, as `skerry jobs` lists it.")
    ] = None,
    schedule: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The current rows of its days, in place of a job's."),
    ] = None,
    first: schedule_results.First = None,
    last: schedule_results.Last = None,
    out: options.Out = None,
    format: options.Format = None,
    truth: truth_options.ExportTruth = None,
    rename: truth_options.Rename = None,
    limit: Annotated[
        int | None, typer.Option(min=1, help=f"At most so many rows. A table has {TABLE_ROWS}.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON Lines.")] = False,
    skipped: Annotated[
        bool, typer.Option("--skipped", help="List the files that were passed over instead.")
    ] = False,
    label: options.Labels = None,
    min_score: options.MinScore = None,
    where: options.Where = None,
    failed: Annotated[bool, typer.Option("--failed", help="Only the items that failed.")] = False,
    source: Annotated[
        str | None, typer.Option(help="Only the items of this file: its path or URL.")
    ] = None,
) -> None:
    """Show a job's results, or write them to a file."""
    from skerry.cli import result_filters
    from skerry.cli.tables import job_tables
    from skerry.schema.selections import origin_of
    from skerry.storage.export import json_lines

    expect_many_objects()
    destination = exporting.destination_of(out, format)
    ids = exporting.truth_of(truth, rename, destination)
    if (job_id is None) == (schedule is None):
        raise UsageError("give either a job's id or --schedule")
    if (skipped or source or truth) if schedule else (first or last):
        raise UsageError(
            "--from and --to go with --schedule, and --skipped, --source and --truth with an id"
        )
    reader = readers.open_reader()
    days = {} if schedule is None else schedule_results.answers(reader, schedule, first, last)
    job = days[max(days)] if job_id is None else reader.job(job_id)
    only = result_filters.checked(
        reader,
        job,
        label,
        min_score,
        source,
        where=where,
        failed=failed,
        skipped=skipped,
        others=list(days.values())[:-1],
    )
    found = map(dict, reader.skipped(job.id)) if skipped else reader.results(job.id, **dict(only))
    if days:
        found = schedule_results.rows(reader, list(days.values()), only)
    rows = islice(found, limit)
    if destination:
        if skipped:
            exporting.protect_stored(reader, job, destination)
            exporting.write_skipped(rows, destination)
        elif schedule:
            schedule_results.write(reader, schedule, days, destination, limit, only)
        else:
            exporting.write(reader, job, destination, limit, truth=ids, **dict(only))
        say(f"Wrote {out}")
    elif as_json:  # A reader such as `head` may have had enough.
        with suppress(BrokenPipeError), open(sys.stdout.fileno(), "wb", closefd=False) as stdout:
            origin = {} if skipped or days else origin_of(job)
            stdout.writelines(json_lines.lines(row | origin for row in rows))
    elif skipped:
        for row in rows:
            print(plain(f"{row['source']}: {row['reason']}"))
    elif days or only.model_dump(exclude_defaults=True):
        job_tables.show_matches(found, limit=limit or TABLE_ROWS)
    else:
        job_tables.show_results(job, rows, limit=limit or TABLE_ROWS)
    if not job.is_complete:
        say(f"The job is {job.state}, so rows may be missing. See: skerry status {job.id}")
