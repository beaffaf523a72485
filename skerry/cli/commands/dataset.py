"""`skerry dataset`."""

from typing import Annotated

import typer

from skerry._internal.terminal import say
from skerry.cli import options
from skerry.cli.readers import open_datasets

app = typer.Typer(no_args_is_help=True, help="Name sets of inputs, for schedules and jobs.")

Name = Annotated[str, typer.Argument(metavar="NAME", help="The dataset's name.")]
Patterns = list[str] | None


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
