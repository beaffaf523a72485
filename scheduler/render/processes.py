"""Child processes that decode, so that a file which crashes or hangs costs only its own image."""

import os
import subprocess
import sys
import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection, Pipe
from typing import Any

from skerry.errors import SkerryError, UnavailableError, cause
from skerry.worker.interface.items import UnshowableError

PROGRAM = "skerry.scheduler.render.child"
START_SECONDS = 60


class DecoderLostError(UnshowableError):
    """The process died or ran out of time while it had a request."""


class NoDecoderError(UnavailableError):
    """No process could be started, which is no file's fault."""


class Child:
    """One process, started when it is needed, and again after it has ended. For one thread."""

    def __init__(self, artifact_root: str, seconds: float, program: str | None = None) -> None:
        self._artifact_root, self._seconds, self._program = artifact_root, seconds, program
        self._running: tuple[subprocess.Popen[bytes], Connection] | None = None

    def ask(self, request: object, name: str) -> Any:
        if self._running and self._running[0].poll() is not None:
            self.close()
        line = self._running[1] if self._running else self._start()
        try:
            line.send(request)
            answer = line.recv() if line.poll(self._seconds) else None
            fault = f"it was not decoded within {self._seconds:g} seconds"
        except (EOFError, OSError):
            answer, fault = None, "it crashed its decoder"
        if answer is None:
            self.close()
            raise DecoderLostError(f"cannot show {name}: {fault}")
        if isinstance(answer, SkerryError):
            raise answer
        return answer

    def close(self) -> None:
        running, self._running = self._running, None
        if running:
            with running[0], running[1]:
                running[0].kill()

    def _start(self) -> Connection:
        ours, theirs = Pipe()
        path = os.pathsep.join(filter(None, sys.path))
        settings = {"SKERRY_ARTIFACTS": self._artifact_root, "OPENBLAS_NUM_THREADS": "1"}
        command = [sys.executable, "-P", "-m", self._program or PROGRAM]
        try:
            with theirs:
                # Not multiprocessing's own start, which would run the caller's main script again.
                process = subprocess.Popen(
                    [*command, str(theirs.fileno()), str(self._seconds)],
                    stdin=subprocess.PIPE,  # It closes when this process ends, however that is.
                    stdout=subprocess.DEVNULL,
                    pass_fds=[theirs.fileno()],
                    env=os.environ | settings | {"PYTHONPATH": path},
                )
            self._running = process, ours
            if not ours.poll(START_SECONDS):
                raise TimeoutError("it took too long")
            ours.recv()
        except (EOFError, OSError) as error:
            self.close()
            ours.close()
            raise NoDecoderError(f"cannot start a process to decode: {cause(error)}") from None
        return ours


class Pool:
    """Sends a file's requests to one child, which has it open and leaves the others free."""

    def __init__(self, artifact_root: str, size: int, seconds: float) -> None:
        self._children = [Child(artifact_root, seconds) for _ in range(size)]
        self._last: dict[Child, Hashable] = {}
        self._busy: set[Child] = set()
        self._changed = threading.Condition()

    @contextmanager
    def child_for(self, file: Hashable) -> Iterator[Child]:
        with self._changed:
            while (child := self._choose(file)) is None:
                self._changed.wait()
            self._busy.add(child)
            self._last[child] = file
        try:
            yield child
        finally:
            with self._changed:
                self._busy.remove(child)
                self._changed.notify_all()

    def close(self) -> None:
        """A child that is at work ends with this process."""
        with self._changed:
            for child in set(self._children) - self._busy:
                child.close()

    def _choose(self, file: Hashable) -> Child | None:
        fitting = [child for child in self._children if self._last.get(child) == file]
        return next((child for child in fitting or self._children if child not in self._busy), None)
