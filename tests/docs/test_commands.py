"""Every command and flag that the docs show exists."""

import re

import pytest
from typer.main import get_command

from skerry.cli import app
from tests.docs.test_examples import BLOCK, PAGES, ROOT, name_of, prose_of

SKERRY = get_command(app)
QUOTED = re.compile(r"\"[^\"]*\"|'[^']*'")
# Up to the end of the command: a pipe, a comment, a redirection or the like.
CALL = re.compile(r"(?:^|[$(|;&]|\b[A-Z_]+=\S+)\s*skerry +([^|;&#>)\n]*)", re.MULTILINE)
FLAG = re.compile(r"(?<![\w-])--?[a-z][a-z\d-]*")
BENCHMARKS = "".join(path.read_text() for path in (ROOT / "benchmarks").rglob("*.py"))
OF_BENCHMARKS = set(re.findall(r'\badd\w*\(\s*"(--[a-z-]+)"', BENCHMARKS))


def flags_of(command):
    return {"--help"} | {flag for p in command.params for flag in (*p.opts, *p.secondary_opts)}


def commands_under(command):
    yield command
    for each in getattr(command, "commands", {}).values():
        yield from commands_under(each)


def faults_of(call):
    command, words = SKERRY, call.split()
    while words and hasattr(command, "commands") and re.fullmatch(r"[a-z][a-z-]*", words[0]):
        if (name := words.pop(0)) not in command.commands:
            return [f"skerry {call}: no command {name}"]
        command = command.commands[name]
    unknown = [flag for flag in FLAG.findall(" ".join(words)) if flag not in flags_of(command)]
    return [f"skerry {call}: no flag {flag}" for flag in unknown]


def faults_in(shell):
    lines = QUOTED.sub("TEXT", shell.replace("\\\n", " "))
    return [fault for call in CALL.findall(lines) for fault in faults_of(call.strip())]


def spans_of(page):
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose_of(page))]


def test_a_wrong_command_or_flag_is_noticed():
    shell = "A=1 skerry graph frob\nskerry jobs --json \\\n --label x | jq --raw-output  # --no"

    assert [fault.rpartition(": ")[2] for fault in faults_in(shell)] == [
        "no command frob",
        "no flag --label",
    ]


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_commands_and_flags_of_a_page_exist(page):
    blocks = [
        code for info, code in BLOCK.findall(page.read_text()) if info.startswith(("sh", "console"))
    ]
    spans = spans_of(page)
    known = set().union(*map(flags_of, commands_under(SKERRY)))
    if any("bench" in code for code in blocks + spans):
        known |= OF_BENCHMARKS
    alone = [flag for span in spans if span.startswith("--") for flag in FLAG.findall(span)]

    assert [fault for shell in blocks + spans for fault in faults_in(shell)] == []
    assert [flag for flag in alone if flag not in known] == []
