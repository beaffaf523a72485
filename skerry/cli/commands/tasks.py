"""`tasks`."""

from typing import Annotated

from typer import Argument

from skerry.cli import options
from skerry.cli.terminal import print_json


def tasks(
    name: Annotated[str | None, Argument(metavar="[NAME]", help="One task, in full.")] = None,
    as_json: options.AsJson = False,
) -> None:
    """List the ready tasks, with their options, default models and licences."""
    from skerry.cli.tables import task_tables
    from skerry.tasks.registry import all_tasks, find_task

    if name is None:
        (print_json if as_json else task_tables.show_tasks)([task.info() for task in all_tasks()])
    else:
        (print_json if as_json else task_tables.show_task)(find_task(name).info())
