"""The worker processes of `skerry run`.

The first ones are forked as soon as the modules that both sides need are loaded, which saves each
of them a second of imports. OpenVINO, OpenCL, OpenCV's threads and SQLite's locks do not survive a
fork, so any process that is needed after one of them may be in use is spawned.
"""

import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from pathlib import Path

from skerry.schema.job import JobSpec
from skerry.worker.interface.processes import (
    Assignment,
    limit_library_threads,
    load_ahead,
    prepare_to_fork,
    work,
)


class WorkerProcess:
    """It waits for its assignment. It writes to `pipe` whenever it runs out of work."""

    def __init__(
        self,
        method: str = "spawn",
        siblings: Sequence["WorkerProcess"] = (),
        ahead: JobSpec | None = None,
    ) -> None:
        """With `ahead`, it loads what that job needs while it waits."""
        limit_library_threads()
        self.pipe, theirs = multiprocessing.Pipe()
        inherited = [worker.pipe for worker in (*siblings, self)] if method == "fork" else []
        context = multiprocessing.get_context("fork" if method == "fork" else "spawn")
        self.process = context.Process(  # type: ignore[attr-defined]
            target=_serve, args=(theirs, inherited, ahead)
        )
        # Ctrl-C reaches the whole process group, but it is the parent's to handle.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            self.process.start()
        finally:
            theirs.close()
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def assign(self, assignment: Assignment) -> None:
        with suppress(OSError):  # It has died, and will be replaced.
            self.pipe.send((assignment, dict(os.environ)))  # Plugins may have added to it.


def stop(workers: Sequence[WorkerProcess]) -> None:
    for worker in workers:
        worker.process.kill()  # All that matters is in the database.
    for worker in workers:
        worker.process.join()
        worker.pipe.close()


@contextmanager
def standing_by(spec: JobSpec, count: int) -> Iterator[list[WorkerProcess]]:
    """So many forked processes, or none where a fork is not safe."""
    workers: list[WorkerProcess] = []
    try:
        if prepare_to_fork(spec):
            while len(workers) < count and len(list(Path("/proc/self/task").glob("*"))) == 1:
                # A job of one image uses only the first, which on the CPU has no core to spare.
                waits = workers and spec.device == "cpu"
                workers.append(WorkerProcess("fork", workers, None if waits else spec))
        yield workers
    finally:
        stop(workers)


def _serve(pipe: Connection, inherited: Sequence[Connection], ahead: JobSpec | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for end in inherited:  # Or they would stay open after the parent's death.
        end.close()
    if ahead:
        load_ahead(ahead)
    try:
        assignment, environment = pipe.recv()
    except (EOFError, OSError):
        return
    os.environ.update(environment)
    threading.Thread(target=_die_with_parent, args=(pipe,), daemon=True).start()

    def report_idle() -> None:
        with suppress(OSError):
            pipe.send_bytes(b".")

    work(assignment, report_idle)


def _die_with_parent(pipe: Connection) -> None:
    pipe.poll(None)  # Nothing follows the assignment but the end.
    os._exit(1)
