"""`tune`."""

import math
import os
import signal
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from skerry._internal.terminal import say
from skerry.cli import options
from skerry.cli.job_spec import describe_job
from skerry.cli.options import use_plugins
from skerry.cli.terminal import on_stop_signals, print_json
from skerry.errors import UsageError

if TYPE_CHECKING:
    from skerry.scheduler.tuning.report import Candidate, Tuning


def tune(
    job: options.JobOrGraph,
    inputs: options.Inputs = None,
    model: options.Model = None,
    sets: options.Sets = None,
    items: Annotated[
        int | None,
        Option(
            min=1, max=10_000, help="How many items to compare: 100, or as many as --write needs."
        ),
    ] = None,
    precision: Annotated[
        list[str] | None, Option(help="Beside f32 and the job's own, try only this; repeatable.")
    ] = None,
    output: Annotated[
        list[str] | None, Option(metavar="NAME", help="Compare only this output; repeatable.")
    ] = None,
    tolerance: Annotated[
        float | None, Option(help="How far numbers may differ, as in `diff`. By default 0.05.")
    ] = None,
    min_agreement: Annotated[
        float, Option(min=0, max=1, help="The share of items that must agree with exact f32.")
    ] = 0.99,
    write: Annotated[
        bool, Option("--write", help="Put the fastest that agrees into the job file.")
    ] = False,
    as_json: options.AsJson = False,
    plugin: options.Plugins = None,
) -> None:
    """Try backends, precisions and decoding on a sample of a job's inputs."""
    from skerry._internal.files import is_file
    from skerry._internal.validation import quote, suggest
    from skerry.analysis.diff.findings import Rules
    from skerry.scheduler.jobs.submission import complete
    from skerry.scheduler.tuning import tuner
    from skerry.scheduler.tuning.candidates import PRECISIONS, changes_between
    from skerry.scheduler.tuning.job_editing import edit_job_file
    from skerry.scheduler.tuning.report import items_to_show
    from skerry.schema.devices import parse_device
    from skerry.schema.settings import Settings
    from skerry.storage.db.database import Database
    from skerry.worker.backends.devices import require_device

    if math.isnan(min_agreement):
        raise UsageError("--min-agreement must be a number from 0 to 1")
    for name in set(precision or ()) - set(PRECISIONS):
        raise UsageError(f"--precision cannot be {quote(name)}{suggest(name, PRECISIONS)}")
    rules = Rules.parse(outputs=output, tolerance=tolerance)
    spec, path = describe_job(job, inputs, options.JobChanges(model, sets)), Path(job)
    if write and not is_file(job):
        raise UsageError(f"--write needs a job file. Put `task: {job}` into one, and tune that")
    if write and (model or sets):
        raise UsageError(f"--write is for the job as {job} has it. Put --model and --set in there")
    if write and isinstance(spec.graph, str) and is_file(spec.graph) and path.samefile(spec.graph):
        raise UsageError(f"--write needs a job file, and {job} is a graph")
    if write and not os.access(job, os.W_OK):
        raise UsageError(f"--write cannot change {job}: it is read-only")
    require_device(parse_device(spec.device))
    use_plugins(plugin)
    on_stop_signals(signal.default_int_handler)
    settings = Settings.load()
    with closing(Database(settings.database())) as database:
        spec, _ = complete(database, spec, None)
    found = tuner.tune(
        settings,
        spec,
        items=items or max(100, items_to_show(min_agreement) if write else 0),
        precisions=precision or PRECISIONS,
        rules=rules,
        min_agreement=min_agreement,
        starting=lambda candidate: say(f"Trying {_name(candidate)}", "dim"),
    )
    try:
        if write and found.best is not None and found.is_shown:
            current = next(each for each in found.candidates if each.current)
            edit_job_file(path, changes_between(current, found.candidates[found.best]))
            found.written = True
    finally:
        (print_json if as_json else _show)(found)
    _conclude(found, path, precision or [])


def _networks(candidate: "Candidate") -> str:
    ways = {tag: f"{way.backend} {way.precision}" for tag, way in candidate.networks.items()}
    if len(set(ways.values())) > 1:
        return ", ".join(f"{tag}: {way}" for tag, way in ways.items())
    return next(iter(ways.values()), "no network")


def _name(candidate: "Candidate") -> str:
    return f"{_networks(candidate)} with {candidate.decode} decoding"


def _show(found: "Tuning") -> None:
    from skerry.cli.tables.grid import add_row, new_table, print_table

    table = new_table("networks", "decode", "items/s", "range", "agreement", "")
    for number, each in enumerate(found.candidates):
        marks = ["current" * each.current, "best" * (number == found.best), each.problem]
        figures = ["", "", ""]
        if not each.problem:
            spread = f"{min(each.turns):,.1f}-{max(each.turns):,.1f}"
            figures = [f"{each.items_per_second:,.1f}", spread, f"{each.agreement:.1%}"]
        add_row(table, _networks(each), each.decode, *figures, "; ".join(filter(None, marks)))
    print_table(table)


def _conclude(found: "Tuning", job: Path, asked: list[str]) -> None:
    tried = {way.precision for each in found.candidates for way in each.networks.values()}
    for name in sorted(set(asked) - tried - {"f32"}):
        say(
            f"{name} was not tried: it takes a network on OpenVINO, and a device that has {name}.",
            "yellow",
        )
    unseen = " that int8 was not calibrated on" if "int8" in tried else ""
    lowest = 0.05 ** (1 / found.items)  # With less, all would agree in under 5% of samples.
    say(
        f"Speeds are for one core. Agreement is with exact f32, on a sample of {found.items:,}"
        f"{unseen}: where all of it agrees, the whole job may still agree on as little as "
        f"{lowest:.1%}.",
        "yellow" if lowest < found.min_agreement else "",
    )
    current = next(each for each in found.candidates if each.current)
    if current.problem:
        say("The job's own settings failed, so there is no speed to beat.", "yellow")
    elif found.best is None:
        say(
            f"Nothing that keeps {found.min_agreement:.1%} is clearly faster than the job as it is."
        )
        if (current.agreement or 0) < found.min_agreement:
            say("The job's own settings agree less than that.", "yellow")
    elif found.written:
        say(f"Wrote {_name(found.candidates[found.best])} into {job}")
    elif not found.is_shown:
        from skerry.scheduler.tuning.report import items_to_show

        needed = items_to_show(found.min_agreement)
        fix = f"That takes {needed:,} that all agree" if found.items < needed else "It is too close"
        say(
            f"The best is {_name(found.candidates[found.best])}, but {found.items:,} items do not "
            f"show {found.min_agreement:.1%} agreement, so --write changes nothing. {fix}: give "
            "more inputs and --items, or a lower --min-agreement.",
            "yellow",
        )
    else:
        say(
            f"The best is {_name(found.candidates[found.best])}. --write puts it into the job file."
        )
