"""`search` and `duplicates`."""

import signal
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any

import typer

from skerry._internal.terminal import say
from skerry.cli import exporting, options, readers
from skerry.cli.commands import schedule_results
from skerry.cli.terminal import on_stop_signals
from skerry.errors import UsageError

if TYPE_CHECKING:
    from skerry.schema.records import Job

Output = Annotated[
    str | None, typer.Option(metavar="NAME", help="Which output, of a job with several embeddings.")
]
AsLines = Annotated[bool, typer.Option("--json", help="Print JSON Lines.")]


def search(
    job_id: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="The job's id, unless --schedule is given.")
    ] = None,
    words: Annotated[
        list[str] | None, typer.Argument(metavar="[WORDS]...", help="What to look for.")
    ] = None,
    like: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="In place of words: an image, or a source of the job."),
    ] = None,
    frame: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Which frame of that source.")
    ] = None,
    schedule: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The current rows of its days, in place of a job's."),
    ] = None,
    first: schedule_results.First = None,
    last: schedule_results.Last = None,
    limit: Annotated[int, typer.Option(min=1, help="At most so many hits.")] = 20,
    label: options.Labels = None,
    min_score: Annotated[
        float | None,
        typer.Option(help="Only hits that score this, or in a job with scores such a detection."),
    ] = None,
    where: options.Where = None,
    source: Annotated[
        str | None, typer.Option(help="Only the items of this file: its path or URL.")
    ] = None,
    output: Output = None,
    out: options.Out = None,
    format: options.Format = None,
    as_json: AsLines = False,
) -> None:
    """Find the items that are most like some words, or like an image."""
    from skerry.cli import result_filters
    from skerry.cli.tables import search_tables
    from skerry.client import Client
    from skerry.schema.search import Search
    from skerry.schema.settings import Settings

    destination = exporting.destination_of(out, format)
    if schedule is None and (job_id is None or first or last):
        raise UsageError("give a job's id, or --schedule, which --from and --to go with")
    said = [*([job_id] if schedule is not None and job_id is not None else ()), *(words or ())]
    text = " ".join(said) if said else None
    if (text is None) == (like is None):
        raise UsageError("give either words to look for or --like FILE")
    reader = readers.open_reader()
    if schedule is None:
        job = reader.job(str(job_id))
        only = result_filters.checked(reader, job, label, None, source, failed=False, skipped=False)
        source = only.source
    else:
        job = schedule_results.answers(reader, schedule, first, last).popitem()[1]
    asked: dict[str, Any] = {"frame": frame, "limit": limit, "output": output, "label": label}
    asked |= {"min_score": min_score, "where": where, "source": source}
    if not isinstance(reader, Client):
        from skerry.local import search as here

        parsed, settings = Search.parse(text, like, **asked), Settings.load()
        if schedule is None:
            hits = here.in_job(settings, job.id, parsed)
        else:
            hits = here.in_schedule(settings, schedule, first, last, parsed)
    elif schedule is None:
        hits = reader.search(job, text, like=like, **asked)
    else:
        hits = reader.schedules.search(schedule, text, like=like, first=first, last=last, **asked)
    if destination:
        on_stop_signals(signal.default_int_handler)  # So that the draft is removed.
        hits.export(destination.path, format=destination.format.name)
        say(f"Wrote {out}")
    elif as_json:
        _print_lines(hits)
    else:
        search_tables.show_hits(hits, days=schedule is not None)
    _note_gaps(job)


def duplicates(
    job_id: options.JobId,
    against: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Only the copies that this other job has too: leaks."),
    ] = None,
    threshold: Annotated[
        float | None,
        typer.Option(help="The least cosine of a copy. By default one that suits the model."),
    ] = None,
    limit: Annotated[
        int | None, typer.Option(min=1, help="At most so many groups. A table has 50.")
    ] = None,
    output: Output = None,
    as_json: AsLines = False,
) -> None:
    """Group equal files and near copies, with the one to keep first. It deletes nothing."""
    from skerry.cli.tables import search_tables
    from skerry.client import Client
    from skerry.client.search import duplicates_query
    from skerry.schema.settings import Settings

    query, reader = duplicates_query(against, threshold, output), readers.open_reader()
    both = [reader.job(each) for each in (job_id, against) if each is not None]
    if isinstance(reader, Client):
        groups = reader.duplicates(job_id, **dict(query))
    else:
        from skerry.local import search as here

        groups = here.groups(Settings.load(), job_id, query)
    if as_json:
        _print_lines(groups[:limit])
    else:
        search_tables.show_groups(groups, limit or 50, jobs=against is not None)
    for job in both:
        _note_gaps(job)


def _print_lines(lines: Iterable[dict[str, Any]]) -> None:
    from skerry.storage.export import json_lines

    with suppress(BrokenPipeError), open(sys.stdout.fileno(), "wb", closefd=False) as stdout:
        stdout.writelines(json_lines.lines(lines))


def _note_gaps(job: "Job") -> None:
    if not job.is_complete:
        say(f"The job is {job.state}, so items may be missing. See: skerry status {job.id}")
    elif job.counts.failed:
        see = f"skerry results {job.id} --failed"
        say(f"Failed items are left out ({job.counts.failed:,}). See: {see}")
