"""`skerry models`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from skerry._internal.terminal import say
from skerry.cli import options

app = typer.Typer(help="List, fetch and remove the models that this machine has cached.")

Models = Annotated[
    list[str],
    typer.Argument(metavar="MODEL...", help="A hub repository, a folder, or a task's name."),
]


@app.callback(invoke_without_command=True)
def _list_by_default(context: typer.Context, as_json: options.AsJson = False) -> None:
    if context.invoked_subcommand is None:
        list_models(as_json)


@app.command("list")
def list_models(as_json: options.AsJson = False) -> None:
    """List the models that are downloaded or converted."""
    from skerry.cli.tables.grid import show_rows
    from skerry.worker.models.cache import cache_folder
    from skerry.worker.models.inventory import cached_models
    from skerry.worker.models.progress import megabytes

    models = cached_models()
    if as_json:
        fields = ("model", "revision", "license", "converted", "bytes")
        print(json.dumps([{name: getattr(m, name) for name in fields} for m in models], indent=2))
    elif not models:
        say("No model is cached yet. To get a task's ahead of time: skerry models fetch detect")
    else:
        rows = (
            (m.model, (m.revision or "")[:7], m.license, ", ".join(m.converted), megabytes(m.bytes))
            for m in models
        )
        show_rows(("Model", "Revision", "Licence", "Converted", "Size"), rows)
        say(f"They are in {cache_folder()}", "dim")


@app.command()
def fetch(models: Models) -> None:
    """Download and convert models now, so that jobs need no hub and do not wait."""
    from skerry.worker.models import inventory

    for model in dict.fromkeys(model for name in models for model in _locations(name)):
        say(f"{inventory.fetch(model)} is ready.")


@app.command()
def remove(models: Models) -> None:
    """Remove what was downloaded and converted for models. A folder of your own stays."""
    from skerry.worker.models import inventory
    from skerry.worker.models.progress import megabytes

    doomed: dict[tuple[str, str | None], inventory.CachedModel] = {}
    for name in models:
        if not (found := [e for model in _locations(name) for e in inventory.matching(model)]):
            raise inventory.not_cached(name)
        doomed |= {(entry.model, entry.revision): entry for entry in found}
    for entry in doomed.values():
        size = megabytes(entry.bytes)
        inventory.remove(entry)
        say(f"Removed {entry.model} ({size}).")


def _locations(name: str) -> list[str]:
    """A task stands for its default models."""
    from skerry.schema.job import anchor_model
    from skerry.tasks.registry import find_task, task_names

    if name in task_names():
        return [default.model for default in find_task(name).models]
    return [anchor_model(name, Path())]
