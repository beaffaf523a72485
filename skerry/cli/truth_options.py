"""The options of the commands that take a truth, and the gate that `--min` sets."""

import math
from typing import TYPE_CHECKING, Annotated

import typer

from skerry._internal.terminal import say
from skerry.errors import UsageError

if TYPE_CHECKING:
    from skerry.schema.evaluations import Evaluation

FELL_SHORT = 4  # The statuses below it mean that the comparison itself went wrong.

FORMS = (
    "A COCO .json, a YOLO data.yaml, a MOT gt.txt, or a folder or .zip with one. "
    "Or one of the job's columns, or `folders` for the folder that each file is in."
)
Truth = Annotated[
    str | None, typer.Option(metavar="FILE", help=f"Score both against this. {FORMS}")
]
ExportTruth = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="For --format coco: take the ids of this COCO file."),
]
Classes = Annotated[
    list[str] | None, typer.Option(metavar="CLASS", help="Score only this class; repeatable.")
]
Rename = Annotated[
    list[str] | None,
    typer.Option(metavar="LABEL=CLASS", help="What the truth calls one of the labels; repeatable."),
]
Minimums = Annotated[
    list[str] | None,
    typer.Option(
        "--min",
        metavar="FIGURE=VALUE",
        help=f"Exit with {FELL_SHORT} if a figure is lower, as in ap=0.4 or recall:person=0.9; "
        "repeatable.",
    ),
]


def minimums(given: list[str] | None) -> dict[str, float]:
    least: dict[str, float] = {}
    for entry in given or ():
        name, _, value = (part.strip() for part in entry.rpartition("="))
        try:
            number = float(value)
        except ValueError:
            number = math.nan
        if not (name and -math.inf < number <= 1):
            raise UsageError(f"--min takes a figure and a fraction, as in ap=0.4; got {entry!r}")
        least[name] = max(number, least.get(name, number))
    return least


def finish(evaluation: "Evaluation", least: dict[str, float]) -> None:
    for name, value in (low := evaluation.below(least)).items():
        say(f"{name} is {value:.6g}, which is below {least[name]:g}.", "red")
    raise typer.Exit(FELL_SHORT if low else 0)
