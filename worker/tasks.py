"""The Celery worker: a parent that takes messages, and one pinned child for each share of cores."""

import functools
import logging
import secrets
import socket
import warnings
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from billiard.process import current_process
from celery import current_app, shared_task, signals
from celery.exceptions import SecurityWarning

import skerry
from skerry.device_names import Device
from skerry.errors import UnavailableError
from skerry.records import Worker
from skerry.settings import Settings
from skerry.storage.database import Database, now
from skerry.worker import broker
from skerry.worker.black_box import vouching
from skerry.worker.cores import limit_library_threads, pin, spell_cores, usable_threads
from skerry.worker.devices import require_device
from skerry.worker.registration import registered

if TYPE_CHECKING:
    from skerry.worker.runner import Runner

log = logging.getLogger(__name__)


def serve(settings: Settings, device: Device, shares: Sequence[Sequence[int]]) -> int:
    """Work until SIGTERM, finish the chunks in hand, and return the exit status."""
    cores, queue = [core for share in shares for core in share], broker.queue_of(device.kind)
    name = f"{device}-{secrets.token_hex(3)}@{socket.gethostname()}"
    record = Worker(
        name=name,
        device=str(device),
        hardware=require_device(device),
        cores=spell_cores(cores),
        processes=len(shares),
        version=skerry.__version__,
        started_at=now(),
    )
    app = broker.create_app(settings.broker())
    app.conf.update(
        include=[__name__], skerry={"name": name, "device": device, "shares": list(shares)}
    )
    app.set_current()
    limit_library_threads()
    pin(cores)
    # Celery's warning about running as root concerns pickle, which is off.
    warnings.filterwarnings("ignore", category=SecurityWarning)
    worker = app.Worker(
        hostname=name,
        queues=[queue],
        concurrency=len(shares),
        loglevel="INFO",
        quiet=True,
        without_gossip=True,
        without_mingle=True,
    )
    database = Database(settings.database())
    with (
        registered(database, record, queue),
        vouching(settings.folder("workers"), database, settings.lease_seconds),
    ):
        worker.start()
    return int(worker.exitcode or 0)


def _start_child(**_: Any) -> None:
    pin(_my_share())
    _runner()  # At once, so that what a dead predecessor held goes back without waiting to expire.


def _my_share() -> list[int]:
    # A replacement child inherits the index, and so the cores, of the one that died.
    return list(current_app.conf.skerry["shares"][current_process().index])


@functools.cache
def _runner() -> "Runner":
    from skerry.worker.runner import Runner  # The parent has no use for OpenCV.

    worker = current_app.conf.skerry
    name = f"{worker['name']}/{current_process().index}"
    threads = usable_threads(_my_share(), len(worker["shares"]))
    return Runner(Settings.load(), name, worker["device"], threads)


def _run_chunk(job: str, graph: str) -> dict[str, Any] | None:
    """The arguments are for those who watch. The chunk is whichever is most urgent by now."""
    queue = broker.queue_of(current_app.conf.skerry["device"].kind)
    try:
        report = _runner().run_next(queue=queue)
        if report is not None:
            broker.send(current_app, queue, report.job, report.graph)
    except UnavailableError as error:
        log.warning("%s", error)  # The scheduler sends new messages while work is waiting.
        return None
    return None if report is None else asdict(report)


signals.worker_process_init.connect(_start_child)
shared_task(name=broker.TASK)(_run_chunk)
