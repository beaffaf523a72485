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

from skerry.errors import UnavailableError
from skerry.settings import Settings
from skerry.storage.database import Database
from skerry.worker import broker
from skerry.worker.cores import limit_library_threads, pin

if TYPE_CHECKING:
    from skerry.worker.runner import Runner

log = logging.getLogger(__name__)


def serve(settings: Settings, device: str, shares: Sequence[Sequence[int]]) -> int:
    """Work until SIGTERM, finish the chunks in hand, and return the exit status."""
    Database(settings.database()).close()  # Fail now, not in each child.
    name = f"{device}-{secrets.token_hex(3)}@{socket.gethostname()}"
    app = broker.create_app(settings.broker())
    app.conf.update(
        include=[__name__], skerry={"name": name, "device": device, "shares": list(shares)}
    )
    app.set_current()
    limit_library_threads()
    pin([core for share in shares for core in share])
    # Celery's warning about running as root concerns pickle, which is off.
    warnings.filterwarnings("ignore", category=SecurityWarning)
    worker = app.Worker(
        hostname=name,
        queues=[broker.queue_of(device)],
        concurrency=len(shares),
        loglevel="INFO",
        quiet=True,
        without_gossip=True,
        without_mingle=True,
    )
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
    return Runner(Settings.load(), name, worker["device"], _my_share())


def _run_chunk(job: str, graph: str) -> dict[str, Any] | None:
    """The arguments are for those who watch. The chunk is whichever is most urgent by now."""
    queue = broker.queue_of(current_app.conf.skerry["device"])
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
