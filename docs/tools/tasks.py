"""The ready tasks, as they describe themselves."""

from docs.tools.markup import prose, table
from skerry.tasks.registry import all_tasks


def _option(name, option):
    default = option.get("default")
    return f"`{name}`", "" if default is None else f"`{default}`", prose(option["description"])


def _network(network):
    name = network.model.removeprefix("hf://").partition("@")[0]
    return f"`{network.tag}`", f"`{name}` {network.when}", network.license


def _entry(task):
    yield f"## {task.name}"
    yield f"{task.summary} It gives {', '.join(f'`{name}`' for name in task.outputs)}."
    yield "\n".join(["```sh", *task.examples, "```"])
    if options := task.options["properties"]:
        yield table(["Option", "Default", "Meaning"], (_option(*each) for each in options.items()))
    yield table(["Tag", "Default model", "Licence"], map(_network, task.networks))


def reference():
    return "\n\n".join(part for task in all_tasks() for part in _entry(task.info()))
