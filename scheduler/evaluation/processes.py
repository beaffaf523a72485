"""Runs the API's evaluations, a few at a time, and keeps the items of the latest for a while."""

import asyncio
import json
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import threading
import weakref
from collections.abc import Awaitable, Callable, Generator, Hashable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import anyio

from skerry.access.policy import AccessPolicy
from skerry.errors import UnavailableError, cause, error_class
from skerry.scheduler.evaluation import requests

PROGRAM = "skerry.scheduler.evaluation.child"
AT_ONCE, MOST_WAITING = 2, 16
KEPT, KEPT_SECONDS = 8, 600
_POLL_SECONDS = 0.05

Check = Callable[[], Awaitable[None]]  # Raises once the answer is no longer wanted or allowed.


class Answer:
    """A folder, which lasts for as long as someone holds this."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="skerry-evaluation-"))
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)

    def pieces(self) -> Generator[bytes, None, None]:
        with (self.folder / requests.ANSWER).open("rb") as file:
            yield from iter(partial(file.read, 1 << 18), b"")


class Evaluator:
    def __init__(self, database_url: str, artifact_root: str) -> None:
        self._database_url, self._artifact_root = database_url, artifact_root
        self._running = threading.Semaphore(AT_ONCE)
        self._admitted = threading.Semaphore(AT_ONCE + MOST_WAITING)
        self._kept: dict[Hashable, Answer] = {}

    async def ask(self, question: requests.Question, policy: AccessPolicy, check: Check) -> Answer:
        if not self._admitted.acquire(blocking=False):
            raise UnavailableError("too many evaluations are under way. Try again later")
        with ExitStack() as stack:
            stack.callback(self._admitted.release)
            while not self._running.acquire(blocking=False):
                await check()
                await anyio.sleep(_POLL_SECONDS)
            stack.callback(self._running.release)
            try:
                answer = Answer()
                request = requests.Request(question, self._database_url, policy, str(answer.folder))
                status = await self._run(request, check)
            except OSError as error:
                raise UnavailableError(f"cannot start an evaluation: {cause(error)}") from None
        if status:
            why = (
                "ran out of memory, or was killed" if status == -9 else "failed: see the API's log"
            )
            raise UnavailableError(f"the process of this evaluation {why}")
        if (refusal := answer.folder / requests.ERROR).exists():
            code, text = json.loads(refusal.read_text())
            raise error_class(code)(text)
        return answer

    async def _run(self, request: requests.Request, check: Check) -> int:
        path = os.pathsep.join(filter(None, sys.path))
        settings = {"SKERRY_ARTIFACTS": self._artifact_root, "OPENBLAS_NUM_THREADS": "1"}
        process = await anyio.open_process(
            [sys.executable, "-P", "-m", PROGRAM],
            stdin=subprocess.PIPE,  # It closes when this process ends, however that is.
            stdout=subprocess.DEVNULL,
            stderr=None,
            env=os.environ | settings | {"PYTHONPATH": path},
        )
        async with process:
            try:
                assert process.stdin is not None
                with suppress(anyio.BrokenResourceError):  # Its status will tell.
                    await process.stdin.send(pickle.dumps(request))
                while process.returncode is None:
                    await check()
                    await anyio.sleep(_POLL_SECONDS)
                return process.returncode
            finally:
                with suppress(ProcessLookupError):
                    process.kill()

    def kept(self, key: Hashable) -> Answer | None:
        return self._kept.get(key)

    def keep(self, key: Hashable, answer: Answer) -> None:
        self._kept.pop(key, None)
        self._kept[key] = answer
        for old in list(self._kept)[:-KEPT]:
            del self._kept[old]
        asyncio.get_running_loop().call_later(KEPT_SECONDS, self._expire, key, answer.folder)

    def _expire(self, key: Hashable, folder: Path) -> None:
        if (answer := self._kept.get(key)) and answer.folder == folder:
            del self._kept[key]

    def forget(self) -> None:
        self._kept.clear()
