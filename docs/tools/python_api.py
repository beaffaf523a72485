"""The Python API, from the signatures and docstrings of the public names."""

import ast
import enum
import inspect
import re
import textwrap

from pydantic import BaseModel

import skerry
from docs.tools.markup import prose, table
from skerry.client.projects import OwnProject
from skerry.client.schedules import Datasets, Schedules
from skerry.worker.graph.execution.compiled import CompiledGraph
from skerry.worker.media.items import Item

# Public calls hand these out, so they are documented though nobody imports them.
HANDED_OUT = {
    "CompiledGraph": CompiledGraph,
    "Item": Item,
    "Client.datasets": Datasets,
    "Client.schedules": Schedules,
    "Client.project": OwnProject,
}
# These take or give private types.
INTERNAL = {
    "Client.datasets.save",
    "Client.schedules.save",
    "Network.for_input",
    "Network.named_inputs",
}
SECTION = re.compile(r"^(\w+):\n((?:(?: {4}.*)?(?:\n|\Z))+)", re.MULTILINE)
ENTRY = re.compile(r"^(\S[^:\n]*): ", re.MULTILINE)


def _list(rows):
    return "\n".join(f"- {name}: {' '.join(text.split())}" for name, text in rows)


def _section(found):
    title, body = found[1], textwrap.dedent(found[2]).strip()
    if title.startswith("Example"):
        return f"```pycon\n{body}\n```\n\n"
    if title in ("Args", "Attributes", "Raises"):
        _, *cells = ENTRY.split(body)
        rows = [(f"`{n}`", prose(text)) for n, text in zip(cells[::2], cells[1::2], strict=True)]
        if title == "Raises":
            return f"**Raises:** {' '.join(' '.join(': '.join(row).split()) for row in rows)}\n\n"
        return _list(rows) + "\n\n"
    return f"**{title}:** {prose(' '.join(body.split()))}\n\n"


def description(docstring):
    """A docstring in Google's style, as Markdown."""
    return SECTION.sub(_section, inspect.cleandoc(docstring or "") + "\n").strip()


def signature(name, function, *, result=True):
    """As the source spells it: at run time, aliases are expanded, and differently by version."""
    node = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    node.args.args = [each for each in node.args.args if each.arg not in ("self", "cls")]
    tail = f" -> {ast.unparse(node.returns)}" if result and node.returns else ""
    spelt = ast.unparse(node.args).replace("'", '"')
    arguments = [each.replace("=", " = ", 1) for each in re.split(r", (?=\*|\w+: )", spelt)]
    call = f"{name}({', '.join(arguments)}){tail}"
    if len(call) > 88:
        call = "".join([f"{name}(\n", *(f"    {each},\n" for each in arguments), f"){tail}"])
    return f"```py\n{call}\n```"


def _is_ours(thing):
    return getattr(thing, "__module__", "").startswith("skerry")


def _members(cls):
    """Its methods and properties. One without a docstring is no part of the API."""
    for name, member in vars(cls).items():
        getter = getattr(member, "fget", None) or getattr(member, "func", None)
        function = getter or getattr(member, "__func__", member)
        public = name == "__call__" or not name.startswith("_")
        if public and inspect.isfunction(function) and _is_ours(function) and function.__doc__:
            yield name, function, getter is not None


def _fields(cls):
    if issubclass(cls, enum.Enum):
        yield f"Values: {', '.join(f'`{member.value}`' for member in cls)}."
        return
    if issubclass(cls, BaseModel):
        fields = {name: field.description for name, field in cls.model_fields.items()}
    elif issubclass(cls, dict) or cls is Item:
        fields = dict.fromkeys(cls.__annotations__)
    else:
        return
    if described := [(f"`{name}`", prose(text)) for name, text in fields.items() if text]:
        yield _list(described)
    if plain := [f"`{name}`" for name, text in fields.items() if not text]:
        yield f"{'Other fields' if described else 'Fields'}: {', '.join(plain)}."


def entry(name, thing):
    yield f"### {name}"
    if not inspect.isclass(thing):
        yield from (signature(name, thing), description(thing.__doc__))
        return
    init = thing.__init__
    written = _is_ours(init) and not init.__code__.co_filename.startswith("<")
    if written and name in skerry.__all__:
        yield signature(name, init, result=False)
    yield description(thing.__doc__)
    if written and name in skerry.__all__:
        yield description(init.__doc__)
    if "Attributes:" not in thing.__doc__:
        yield from _fields(thing)
    for member, function, is_property in _members(thing):
        if f"{name}.{member}" in INTERNAL:
            continue
        yield f"#### {name}.{member}".replace("__", r"\_\_")
        if not is_property:
            yield signature(member, function)
        yield description(function.__doc__)


def errors(classes):
    rows = [
        (
            f"`{cls.__name__}`",
            f"`{cls.__base__.__name__}`",
            f"`{cls.code}`",
            prose(inspect.cleandoc(cls.__doc__).partition("\n\n")[0]),
        )
        for cls in classes
    ]
    return table(["Error", "Is a", "`code`", "Meaning"], rows)


def _group(thing):
    if thing.__module__.startswith("skerry.client"):
        return "The client"
    if thing.__module__.startswith("skerry.worker") or thing is skerry.Network:
        return "Graphs and media"
    return "Records"


def reference():
    public = {name: getattr(skerry, name) for name in sorted(skerry.__all__)} | HANDED_OUT
    groups, raised = {"Graphs and media": {}, "The client": {}, "Records": {}}, []
    for name, thing in public.items():
        if inspect.isclass(thing) and issubclass(thing, skerry.SkerryError):
            raised.append(thing)
        elif inspect.isclass(thing) or inspect.isfunction(thing):
            groups[_group(thing)][name] = thing
    index, parts = [], []
    for title, things in groups.items():
        if things:
            links = (f"[{name}](#{name.lower().replace('.', '')})" for name in things)
            index.append((title, ", ".join(links)))
            parts += [f"## {title}", *(part for each in things.items() for part in entry(*each))]
    raised.remove(skerry.SkerryError)
    parts += ["## Errors", description(skerry.SkerryError.__doc__), errors(raised)]
    return "\n\n".join([table(["Group", "Names"], index), *filter(None, parts)])
