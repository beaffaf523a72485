"""The command line. Commands import what they need when they run, so that `--help` is instant."""

import sys
from typing import Annotated, Any

import typer

from skerry._internal.terminal import say
from skerry._internal.version import __version__
from skerry.cli.commands import (
    control,
    database,
    dataset,
    diff,
    evaluate,
    graph,
    jobs,
    machine,
    models,
    projects,
    run,
    schedule,
    schedule_results,
    search,
    service,
    tasks,
    token,
    totals,
    tune,
    workers,
)
from skerry.cli.options import PlainHelp
from skerry.cli.terminal import outlast_readers
from skerry.errors import SkerryError, explaining_disks


class _Commands(PlainHelp):
    def invoke(self, ctx: Any) -> Any:
        """People write a task's option as a flag, as other tools have it."""
        try:
            return super().invoke(ctx)
        except Exception as error:  # Typer does not export the class of an unknown option.
            refusal: Any = error
            flag = getattr(refusal, "option_name", "")
            params = refusal.ctx.command.params if flag.startswith("--") and refusal.ctx else ()
            if hasattr(refusal, "possibilities") and any("--set" in p.opts for p in params):
                refusal.message += f". For a task's option, say --set {flag[2:]}=VALUE"
            raise


app = typer.Typer(
    cls=_Commands, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)

for panel, members in {
    "Run jobs": (run.run, run.submit, tasks.tasks, tune.tune),
    "Follow jobs": (
        jobs.jobs,
        jobs.status,
        jobs.results,
        totals.totals,
        service.view,
        diff.diff,
        evaluate.eval,
    ),
    "Ask jobs": (search.search, search.duplicates),
    "Manage jobs": (control.cancel, control.retry, control.delete, control.gc),
    "Run the service": (service.up, service.worker, service.api, service.beat, service.flower),
    "Back up": (database.backup, database.restore),
    "Inspect": (projects.audit, machine.devices, machine.doctor),
}.items():
    for command in members:
        app.command(rich_help_panel=panel)(command)
schedule.app.command()(schedule_results.diff)
app.add_typer(schedule.app, name="schedule", rich_help_panel="Run jobs")
app.add_typer(dataset.app, name="dataset", rich_help_panel="Run jobs")
app.add_typer(models.app, name="models", rich_help_panel="Run jobs")
app.add_typer(token.app, name="token", rich_help_panel="Run the service")
app.add_typer(projects.app, name="project", rich_help_panel="Run the service")
app.add_typer(projects.uploads, name="uploads", rich_help_panel="Manage jobs")
app.add_typer(database.app, name="db", rich_help_panel="Run the service")
app.add_typer(workers.app, name="workers", rich_help_panel="Inspect")
app.add_typer(graph.app, name="graph", rich_help_panel="Inspect")
# With no service these work on the database, where they see only the project `default`.
_IN_DEFAULT = {"schedule", "dataset"} | {
    each.name or getattr(each.callback, "__name__", "")
    for each in app.registered_commands
    if each.rich_help_panel in ("Follow jobs", "Ask jobs", "Manage jobs")
}


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"skerry {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Run computer-vision graphs over datasets of images and videos, and lose nothing."""
    if context.invoked_subcommand in _IN_DEFAULT:
        from skerry.access.projects import DEFAULT, Actor, acting

        context.with_resource(acting(Actor(DEFAULT)))


def main() -> None:
    outlast_readers()
    try:
        with explaining_disks():
            app(prog_name="skerry")
    except SkerryError as error:
        say(f"{error.code}: {error}", style="red")
        sys.exit(error.exit_status)
