"""Writing to a terminal, where a user's text must stay text."""

import functools
import re

from rich.console import Console

_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")


@functools.cache
def console(*, stderr: bool = False) -> Console:
    made = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not made.is_terminal:
        made.width = 500  # Nobody wants a log or a pipe wrapped at 80 columns.
    return made


def plain(text: object) -> str:
    """Spell out control characters, so that a file's name cannot drive the terminal."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], str(text))


def say(message: str, style: str | None = None) -> None:
    """Messages go to standard error; standard output is for results."""
    console(stderr=True).print(
        "\n".join(map(plain, message.split("\n"))), style=style, soft_wrap=True
    )
