"""`results --schedule` and `schedule diff`, which read the current answer of each day."""

import math
import signal
from collections.abc import Iterator
from datetime import date
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from skerry._internal.terminal import say
from skerry.cli import exporting, options, readers
from skerry.cli.commands.diff import DISAGREED
from skerry.cli.terminal import on_stop_signals, print_json
from skerry.errors import NotFoundError, UsageError

if TYPE_CHECKING:
    from skerry.cli.readers import Reader
    from skerry.schema.export_formats import Destination
    from skerry.schema.records import Job, ResultFilter
    from skerry.storage.reader import LocalReader

First = Annotated[
    str | None,
    typer.Option("--from", metavar="YYYY-MM-DD", help="The schedule's first day to take."),
]
Last = Annotated[
    str | None, typer.Option("--to", metavar="YYYY-MM-DD", help="Its last, which is included.")
]


def answers(reader: "Reader", name: str, first: str | None, last: str | None) -> dict[date, "Job"]:
    """The job of each day that has an answer, after a word on the days that are not sound."""
    days = readers.open_schedules(quiet=True).days(name, first, last)
    if missing := [str(each.day) for each in days if not each.job and each.state != "empty"]:
        more = f" and {len(missing) - 7:,} more days" if missing[7:] else ""
        say(f"{name} has no answer for {', '.join(missing[:7])}{more}.", "yellow")
    if not (found := {each.day: reader.job(each.job) for each in days if each.job}):
        raise NotFoundError(
            f"{name} has no answer for those days. See: skerry schedule show {name}"
        )
    return found


def rows(reader: "Reader", jobs: list["Job"], only: "ResultFilter") -> Iterator[dict[str, Any]]:
    from skerry.schema.selections import origin_of

    for job in jobs:
        origin = origin_of(job)
        yield from (row | origin for row in reader.results(job.id, **dict(only)))


def write(
    reader: "Reader",
    name: str,
    days: dict[date, "Job"],
    destination: "Destination",
    limit: int | None,
    only: "ResultFilter",
) -> None:
    from skerry.client import Client

    on_stop_signals(signal.default_int_handler)  # So that the draft is removed.
    if isinstance(reader, Client):
        asked = {"format": destination.format.name, "limit": limit, **dict(only)}
        reader.schedules.export(name, destination.path, min(days), max(days), **asked)
        return
    from skerry.scheduler.exports import saving
    from skerry.schema.settings import Settings

    exporting.protect_stored(reader, days[max(days)], destination)
    *earlier, last = days.values()
    database = cast("LocalReader", reader).database
    saving.save(Settings.load(), database, last, destination, only, limit, earlier)


def diff(
    a: Annotated[str, typer.Argument(metavar="A", help="The schedule to compare against.")],
    b: Annotated[str, typer.Argument(metavar="B", help="The new schedule.")],
    first: First = None,
    last: Last = None,
    output: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Compare only this output; repeatable.")
    ] = None,
    iou: Annotated[float | None, typer.Option(help="As for `skerry diff`.")] = None,
    tolerance: Annotated[float | None, typer.Option(help="As for `skerry diff`.")] = None,
    cosine: Annotated[float | None, typer.Option(help="As for `skerry diff`.")] = None,
    min_agreement: Annotated[
        float, typer.Option(min=0, max=1, help=f"Exit with {DISAGREED} if a smaller share agrees.")
    ] = 1.0,
    limit: Annotated[int, typer.Option(min=0, help="How many differing items to print.")] = 20,
    as_json: options.AsJson = False,
) -> None:
    """Show the items on which two schedules disagree, over a range of days."""
    from skerry.analysis.diff.findings import Rules
    from skerry.analysis.diff.schedules import compare_schedules
    from skerry.cli.tables import diff_tables

    if math.isnan(min_agreement):  # It would pass every gate.
        raise UsageError("--min-agreement must be a number from 0 to 1")
    rules = Rules.parse(outputs=output, iou=iou, tolerance=tolerance, cosine=cosine)
    reader = readers.open_reader()
    old, new = (answers(reader, name, first, last) for name in (a, b))
    found = compare_schedules((a, b), old, new, reader.results, rules, limit)
    if as_json:
        print_json(found)
    else:
        diff_tables.show_diff(found)
    for note in found.notes:
        say(note, "yellow")
    raise typer.Exit(DISAGREED if found.agreement < min_agreement else 0)
