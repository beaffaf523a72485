"""The contenders as the referee sees them: warm, and frozen except in their own turn."""

import json
import select
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import pyarrow.parquet

import skerry
from benchmarks.peers.agreement import Answers
from benchmarks.service import EXAMPLES

ROOT = EXAMPLES.parent
SETTLING_SECONDS = 0.2  # In which a thawed contender runs its overdue timers.
PATIENCE_SECONDS = 300


class ContenderError(Exception):
    pass


@dataclass(frozen=True)
class Turn:
    asked: float
    began: float  # When it took up the first item.
    ended: float  # When the last result was written.
    items: int
    answers: Answers
    reused: int = 0


def _family(root: psutil.Process) -> list[psutil.Process]:
    with suppress(psutil.NoSuchProcess):
        return [root, *root.children(recursive=True)]
    return []


def freeze(root: psutil.Process) -> None:
    for process in _family(root):
        # Redis stays up, or its clients' requests would time out. Idle, it costs next to nothing.
        with suppress(psutil.NoSuchProcess):
            if "redis" not in process.name():
                process.suspend()


def thaw(root: psutil.Process) -> None:
    for process in _family(root):
        with suppress(psutil.NoSuchProcess):
            process.resume()


@contextmanager
def _awake(root: psutil.Process) -> Iterator[None]:
    thaw(root)
    try:
        time.sleep(SETTLING_SECONDS)
        yield
    finally:
        freeze(root)


def command(python: Path | str, program: str, options: dict[str, Any]) -> list[str]:
    module = f"benchmarks.peers.contenders.{program}"
    return [str(python), "-m", module, json.dumps(options, default=str)]


def read_answers(folder: Path) -> Answers:
    texts = [path.read_text() for path in folder.glob("*.jsonl")]
    for path in folder.glob("*.parquet"):
        texts += pyarrow.parquet.read_table(path)["rows"].to_pylist()
    rows = [json.loads(line) for text in texts for line in text.splitlines()]
    return {(Path(row["source"]).name, row["frame"]): row["outputs"] for row in rows}


class Peer:
    """A program of `contenders/`, which starts at its first turn."""

    def __init__(self, arguments: list[str], scratch: Path) -> None:
        self._arguments, self._scratch = arguments, scratch
        self._process: psutil.Popen | None = None

    def turn(self, files: Path) -> Turn:
        if self._process is None:
            pipe = subprocess.PIPE
            self._process = psutil.Popen(
                self._arguments, cwd=ROOT, stdin=pipe, stdout=pipe, text=True
            )
            self._answer()
        with tempfile.TemporaryDirectory(dir=self._scratch) as out:
            with _awake(self._process):
                request = json.dumps({"files": str(files), "out": out})
                print(request, file=self._process.stdin, flush=True)
                times = self._answer()
            answers = read_answers(Path(out))
        times.setdefault("items", len(answers) or len(list(files.iterdir())))
        return Turn(**times, answers=answers)

    def _answer(self) -> dict[str, Any]:
        if not select.select([self._process.stdout], [], [], PATIENCE_SECONDS)[0]:
            raise ContenderError(f"it gave no answer in {PATIENCE_SECONDS} s")
        if not (line := self._process.stdout.readline()):
            raise ContenderError("it ended early; its message is above")
        return json.loads(line)

    def close(self) -> None:
        if self._process is not None:
            for process in _family(self._process):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            self._process.wait()


class Job:
    """One kind of job for the service. No lease is held between turns, so freezing is safe."""

    def __init__(self, up: psutil.Process, document: dict[str, Any]) -> None:
        self._up, self._document = up, document

    def turn(self, files: Path, *, force: bool = True) -> Turn:
        with _awake(self._up), skerry.Client() as client:
            asked = time.time()
            try:
                job = client.submit(self._document, files, force=force, upload="never")
                job = client.wait(job, progress=False)
            except skerry.SkerryError as error:
                raise ContenderError(str(error)) from None
            if job.state != "succeeded" or job.counts.failed or (force and job.counts.reused):
                raise ContenderError(f"its job {job.state}, with {job.counts}: {job.error}")
            rows = list(client.results(job))
        answers = {(Path(row["source"]).name, row["frame"]): row["outputs"] for row in rows}
        began, ended = job.started_at.timestamp(), job.finished_at.timestamp()
        return Turn(asked, began, ended, job.counts.ok, answers, job.counts.reused)

    def close(self) -> None:
        """The service outlives its jobs."""


def skerry_command(*arguments: Path | str) -> list[str]:
    return [str(Path(sys.executable).with_name("skerry")), *map(str, arguments)]
