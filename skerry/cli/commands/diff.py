"""`diff`."""

import json
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from skerry._internal.gc_freeze import expect_many_objects
from skerry._internal.terminal import say
from skerry.cli import exporting, options, readers, truth_options
from skerry.cli.commands.evaluate import compared
from skerry.cli.terminal import print_json
from skerry.errors import UsageError, cause

if TYPE_CHECKING:
    from pydantic import BaseModel

    from skerry.cli.readers import Reader
    from skerry.schema.records import Job

DISAGREED = truth_options.FELL_SHORT


def diff(
    a: Annotated[str, typer.Argument(metavar="A", help="The id of the job to compare against.")],
    b: Annotated[str, typer.Argument(metavar="B", help="The id of the new job.")],
    output: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Compare only this output; repeatable.")
    ] = None,
    iou: Annotated[
        float | None, typer.Option(help="Boxes that overlap less have moved. By default 0.7.")
    ] = None,
    tolerance: Annotated[
        float | None,
        typer.Option(help="How far numbers may differ; above 1, as a share. By default 0.05."),
    ] = None,
    cosine: Annotated[
        float | None, typer.Option(help="Embeddings that are less alike differ. By default 0.99.")
    ] = None,
    min_agreement: Annotated[
        float | None,
        typer.Option(
            min=0, max=1, help=f"Exit with {DISAGREED} if a smaller share agrees. By default 1."
        ),
    ] = None,
    truth: truth_options.Truth = None,
    label: truth_options.Classes = None,
    rename: truth_options.Rename = None,
    minimum: truth_options.Minimums = None,
    limit: Annotated[int, typer.Option(min=0, help="How many differing items to print.")] = 20,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write them all to this .jsonl file.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Show the items on which two jobs disagree or, with --truth, which is better and where."""
    if truth is not None:
        if output or {iou, tolerance, cosine, min_agreement} != {None}:
            raise UsageError(
                "--output, --iou, --tolerance, --cosine and --min-agreement do not go with "
                "--truth. To set the exit status, use --min, which B must reach"
            )
        scoring = truth, label, rename
        return _against_truth(a, b, scoring, truth_options.minimums(minimum), limit, out, as_json)
    if label or rename or minimum:
        raise UsageError("--label, --rename and --min need --truth")
    from skerry.analysis.diff.findings import Rules
    from skerry.analysis.diff.jobs import compare_jobs
    from skerry.cli.tables import diff_tables

    min_agreement = 1.0 if min_agreement is None else min_agreement
    if math.isnan(min_agreement):  # It would pass every gate.
        raise UsageError("--min-agreement must be a number from 0 to 1")
    rules = Rules.parse(outputs=output, iou=iou, tolerance=tolerance, cosine=cosine)
    expect_many_objects()
    reader = readers.open_reader()
    jobs = reader.job(a), reader.job(b)
    with _writing(out, reader, jobs) as write:
        found = compare_jobs(*jobs, reader.results, rules, limit, write)
    if as_json:
        print_json(found)
    else:
        diff_tables.show_diff(found)
    for note in found.notes:
        say(note, "yellow")
    if out:
        say(f"Wrote {out}")
    raise typer.Exit(DISAGREED if found.agreement < min_agreement else 0)


def _against_truth(
    a: str,
    b: str,
    scoring: tuple[str, list[str] | None, list[str] | None],
    least: dict[str, float],
    limit: int,
    out: Path | None,
    as_json: bool,
) -> None:
    from skerry.cli.tables import evaluation_tables
    from skerry.schema.evaluations import Scoring

    expect_many_objects()
    reader = readers.open_reader()
    with _writing(out, reader, (reader.job(a), reader.job(b))) as write:
        found = compared(reader, a, b, Scoring.parse(*scoring), None if out else limit)
        for item in found.items:
            write(item)
    del found.items[limit:]
    if as_json:
        print_json(found)
    else:
        evaluation_tables.show_comparison(found)
    for note in dict.fromkeys([*found.a.notes, *found.b.notes]):
        sides = [side for side, each in (("A", found.a), ("B", found.b)) if note in each.notes]
        say(f"{' and '.join(sides)}: {note}", "yellow")
    if out:
        say(f"Wrote {out}")
    truth_options.finish(found.b, least)


@contextmanager
def _writing(
    out: Path | None, reader: "Reader", jobs: Iterable["Job"]
) -> Iterator[Callable[["BaseModel"], object]]:
    from skerry._internal.files import replacing
    from skerry.schema.export_formats import FORMATS, Destination
    from skerry.schema.own_files import refuse_own_files

    if out is None:
        yield lambda _: None
        return
    if out.suffix.lower() not in (".jsonl", ".ndjson"):
        raise UsageError(f"--out: differences are JSON Lines, so end {out.name} with .jsonl")
    refuse_own_files(out)
    for job in jobs:
        exporting.protect_stored(reader, job, Destination(out, FORMATS["jsonl"]))
    try:
        with replacing(out) as file:
            yield lambda difference: file.write(f"{json.dumps(difference.model_dump())}\n".encode())
    except OSError as error:
        raise UsageError(f"--out: cannot write {out}: {cause(error)}") from None
