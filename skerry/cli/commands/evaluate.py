"""`eval`, and the part of `diff` that has a truth."""

from typing import TYPE_CHECKING, Annotated, cast

import typer

from skerry._internal.gc_freeze import expect_many_objects
from skerry._internal.terminal import say
from skerry.cli import exporting, options, readers, truth_options
from skerry.cli.terminal import print_json
from skerry.errors import UsageError

if TYPE_CHECKING:
    from skerry.schema.evaluations import Comparison, Evaluation, Scoring
    from skerry.storage.reader import LocalReader


def eval(
    truth: Annotated[str, typer.Option(metavar="FILE", help=truth_options.FORMS)],
    job_id: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="The job's id, as `skerry jobs` lists it.")
    ] = None,
    predictions: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="In place of a job: COCO results or a COCO dataset, MOT text, or exported rows.",
        ),
    ] = None,
    label: truth_options.Classes = None,
    rename: truth_options.Rename = None,
    minimum: truth_options.Minimums = None,
    limit: Annotated[int, typer.Option(min=0, help="How many of the worst items to list.")] = 10,
    as_json: options.AsJson = False,
) -> None:
    """Score a job against the truth: its boxes, masks, classes or tracks."""
    from skerry.cli.tables import evaluation_tables
    from skerry.schema.evaluations import Scoring

    if (job_id is None) == (predictions is None):
        raise UsageError("give either a job's id or --predictions")
    scoring, least = Scoring.parse(truth, label, rename), truth_options.minimums(minimum)
    expect_many_objects()
    if job_id is None:
        from skerry.analysis.evaluation.predictions import evaluate_file
        from skerry.worker.interface.sources import open_source

        found = evaluate_file(predictions or "", scoring, open_source).report(limit)
    else:
        found = _of_job(job_id, scoring, limit)
    if as_json:
        print_json(found)
    else:
        evaluation_tables.show_evaluation(found)
    for note in found.notes:
        say(note, "yellow")
    truth_options.finish(found, least)


def _of_job(job_id: str, scoring: "Scoring", limit: int) -> "Evaluation":
    reader = readers.open_reader()
    if exporting.is_client(reader):
        return reader.evaluate(job_id, **dict(scoring), limit=limit)
    from skerry.scheduler.evaluation import stored

    return stored.evaluate(cast("LocalReader", reader).database, job_id, scoring).report(limit)


def compared(
    reader: readers.Reader, a: str, b: str, scoring: "Scoring", limit: int | None
) -> "Comparison":
    if exporting.is_client(reader):
        return reader.compare(a, b, **dict(scoring), limit=limit)
    from skerry.scheduler.evaluation import stored

    return stored.compare(cast("LocalReader", reader).database, a, b, scoring, limit)
