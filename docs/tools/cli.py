"""The commands and their options, as `--help` has them."""

import inspect
import re
from collections import Counter, defaultdict

from typer import Context
from typer.main import get_command

from docs.tools.markup import prose, table
from skerry.cli import app

COMMON = 3  # What so many commands share is described once.


def leaves(command, path):
    if not hasattr(command, "commands"):
        yield path, command
    for name, child in getattr(command, "commands", {}).items():
        yield from leaves(child, f"{path} {name}")


def spelling(param):
    if param.param_type_name == "argument":
        return param.metavar or param.name.upper()
    flags = ", ".join([*param.opts, *param.secondary_opts])
    value = param.metavar or param.opts[0].lstrip("-").upper().replace("-", "_")
    return flags if param.is_flag else f"{flags} {value}"


def meaning(param, command):
    notes = [prose(param.help)]
    shown = " ".join(param.get_help_record(Context(command))[:1])
    if choices := re.search(r"\w+(\|\w+)+", shown):
        notes.append(f"One of `{choices[0].replace('|', '`, `')}`.")
    if param.multiple and "repeat" not in notes[0].lower():
        notes.append("Repeatable.")
    if param.default not in (None, False, "", (), []):
        notes.append(f"Default: `{param.default}`.")
    return " ".join(notes)


def rows_of(command):
    return [(f"`{spelling(p)}`", meaning(p, command)) for p in command.params if not p.hidden]


def section(path, command, common):
    arguments = [spelling(param) for param in command.params if param.param_type_name == "argument"]
    rows = rows_of(command)
    yield f"### {path}"
    if arguments:
        yield f"`{' '.join([path, *arguments])}`"
    yield prose(inspect.cleandoc(command.help))
    if own := [row for row in rows if row not in common]:
        yield table(["Argument", "Meaning"], own)
    if shared := [row[0].split()[0].strip("`") for row in rows if row in common and "--" in row[0]]:
        yield f"[Common options](#common-arguments): `{'`, `'.join(shared)}`."


def commands():
    panels = defaultdict(list)
    for name, command in get_command(app).commands.items():
        panels[command.rich_help_panel] += leaves(command, f"skerry {name}")
    uses = Counter(row for found in panels.values() for _, each in found for row in rows_of(each))
    common = [row for row, count in uses.items() if count >= COMMON]
    common.sort(key=lambda row: ("--" in row[0], row))
    index, parts = [], ["## Common arguments", table(["Argument", "Meaning"], common)]
    for panel, found in panels.items():
        links = (f"[{path.partition(' ')[2]}](#{path.replace(' ', '-')})" for path, _ in found)
        index.append((panel, ", ".join(links)))
        parts += [f"## {panel}", *(part for leaf in found for part in section(*leaf, common))]
    return "\n\n".join([table(["To", "Use"], index), *parts])
