"""The worker processes of `skerry run`.

The first ones are forked as soon as the modules that both sides need are loaded, which saves each
of them a second of imports. OpenVINO, OpenCL, OpenCV's threads and SQLite's locks do not survive a
fork, so any process that is needed after one of them may be in use is spawned.
"""

import logging
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, NoReturn

from skerry._internal.gc_freeze import frozen_objects
from skerry.errors import SkerryError, UnavailableError
from skerry.schema.devices import parse_device
from skerry.schema.job import JobSpec
from skerry.worker.machine.cores import limit_library_threads, pin, usable_threads

if TYPE_CHECKING:
    from skerry.schema.records import Job
    from skerry.schema.settings import Settings

log = logging.getLogger(__name__)

POLL_SECONDS = 0.05
_SHARED = (
    "sqlalchemy.dialects.sqlite",
    "skerry.schema.settings",
    "skerry.storage.queue.commits",
    "skerry.worker.backends",
    "skerry.worker.graph.builder",
    "skerry.worker.graph.compiler",
)
_UNSAFE_TO_FORK = {"cv2", "openvino", "onnxruntime", "sqlite3", "psycopg"}


class Orders(NamedTuple):
    settings: "Settings"
    name: str
    job: "Job"
    cores: Sequence[int]
    processes: int


class Hand:
    """A process that waits for its orders. It writes to `pipe` whenever it runs out of work."""

    def __init__(
        self, method: str = "spawn", elders: Sequence["Hand"] = (), ahead: JobSpec | None = None
    ) -> None:
        """With `ahead`, it loads what that job needs while it waits."""
        limit_library_threads()
        self.pipe, theirs = multiprocessing.Pipe()
        inherited = [hand.pipe for hand in (*elders, self)] if method == "fork" else []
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

    def give(self, orders: Orders) -> None:
        with suppress(OSError):  # It has died, and will be replaced.
            self.pipe.send((orders, dict(os.environ)))  # Plugins may have added to it.


def dismiss(hands: Sequence[Hand]) -> None:
    for hand in hands:
        hand.process.kill()  # All that matters is in the database.
    for hand in hands:
        hand.process.join()
        hand.pipe.close()


@contextmanager
def standing_by(spec: JobSpec, count: int) -> Iterator[list[Hand]]:
    """So many forked processes, or none where a fork is not safe."""
    hands: list[Hand] = []
    try:
        if sys.platform == "linux" and _UNSAFE_TO_FORK.isdisjoint(sys.modules):
            limit_library_threads()
            with frozen_objects(), _hashing_models(spec):
                for module in _SHARED:
                    import_module(module)
            while len(hands) < count and len(list(Path("/proc/self/task").glob("*"))) == 1:
                # A job of one photo uses only the first, which on the CPU has no core to spare.
                waits = hands and spec.device == "cpu"
                hands.append(Hand("fork", hands, None if waits else spec))
        yield hands
    finally:
        dismiss(hands)


@contextmanager
def _hashing_models(spec: JobSpec) -> Iterator[None]:
    """On a core that the imports leave idle. Forked processes inherit the remembered digests."""
    from skerry.worker.models.files import locate

    def hash_all() -> None:
        for network in spec.networks.values():
            with suppress(OSError, SkerryError):  # The job meets the same fault.
                if "://" not in network.model and Path(network.model).is_file():
                    locate(network.model, None)

    thread = threading.Thread(target=hash_all, daemon=True)
    thread.start()
    yield
    thread.join()
    while Path(f"/proc/self/task/{thread.native_id}").exists():  # It outlives `join` by a moment.
        time.sleep(0.001)


def _serve(pipe: Connection, inherited: Sequence[Connection], ahead: JobSpec | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for end in inherited:  # Or they would stay open after the parent's death.
        end.close()
    if ahead:
        _load_ahead(ahead)
    try:
        orders, environment = pipe.recv()
    except (EOFError, OSError):
        return
    os.environ.update(environment)
    threading.Thread(target=_die_with_parent, args=(pipe,), daemon=True).start()
    _work(pipe, *orders)


def _load_ahead(spec: JobSpec) -> None:
    """It starts no runtime, as one would size its threads before this process has its cores."""
    with frozen_objects(), suppress(ImportError, SkerryError):  # The job meets the same fault.
        from skerry.worker.graph.ir.catalog import built_in_ops, import_all
        from skerry.worker.models.files import is_exported_program

        import_module("skerry.worker.jobs.runner")
        built_in_ops()
        import_all("skerry.worker.backends.cpu")
        for network in spec.networks.values():
            if is_exported_program(network.model):
                import_module("torch")
            elif spec.device == "cpu" and network.backend in (None, "openvino"):
                import_all("skerry.worker.backends.openvino.lowerings")


def _work(
    pipe: Connection,
    settings: "Settings",
    name: str,
    job: "Job",
    cores: Sequence[int],
    processes: int,
) -> NoReturn:
    pin(cores)
    with frozen_objects():
        from skerry.worker.jobs.runner import Runner  # Never in the parent.

    runner, worked = None, False
    threads = usable_threads(cores, processes)
    while True:
        try:
            runner = runner or Runner(settings, name, parse_device(job.device), threads)
            if runner.run_next(job_id=job.id) is not None:
                worked = True
                continue
            if worked:
                worked = False
                with suppress(OSError):
                    pipe.send_bytes(b".")
            time.sleep(POLL_SECONDS)
        except UnavailableError as error:
            if runner is None:  # After that, the job's notice says why it waits.
                log.warning("waiting: %s", error)
            time.sleep(1)


def _die_with_parent(pipe: Connection) -> None:
    pipe.poll(None)  # Nothing follows the orders but the end.
    os._exit(1)
