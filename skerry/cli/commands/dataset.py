"""`skerry dataset`."""

from typing import TYPE_CHECKING, Annotated

import typer

from skerry.cli import options
from skerry.cli.terminal import say
from skerry.errors import UsageError

if TYPE_CHECKING:
    from skerry.client import schedules as remote
    from skerry.scheduler.schedules import managing
    from skerry.schema.job import JobSpec

app = typer.Typer(no_args_is_help=True, help="Name sets of inputs, for schedules and jobs.")

Name = Annotated[str, typer.Argument(metavar="NAME", help="The dataset's name.")]
Patterns = list[str] | None


def open_datasets() -> "remote.Datasets | managing.Datasets":
    """Through the service if there is one, else straight in the database."""
    from skerry.schema.settings import Settings

    settings = Settings.load()
    if settings.service_url():
        from skerry.client import Client

        return Client().datasets
    from skerry.scheduler.schedules.managing import Datasets
    from skerry.storage.db.database import Database

    return Datasets(Database(settings.database()))


def check_dataset_flags(name: str | None, day: str | None, inputs: list[str] | None) -> None:
    if name is None and day is not None:
        raise UsageError("--day goes with --dataset")
    if name is not None and inputs:
        raise UsageError("give either inputs or --dataset")


def on_dataset(
    job: "JobSpec",
    name: str | None,
    day: str | None,
    inputs: list[str] | None,
    *,
    to_run: bool = True,
) -> "JobSpec":
    """The job as `--dataset` and `--day` change it. Unless it is `to_run`, URLs may be cut."""
    check_dataset_flags(name, day, inputs)
    if name is None:
        return job
    from skerry.access.urls import is_remote
    from skerry.schema.date_templates import expand, is_dated
    from skerry.schema.schedules import DatasetSpec, RunRequest

    found, wanted = open_datasets().get(name), RunRequest.parse(day=day).day
    if wanted is None and is_dated(found.inputs):
        raise UsageError(f"the dataset {name} has a {{date}}, so say --day YYYY-MM-DD")
    if to_run and any(is_remote(each) and each.endswith("?...") for each in found.inputs):
        raise UsageError(f"the dataset {name} has a URL with a secret, which only the service gets")
    listed = expand(found.inputs, wanted, wanted) if wanted else found.inputs
    patterns = {"include": found.include, "exclude": found.exclude}
    return DatasetSpec.parse(name=name, inputs=listed, **patterns).applied_to(job)


@app.command()
def add(
    name: Name,
    inputs: Annotated[
        list[str],
        typer.Argument(metavar="INPUT...", help="As a job's, with {date} or {date:%Y/%m/%d}."),
    ],
    include: Annotated[
        Patterns, typer.Option(metavar="PATTERN", help="Only what matches. Repeatable.")
    ] = None,
    exclude: Annotated[
        Patterns, typer.Option(metavar="PATTERN", help="Nothing that matches. Repeatable.")
    ] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Replace one of this name.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Name a set of inputs."""
    from skerry.cli.tables import schedule_tables
    from skerry.schema.schedules import DatasetSpec

    spec = DatasetSpec.parse(name=name, inputs=inputs, include=include, exclude=exclude)
    schedule_tables.show_dataset(open_datasets().save(spec, replace=replace), as_json)


@app.command("list")
def list_datasets(as_json: options.AsJson = False) -> None:
    """List the datasets."""
    from skerry.cli.tables import schedule_tables

    schedule_tables.show_datasets(open_datasets().all(), as_json)


@app.command()
def show(name: Name, as_json: options.AsJson = False) -> None:
    """Show a dataset, and the schedules that use it."""
    from skerry.cli.tables import schedule_tables

    schedule_tables.show_dataset(open_datasets().get(name), as_json)


@app.command()
def remove(name: Name) -> None:
    """Remove a dataset that no schedule uses. Its files stay."""
    open_datasets().remove(name)
    say(f"Removed the dataset {name}")
