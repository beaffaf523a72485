"""`skerry schedule`."""

import time
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer
from typer import Argument, Option

from skerry._internal.terminal import say
from skerry.cli import options
from skerry.cli.job_spec import changed_keys, check_dataset_flags, describe_job
from skerry.cli.options import use_plugins
from skerry.cli.readers import open_schedules
from skerry.cli.terminal import print_json
from skerry.errors import UsageError

if TYPE_CHECKING:
    from skerry.client import schedules as remote
    from skerry.scheduler.schedules import managing
    from skerry.schema.schedules import Run

app = typer.Typer(no_args_is_help=True, help="Run a job every night, or at any other ticks.")

Name = Annotated[str, Argument(metavar="NAME", help="The schedule's name.")]
Wait = Annotated[bool, Option("--wait", help="Wait for the end, and show the outcome.")]


# A setting that is not given takes its default in a new schedule, and stays in an old one.
Cron = Annotated[str | None, Option(metavar="EXPR", help='When to run, such as "0 2 * * *".')]
After = Annotated[
    str | None, Option(metavar="NAME", help="Run on each day of this schedule, in place of ticks.")
]
Labels = Annotated[list[str] | None, Option(help="With --after: only items with this label.")]
MinScore = Annotated[float | None, Option(help="With --after: only items that score this or more.")]
Where = Annotated[
    list[str] | None, Option(metavar="COLUMN=VALUE", help="With --after: only such items.")
]
Zone = Annotated[str | None, Option(metavar="ZONE", help="Such as Europe/Berlin. At first UTC.")]
DaysAgo = Annotated[int | None, Option(help="The day for {date}: 0 is today. At first 1.")]
Missed = Annotated[
    str | None, Option(help="Which missed ticks run: skip, latest or all. At first latest.")
]
Overlap = Annotated[
    str | None, Option(help="If a run is unfinished: skip, queue or allow. At first skip.")
]
Settle = Annotated[
    float | None, Option(help="A file modified this recently waits for the next run. At first 60.")
]
Lookback = Annotated[
    str | None,
    Option(metavar="DAYS", help="How far back each tick looks for changes. At first 7d."),
]
Keep = Annotated[
    str | None,
    Option(
        metavar="AGE|RUNS", help="Delete the jobs of older runs: an age as 30d, a count or all."
    ),
]
Strictly = Annotated[
    bool | None, Option(help="Delete even one with the only result of a file that exists.")
]
First = Annotated[str | None, Option("--from", metavar="YYYY-MM-DD", help="The first day.")]
Last = Annotated[str | None, Option("--to", metavar="YYYY-MM-DD", help="The last day, included.")]


class Settings(NamedTuple):
    cron: Cron = None
    after: After = None
    label: Labels = None
    min_score: MinScore = None
    where: Where = None
    tz: Zone = None
    dataset: options.Dataset = None
    days_ago: DaysAgo = None
    missed: Missed = None
    overlap: Overlap = None
    settle_seconds: Settle = None
    lookback: Lookback = None
    keep: Keep = None
    keep_strictly: Strictly = None

    def checked(self, inputs: list[str] | None) -> dict[str, Any]:
        check_dataset_flags(self.dataset or None, None, inputs)
        if self.after and inputs:
            raise UsageError("give either inputs or --after")
        return self._asdict()


@app.command()
@options.with_job_changes
@options.with_group("settings", Settings)
def add(
    name: Name,
    job: options.JobOrGraph,
    inputs: options.Inputs = None,
    *,
    settings: Settings,
    changes: options.JobChanges,
    plugin: options.Plugins = None,
    replace: Annotated[
        bool, Option("--replace", help="Replace one of this name. What is not given stays.")
    ] = False,
    as_json: options.AsJson = False,
) -> None:
    """Check a job, pin its graph and models, and run it at each tick."""
    from skerry.cli.tables import schedule_tables
    from skerry.schema.schedules import ScheduleSpec

    given = settings.checked(inputs)
    use_plugins(plugin)
    spec = ScheduleSpec.parse(name=name, job=describe_job(job, inputs, changes), **given)
    schedule_tables.show_schedule(open_schedules().save(spec, replace=replace), None, as_json)


@app.command()
@options.with_job_changes
@options.with_group("settings", Settings)
def update(
    name: Name,
    inputs: options.Inputs = None,
    *,
    settings: Settings,
    changes: options.JobChanges,
    plugin: options.Plugins = None,
    as_json: options.AsJson = False,
) -> None:
    """Change what is named, for the runs to come. For a new job file, say `add --replace`."""
    from skerry.cli.tables import schedule_tables
    from skerry.schema.schedules import ScheduleChanges

    given = settings.checked(inputs)
    use_plugins(plugin)
    schedules = open_schedules()
    job = changed_keys(schedules.get(name), inputs, changes)
    wanted = ScheduleChanges.parse(job=job, **given)
    if not (job or wanted.given()):
        raise UsageError("say what to change, as in --model better.onnx or --lookback 14d")
    schedule_tables.show_schedule(schedules.revise(name, wanted), None, as_json)


@app.command()
def history(name: Name, as_json: options.AsJson = False) -> None:
    """List a schedule's revisions, and what each changed."""
    from skerry.cli.tables import schedule_tables

    schedules = open_schedules()
    schedule_tables.show_revisions(schedules.get(name), schedules.history(name), as_json)


@app.command()
def rollback(
    name: Name,
    to: Annotated[
        int | None, Option(metavar="REVISION", help="By default, that before the one in force.")
    ] = None,
    rerun: Annotated[bool, Option(help="Run again the days that later revisions computed.")] = True,
    as_json: options.AsJson = False,
) -> None:
    """Go back to an earlier revision, with the models that it pinned."""
    from skerry.cli.tables import schedule_tables

    schedules = open_schedules()
    restored = schedules.rollback(name, to, rerun=rerun)
    schedule_tables.show_schedule(restored, schedules.runs(name, 20), as_json)


@app.command()
def days(
    name: Name, first: First = None, last: Last = None, as_json: options.AsJson = False
) -> None:
    """List a schedule's days, each with the job that is its current answer."""
    from skerry.cli.tables import schedule_tables

    schedule_tables.show_days(open_schedules().days(name, first, last), as_json)


@app.command()
def cancel(name: Name, as_json: options.AsJson = False) -> None:
    """Drop the runs that wait, such as a backfill's. A job that has started goes on."""
    from skerry.cli.tables import schedule_tables

    schedule_tables.show_schedule(open_schedules().cancel(name), None, as_json)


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
    """Stop the ticks, and hold the runs that wait. A job that has started goes on."""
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
    return 3 if any(run.counts.failed or run.state in ("warning", "empty") for run in runs) else 0
