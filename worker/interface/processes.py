"""Prepares, runs and watches over worker processes. Importing it loads nothing heavy."""

import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, NoReturn

from skerry._internal.gc_freeze import frozen_objects
from skerry._internal.terminal import say
from skerry.errors import SkerryError, UnavailableError
from skerry.schema.devices import parse_device
from skerry.schema.job import TASKS_MODEL, JobSpec, Network
from skerry.worker.interface.functions import load_functions
from skerry.worker.machine.cores import allowed_cores as allowed_cores
from skerry.worker.machine.cores import limit_library_threads as limit_library_threads
from skerry.worker.machine.cores import memory_notice, share_for, usable_threads
from skerry.worker.machine.cores import pin as pin
from skerry.worker.machine.cores import share_cores as share_cores
from skerry.worker.process.liveness import LivenessFile as LivenessFile

if TYPE_CHECKING:
    from skerry.schema.records import Job
    from skerry.schema.settings import Settings
    from skerry.storage.db.database import Database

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
# Only a connection is unsafe, and not `sqlite3` itself, which other libraries import too.
_UNSAFE_TO_FORK = {"cv2", "openvino", "onnxruntime", "skerry.storage.db.database"}


class Assignment(NamedTuple):
    """What one of a job's local processes is to do."""

    settings: "Settings"
    name: str
    job: "Job"
    cores: Sequence[int]
    processes: int
    functions: Path | None  # What `pack_functions` wrote for its graph.


def shares_for(spec: JobSpec, cpus: str | None, processes: int | None) -> Sequence[Sequence[int]]:
    """The cores of each of a job's local processes. Says so if memory allows fewer than usual."""
    kind = parse_device(spec.device).kind
    shares = share_for(kind, cpus, processes)
    if notice := memory_notice(kind, shares, processes):
        say(notice)
    return shares


def prepare_to_fork(spec: JobSpec) -> bool:
    """Load what a parent and its workers both need. Returns False where a fork is not safe."""
    if sys.platform != "linux" or not _UNSAFE_TO_FORK.isdisjoint(sys.modules):
        return False
    limit_library_threads()
    with frozen_objects(), _hashing_models(spec):
        for module in _SHARED:
            import_module(module)
    return True


@contextmanager
def _hashing_models(spec: JobSpec) -> Iterator[None]:
    """On a core that the imports leave idle. Forked processes inherit the remembered digests."""
    from skerry.worker.models.files import locate

    def hash_all() -> None:
        for network in spec.networks.values():
            with suppress(OSError, SkerryError):  # The job meets the same fault.
                if "://" not in network.model and Path(network.model).is_file():
                    locate(network.model)

    thread = threading.Thread(target=hash_all, daemon=True)
    thread.start()
    yield
    thread.join()
    while Path(f"/proc/self/task/{thread.native_id}").exists():  # It outlives `join` by a moment.
        time.sleep(0.001)


def load_ahead(spec: JobSpec) -> None:
    """It starts no runtime, as one would size its threads before this process has its cores."""
    with frozen_objects(), suppress(ImportError, SkerryError):  # The job meets the same fault.
        from skerry.worker.backends.devices import open_ahead
        from skerry.worker.backends.placement import import_ahead
        from skerry.worker.graph.ir.catalog import built_in_ops

        open_ahead(device := parse_device(spec.device))
        import_module("skerry.worker.jobs.runner")
        built_in_ops()
        networks = list(spec.networks.values())
        if spec.task and not networks:  # Its own are not known yet.
            networks = [Network(TASKS_MODEL)]
        import_ahead(networks, device)


def work(assignment: Assignment, on_idle: Callable[[], None]) -> NoReturn:
    """Pin this process, and run the job's chunks. It calls `on_idle` whenever they run out."""
    settings, name, job, cores, processes, functions = assignment
    pin(cores)
    with frozen_objects():
        from skerry.worker.jobs.runner import Runner  # Never in the parent.

    if functions:
        load_functions(functions)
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
                on_idle()
            time.sleep(POLL_SECONDS)
        except UnavailableError as error:
            if runner is None:  # After that, the job's notice says why it waits.
                log.warning("waiting: %s", error)
            time.sleep(1)


def watching_children(settings: "Settings", database: "Database") -> AbstractContextManager[object]:
    """Meanwhile, renew the leases of this process's workers, and report those that die."""
    from skerry.worker.jobs.crash_records import renewing_childrens_leases

    return renewing_childrens_leases(settings.folder("workers"), database, settings.lease_seconds)


def report_deaths(settings: "Settings", database: "Database") -> None:
    """Tell the queue of the worker processes on this machine that have died with a chunk."""
    from skerry.worker.jobs import crash_records

    crash_records.report_deaths(settings.folder("workers"), database)
