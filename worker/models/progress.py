"""Tells whoever waits for a model what is being done: on the terminal, or in a job's notice."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

_LOG_EVERY_SECONDS = 10

# It is given the text, and whether this process does the work or only waits for another that does.
# It is called several times a second, and may raise to stop the work.
Listener = Callable[[str, bool], None]
_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def report(text: str, *, own: bool = True) -> None:
    if listener := _listener.get():
        listener(text, own)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def shown() -> Iterator[None]:
    """Show reports on standard error, unless someone listens already."""
    with ExitStack() as stack:
        if _listener.get() is None:
            stack.enter_context(listening(_Terminal(stack)))
        yield


class _Terminal:
    """A live line on a terminal, and a line now and then in a log."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack, self._logged = stack, -float("inf")
        self._update: Callable[..., None] | None = None

    def __call__(self, text: str, own: bool) -> None:
        from rich.text import Text

        from skerry._internal.terminal import console, plain, say

        if (stderr := console(stderr=True)).is_terminal:
            self._update = self._update or self._stack.enter_context(stderr.status("")).update
            self._update(Text(plain(text)))
        elif time.monotonic() - self._logged > _LOG_EVERY_SECONDS:
            self._logged = time.monotonic()
            say(text)


def megabytes(size: int) -> str:
    return f"{size / 1e6:,.{0 if size >= 1e7 else 1}f} MB"
