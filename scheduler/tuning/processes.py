"""Keeps each trial in a pinned process, so that a crash costs only its own figures."""

import multiprocessing
import signal
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from skerry.errors import SkerryError, cause
from skerry.worker.interface.processes import pin


class TrialFailed(Exception):
    """Its text is a line for the table."""


class TrialProcess:
    def __init__(self, cores: Sequence[int], *arguments: Any) -> None:
        """`arguments` are those of `Trial`."""
        spawning = multiprocessing.get_context("spawn")
        self._pipe, theirs = spawning.Pipe()
        self._process = spawning.Process(target=_serve, args=(theirs, cores, arguments))
        self._process.start()
        theirs.close()

    def call(self, method: str, *arguments: Any) -> Any:
        try:
            self._pipe.send((method, arguments))
            problem, answer = self._pipe.recv()
        except (EOFError, OSError):
            self._process.join()
            raise TrialFailed(_death(self._process.exitcode or 0)) from None
        if problem is not None:
            raise TrialFailed(problem)
        return answer

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()


def _death(status: int) -> str:
    if status == -signal.SIGALRM:
        return "it hung, and was ended after `item_timeout`"
    return f"it crashed ({signal.strsignal(-status) if status < 0 else f'exit status {status}'})"


def _serve(pipe: Connection, cores: Sequence[int], setup: Sequence[Any]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    pin(cores)
    from skerry.worker.interface.tuning.trial import Trial  # After pinning.

    trial = None
    with suppress(EOFError, OSError):  # The parent is gone.
        while True:
            method, arguments = pipe.recv()
            reply: tuple[str | None, Any]
            try:
                trial = trial or Trial(*setup)
                reply = None, getattr(trial, method)(*arguments)
            except Exception as error:
                reply = str(error) if isinstance(error, SkerryError) else cause(error), None
            signal.setitimer(signal.ITIMER_REAL, 0)
            pipe.send(reply)
