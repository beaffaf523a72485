"""`skerry workers`."""

from typing import Annotated

import typer

from skerry._internal.terminal import say
from skerry.cli import options, readers
from skerry.cli.terminal import print_json

app = typer.Typer()

Name = Annotated[
    str, typer.Argument(metavar="NAME", help="A worker's name, or a host's for all its workers.")
]


@app.callback(invoke_without_command=True)
def workers(context: typer.Context, as_json: options.AsJson = False) -> None:
    """List the live workers with their jobs, and the work in each queue."""
    if context.invoked_subcommand:
        return
    from skerry.cli.tables import job_tables

    reader = readers.open_reader()
    alive, queues = reader.workers(), reader.queues()
    if as_json:
        report = {
            "workers": [worker.model_dump(mode="json") for worker in alive],
            "queues": [queue.model_dump(mode="json") for queue in queues],
        }
        print_json(report)
    else:
        job_tables.show_workers(alive)
        job_tables.show_queues(queues)


@app.command()
def drain(name: Name) -> None:
    """Have a worker hand its work back and take no more."""
    for worker in readers.open_reader().drain_workers(name):
        say(f"{worker.name} takes no more work. To undo: skerry workers resume {worker.name}")


@app.command()
def resume(name: Name) -> None:
    """Have a drained worker take work again."""
    for worker in readers.open_reader().resume_workers(name):
        say(f"{worker.name} takes work again.")
