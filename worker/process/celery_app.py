"""The Celery worker: a parent that takes messages, and one pinned child for each share of cores."""

import functools
import logging
import secrets
import socket
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from billiard.process import current_process
from billiard.util import get_logger
from celery import current_app, current_task, shared_task, signals
from celery.apps import worker as celery_program
from celery.exceptions import SecurityWarning

from skerry._internal.gc_freeze import frozen_objects
from skerry._internal.version import __version__
from skerry.errors import UnavailableError
from skerry.schema.devices import Device
from skerry.schema.records import Worker
from skerry.schema.settings import Settings
from skerry.storage.db.background import repeating
from skerry.storage.db.database import Database, now
from skerry.storage.jobs import endings, workers
from skerry.storage.monitoring import logs
from skerry.storage.queue.leases import Lease
from skerry.worker.backends.devices import require_device
from skerry.worker.jobs.crash_records import renewing_childrens_leases
from skerry.worker.jobs.reports import describe
from skerry.worker.machine.cores import limit_library_threads, pin, spell_cores, usable_threads
from skerry.worker.plugins import sources
from skerry.worker.process import broker, hints
from skerry.worker.process.liveness import LivenessFile

if TYPE_CHECKING:
    from skerry.worker.jobs.runner import Runner

log = logging.getLogger(__name__)


def serve(settings: Settings, device: Device, shares: Sequence[Sequence[int]]) -> int:
    """Work until SIGTERM, hand back all but the items at hand, and return the exit status."""
    cores, queue = [core for share in shares for core in share], broker.queue_of(device.kind)
    name = f"{device}-{secrets.token_hex(3)}@{socket.gethostname()}"
    record = Worker(
        name=name,
        device=str(device),
        hardware=require_device(device),
        cores=spell_cores(cores),
        processes=len(shares),
        version=__version__,
        started_at=now(),
    )
    app = broker.create_app(settings.broker())
    pause_file = settings.folder("workers") / f"{secrets.token_hex(8)}.paused"
    app.conf.update(
        include=[__name__],
        skerry={"name": name, "device": device, "shares": list(shares), "pause": str(pause_file)},
        worker_pool_restarts=True,  # Gives each child the event that `_retire` sets.
    )
    app.set_current()
    limit_library_threads()
    pin(cores)
    # Celery's warning about running as root concerns pickle, which is off.
    warnings.filterwarnings("ignore", category=SecurityWarning)
    if settings.log_format == "json":  # Its signal handlers write past logging, in plain text.
        celery_program.safe_say = lambda *_: None
    _keep_liveness_file(LivenessFile(settings.heartbeat_file))
    worker = app.Worker(
        hostname=name,
        queues=[queue],
        concurrency=len(shares),
        quiet=True,
        without_gossip=True,
        without_mingle=True,
    )
    database = Database(settings.database())
    with (
        _pausing(worker, queue, pause_file) as set_drained,
        registered(database, record, queue, set_drained),
        renewing_childrens_leases(settings.folder("workers"), database, settings.lease_seconds),
    ):
        worker.start()
    return int(worker.exitcode or 0)


@contextmanager
def _pausing(worker: Any, queue: str, file: Path) -> Iterator[Callable[[bool], None]]:
    """While the worker is drained or stopping, a file tells its children so."""
    stopping = drained_before = False

    def stop(**_: Any) -> None:
        nonlocal stopping
        stopping = True
        with suppress(OSError):  # They then finish their chunks.
            file.touch()

    def leave_messages(drained: bool) -> None:
        """They are to wake a worker that will claim."""
        if worker.consumer.task_consumer is not None:
            if not drained:
                worker.consumer.add_task_queue(queue)
            elif worker.consumer.task_consumer.consuming_from(queue):
                worker.consumer.cancel_task_queue(queue)

    def set_drained(drained: bool) -> None:
        nonlocal drained_before
        if not stopping and (drained or drained_before):
            consumer = worker.consumer.task_consumer
            drained_before = drained or not (consumer and consumer.consuming_from(queue))
            worker.consumer.call_soon(leave_messages, drained)
            with suppress(OSError):
                file.touch() if drained else file.unlink()

    signals.worker_shutting_down.connect(stop, weak=False)
    try:
        yield set_drained
    finally:
        file.unlink(missing_ok=True)


def _keep_liveness_file(liveness: LivenessFile) -> None:
    """Celery's heartbeats come from the loop that takes messages, while it has a connection."""
    ready = threading.Event()

    def touch(signal: Any, **_: Any) -> None:
        if signal is signals.worker_ready:
            ready.set()
        if ready.is_set():
            liveness.touch()

    signals.worker_ready.connect(touch, weak=False)
    signals.heartbeat_sent.connect(touch, weak=False)


def _set_up_logs(**_: Any) -> None:
    """While this listens, Celery installs no handlers of its own."""
    logs.configure(Settings.load(), "worker")
    pool = get_logger()  # It tells of a child's death.
    pool.propagate = True
    pool.setLevel(logging.ERROR)


def _start_child(**_: Any) -> None:
    _set_up_logs()
    # What a plugin prints must pass the same filter.
    current_app.log.redirect_stdouts_to_logger(logging.getLogger("stdout"), stderr=False)
    pin(_my_share())
    _runner()  # At once, so that what a dead predecessor held goes back without waiting to expire.


def _my_share() -> list[int]:
    # A replacement child inherits the index, and so the cores, of the one that died.
    return list(current_app.conf.skerry["shares"][current_process().index])


@functools.cache
def _runner() -> "Runner":
    with frozen_objects():
        from skerry.worker.jobs.runner import Runner  # The parent has no use for OpenCV.

    worker = current_app.conf.skerry
    name = f"{worker['name']}/{current_process().index}"
    threads = usable_threads(_my_share(), len(worker["shares"]))
    runner = Runner(Settings.load(), name, worker["device"], threads, Path(worker["pause"]))
    app = current_app._get_current_object()  # Another thread has another current one.
    channel = hints.waiting_on(broker.queue_of(worker["device"].kind))
    hints.listen(app, channel, runner.giving_way.hear)
    endings.listen(partial(hints.tell_end, app))
    return runner


def _run_chunk(job: str, graph: str) -> dict[str, Any] | None:
    """The arguments tell why the message was sent. The chunk is whichever is most urgent by now."""
    queue = broker.queue_of(current_app.conf.skerry["device"].kind)
    if edited := sources.edited():
        return _retire(edited)
    started, report = time.monotonic(), None
    ids: dict[str, Any] = {}

    def claimed(lease: Lease) -> None:
        ids.update(job=lease.job_id, chunk=lease.chunk_id)
        with suppress(UnavailableError):  # The chunk can be done without Redis.
            broker.tell_claim(current_task, repr(describe(lease)))

    try:
        report = _runner().run_next(queue=queue, claimed=claimed)
        if report is not None:
            _log_chunk(report.summary(), time.monotonic() - started)
            broker.send(current_app, queue, report.job, report.graph)
    except UnavailableError as error:
        log.warning("%s", error, extra=ids)  # Beat sends new messages while work is waiting.
        if ids and report is None:
            return ids | {"committed": False, "errors": [logs.scrubbed(str(error))]}
    return None if report is None else report.summary()


def _retire(edited: Path) -> dict[str, Any]:
    """End this child, since only a new process is sure to run none of the old code.

    It has claimed nothing, and beat sends new messages while work is waiting.
    """
    log.info("%s has changed, so this process makes way for a new one", edited)
    # Celery's own `pool_restart` would also end the children that have been replaced already.
    current_process()._target._shutdown.set()
    return {"restarting": edited.name}


def _log_chunk(summary: dict[str, Any], seconds: float) -> None:
    fields = summary | {"seconds": round(seconds, 3), "error": summary.get("errors", [None])[0]}
    log.info("chunk done" if summary.get("committed", True) else "chunk dropped", extra=fields)


signals.setup_logging.connect(_set_up_logs)
signals.worker_process_init.connect(_start_child)
shared_task(name=broker.TASK, resultrepr_maxsize=4096)(_run_chunk)


@contextmanager
def registered(
    database: Database,
    worker: Worker,
    queue: str,
    set_drained: Callable[[bool], None] = lambda _: None,
) -> Iterator[None]:
    """Keeps a worker's row in the database fresh while the worker lives."""

    def report() -> None:
        set_drained(workers.report(database, worker, queue))

    report()
    with ExitStack() as stack:
        thread = stack.enter_context(repeating("registration", workers.REPORT_SECONDS, report))
        try:
            yield
        finally:
            stack.close()
            thread.join(workers.REPORT_SECONDS)  # A report under way would bring the row back.
            with suppress(UnavailableError):  # Its row goes stale soon enough.
                workers.leave(database, worker.name)
