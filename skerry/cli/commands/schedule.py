"""`skerry schedule`."""

import time
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from skerry._internal.terminal import say
from skerry.cli import options
from skerry.cli.job_spec import check_dataset_flags, describe_job
from skerry.cli.options import use_plugins
from skerry.cli.readers import open_schedules
from skerry.cli.terminal import print_json

if TYPE_CHECKING:
    from skerry.client import schedules as remote
    from skerry.scheduler.schedules import managing
    from skerry.schema.schedules import Run

app = typer.Typer(no_args_is_help=True, help="Run a job every night, or at any other ticks.")

Name = Annotated[str, Argument(metavar="NAME", help="The schedule's name.")]
Wait = Annotated[bool, Option("--wait", help="Wait for the end, and show the outcome.")]


@app.command()
@options.with_job_changes
def add(
    name: Name,
    job: options.JobOrGraph,
    cron: Annotated[str, Option(metavar="EXPR", help='When to run, such as "0 2 * * *".')],
    inputs: options.Inputs = None,
    tz: Annotated[str, Option(metavar="ZONE", help="Such as Europe/Berlin.")] = "UTC",
    dataset: Annotated[str | None, Option(metavar="NAME", help="In place of inputs.")] = None,
    days_ago: Annotated[int, Option(help="The day for {date}: 1 is yesterday, 0 today.")] = 1,
    missed: Annotated[str, Option(help="Which missed ticks run: skip, latest or all.")] = "latest",
    overlap: Annotated[str, Option(help="If a run is unfinished: skip, queue or allow.")] = "skip",
    settle_seconds: Annotated[
        float, Option(help="A file modified this recently waits for the next run.")
    ] = 60,
    keep: Annotated[
        str | None,
        Option(
            metavar="AGE|RUNS", help="Delete the jobs of older runs: an age as 30d, or a count."
        ),
    ] = None,
    keep_strictly: Annotated[
        bool,
        Option("--keep-strictly", help="Even one with the only result of a file that exists."),
    ] = False,
    *,
    changes: options.JobChanges,
    plugin: options.Plugins = None,
    replace: Annotated[
        bool, Option("--replace", help="Replace one of this name, and keep its history.")
    ] = False,
    as_json: options.AsJson = False,
) -> None:
    """Check a job, pin its graph and models, and run it at each tick."""
    from skerry.cli.tables import schedule_tables
    from skerry.schema.schedules import ScheduleSpec

    check_dataset_flags(dataset or None, None, inputs)
    use_plugins(plugin)
    spec = ScheduleSpec.parse(
        name=name,
        job=describe_job(job, inputs, changes),
        cron=cron,
        tz=tz,
        dataset=dataset,
        days_ago=days_ago,
        missed=missed,
        overlap=overlap,
        settle_seconds=settle_seconds,
        keep=keep,
        keep_strictly=keep_strictly,
    )
    schedule_tables.show_schedule(open_schedules().save(spec, replace=replace), None, as_json)


@app.command("list")
def list_schedules(as_json: options.AsJson = False) -> None:
    """List the schedules."""
    from skerry.cli.tables import schedule_tables

    schedule_tables.show_schedules(open_schedules().all(), as_json)


@app.command()
def show(
    name: Name,
    limit: Annotated[int, Option(min=1, max=1000, help="How many runs to show.")] = 20,
    as_json: options.AsJson = False,
) -> None:
    """Show a schedule, its next ticks and its latest runs."""
    from skerry.cli.tables import schedule_tables

    schedules = open_schedules()
    schedule_tables.show_schedule(schedules.get(name), schedules.runs(name, limit), as_json)


@app.command()
def pause(name: Name, as_json: options.AsJson = False) -> None:
    """Stop the ticks, and drop the runs that wait. A job that has started goes on."""
    from skerry.cli.tables import schedule_tables

    schedule_tables.show_schedule(open_schedules().pause(name), None, as_json)


@app.command()
def resume(name: Name, as_json: options.AsJson = False) -> None:
    """Go on with the next tick. The days of the pause are left for `backfill`."""
    from skerry.cli.tables import schedule_tables

    schedules = open_schedules()
    schedule_tables.show_schedule(schedules.resume(name), schedules.runs(name, 3), as_json)


@app.command()
def remove(name: Name) -> None:
    """Remove a schedule and its history. Its jobs and their results stay."""
    open_schedules().remove(name)
    say(f"Removed the schedule {name}")


@app.command("run-now")
def run_now(
    name: Name,
    day: Annotated[
        str | None, Option(metavar="YYYY-MM-DD", help="By default, as for a tick now.")
    ] = None,
    wait: Wait = False,
    as_json: options.AsJson = False,
) -> None:
    """Run a schedule outside its ticks."""
    from skerry.cli.tables import schedule_tables

    schedules = open_schedules()
    run = schedules.run_now(name, day)
    run = _ended(schedules, run) if wait else run
    if as_json:
        print_json(run)
    else:
        schedule_tables.show_runs(schedules.get(name), [run])
    raise typer.Exit(_status([run]))


@app.command()
def backfill(
    name: Name,
    first: Annotated[str, Argument(metavar="FIRST", help="A day, such as 2026-03-01.")],
    last: Annotated[str | None, Argument(metavar="[LAST]", help="The last day, included.")] = None,
    wait: Wait = False,
    as_json: options.AsJson = False,
) -> None:
    """Run a schedule once for each of some days."""
    from skerry.cli.tables import schedule_tables

    schedules = open_schedules()
    runs = [_ended(schedules, r) if wait else r for r in schedules.backfill(name, first, last)]
    if as_json:
        print_json(runs)
    else:
        schedule_tables.show_runs(schedules.get(name), runs)
    raise typer.Exit(_status(runs))


def _ended(schedules: "remote.Schedules | managing.Schedules", run: "Run") -> "Run":
    while not (run := schedules.run(run.schedule, run.id)).state.ended:
        time.sleep(0.25)
    return run


def _status(runs: "list[Run]") -> int:
    if any(run.state in ("failed", "cancelled", "skipped") for run in runs):
        return 1
    return 3 if any(run.counts.failed for run in runs) else 0
