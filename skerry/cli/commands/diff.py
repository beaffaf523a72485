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
from skerry.cli import exporting, options, readers
from skerry.cli.terminal import print_json
from skerry.errors import UsageError, cause

if TYPE_CHECKING:
    from skerry.analysis.diff.findings import Difference
    from skerry.cli.readers import Reader
    from skerry.schema.records import Job

DISAGREED = 4  # The statuses below it mean that the comparison itself went wrong.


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
        float, typer.Option(min=0, max=1, help=f"Exit with {DISAGREED} if a smaller share agrees.")
    ] = 1.0,
    limit: Annotated[int, typer.Option(min=0, help="How many differing items to print.")] = 20,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write them all to this .jsonl file.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Show the items on which two jobs disagree."""
    from skerry.analysis.diff.findings import Rules
    from skerry.analysis.diff.jobs import compare_jobs
    from skerry.cli.tables import diff_tables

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


@contextmanager
def _writing(
    out: Path | None, reader: "Reader", jobs: Iterable["Job"]
) -> Iterator[Callable[["Difference"], object]]:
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
