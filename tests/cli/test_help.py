"""What `--help` and a mistyped key say."""

import re

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from skerry.cli import app
from skerry.errors import JobError
from skerry.schema.job import JobSpec


def commands(command, path=()):
    yield path, command
    for name, each in getattr(command, "commands", {}).items():
        yield from commands(each, (*path, name))


def test_no_help_shows_a_python_type_or_hides_an_option():
    for path, command in commands(get_command(app)):
        shown = CliRunner().invoke(app, [*path, "--help"], env={"COLUMNS": "200"}).output

        assert "Usage:" in shown
        assert not re.findall(r"<(?:bool|str|int|float|path|list|datetime)\b", shown), path
        assert not [param.name for param in command.params if param.hidden]


@pytest.mark.parametrize(
    ("key", "hint"),
    [
        ("owner", None),
        ("notes", None),
        ("author", None),
        ("page", "pages"),
        ("imputs", "inputs"),
        ("grpah", "graph"),
        ("network", "networks"),
        ("timeout", "item_timeout"),
    ],
)
def test_an_unknown_key_gets_a_hint_only_if_it_is_like_a_known_one(key, hint):
    with pytest.raises(JobError, match="unknown key") as raised:
        JobSpec.parse({"graph": "graph.json", key: ["a"]})

    found = str(raised.value).partition("did you mean")[2]
    assert hint in found if hint else not found
