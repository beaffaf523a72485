"""Celery beat: fires schedules, plans new jobs, takes back expired leases, tops up the queues.

Every step reads what it needs from the database, so two may run, and either may die at any time.
"""

import logging
import socket
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from datetime import datetime
from functools import partial
from typing import Any

from celery.beat import Scheduler, Service

from skerry.access.projects import acting
from skerry.errors import UnavailableError
from skerry.scheduler.exports.delivering import Deliverer
from skerry.scheduler.jobs.planner import plan
from skerry.scheduler.jobs.wakeup import WakeUp
from skerry.scheduler.local.interruptions import end_interrupted
from skerry.scheduler.schedules.firing import Firing
from skerry.scheduler.schedules.lookback import Lookback
from skerry.scheduler.schedules.retention import ClockWatch, Retention
from skerry.scheduler.service.webhooks import Sender
from skerry.schema.job import JobSpec
from skerry.schema.settings import Settings
from skerry.storage.db.background import repeating, surviving
from skerry.storage.db.database import Database, now
from skerry.storage.jobs import counters, endings, url_secrets
from skerry.storage.monitoring import health, queues
from skerry.storage.projects import projects
from skerry.storage.queue import leases, planning
from skerry.worker.interface import broker
from skerry.worker.interface.processes import LivenessFile, report_deaths

log = logging.getLogger(__name__)

TICK_SECONDS = 0.25  # A tick costs a few milliseconds, on cores that the workers may share.
CHORE_SECONDS = 0.9  # Between the ticks that do more than start work.
RETENTION_SECONDS = 5.0  # It has a thread, since it asks disks and stores that may be slow.
MAX_LISTINGS = 8  # At once, so that a small job does not wait for a huge folder.
# A worker answers each message that finds work with a new one. So these spare ones only have to
# wake idle workers, and to replace what Redis has lost.
REPORT_SECONDS = 3.0
SPARE_MESSAGES = 4


class _Ticker(Scheduler):  # type: ignore[misc]
    """Holds no entries and writes no file: with those, two beats would each fire every tick."""

    def __init__(
        self,
        step: Callable[[], None],
        stop: threading.Event,
        halt: Callable[[], None],
        **options: Any,
    ) -> None:
        self._step, self._stop, self._halt = step, stop, halt
        super().__init__(**options | {"lazy": True})

    def tick(self) -> float:
        """The step waits, since Celery's own sleep would not end for a wake-up."""
        if self._stop.is_set():
            self._halt()
        else:
            self._step()
        return 0


class Beat:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.lease_seconds = settings, settings.lease_seconds
        self.database = Database(settings.database())
        self.broker = broker.Broker(settings.broker())
        self.health = BeatHealth(settings, self.database)
        self.webhooks = Sender(settings, self.database)
        self.exports = Deliverer(settings, self.database)
        self.schedules = Firing(self.database, settings.policy())
        self.lookback = Lookback(self.database, settings.policy())
        self._listings: dict[str, threading.Thread] = {}
        self._wakeup, self._chores_due = WakeUp(settings), 0.0
        self._fault_noted = True  # An earlier beat may have left a notice.

    def run(self, stop: threading.Event) -> None:
        service = Service(self.broker.celery, max_interval=TICK_SECONDS)
        service.scheduler_cls = partial(_Ticker, step=self._step, stop=stop, halt=service.stop)
        retention, clock = Retention(self.database), ClockWatch()

        def expire(moment: datetime) -> None:
            if clock.trusts(moment, time.monotonic()):
                retention.apply(moment)

        with (
            closing(self._wakeup),
            ExitStack() as stack,
            repeating("retention", RETENTION_SECONDS, partial(self._in_each_project, expire)),
        ):
            self._wakeup.listen()
            listening = self.broker.listen(broker.WEBHOOK_DUE, lambda _: self._wakeup.notify())
            stack.callback(listening.set)
            endings.listen(self.broker.tell_end)
            stack.callback(endings.unlisten, self.broker.tell_end)
            service.start()

    def _step(self) -> None:
        with surviving("beat"):
            if time.monotonic() < self._chores_due:
                self.webhooks.send_due()
                self._start_work()
            else:
                self.tick()
                self.health.report()
                self._chores_due = time.monotonic() + CHORE_SECONDS
            self._wakeup.wait(TICK_SECONDS)
            return
        time.sleep(1)

    def tick(self) -> None:
        self._in_each_project(self.schedules.tick)
        self._in_each_project(lambda _: self.lookback.start_due())
        self.exports.start_due()
        self.webhooks.send_due()
        end_interrupted(self.settings, self.database)
        report_deaths(self.settings, self.database)
        if expired := leases.release_expired(self.database):
            log.warning("took back %d chunks whose leases had expired", expired)
        url_secrets.forget_expired(self.database, self.settings.keep_url_secrets_hours)
        self._start_work()

    def _in_each_project(self, step: Callable[[datetime], object]) -> None:
        for actor in projects.with_schedules(self.database):
            with acting(actor):
                step(now())

    def _start_work(self) -> None:
        self._start_listings()
        backlog = leases.backlog(self.database)
        try:
            for waiting in backlog:
                self.broker.top_up(
                    waiting.queue, SPARE_MESSAGES, waiting.job_id, waiting.graph_digest
                )
                self.broker.tell_waiting(waiting.queue, waiting.rank)
        except UnavailableError as error:
            self._fault_noted = True
            queues.note_broker_fault(self.database, str(error))
            raise
        if self._fault_noted:
            queues.note_broker_fault(self.database, None)
            self._fault_noted = False

    def _start_listings(self) -> None:
        self._listings = {
            job: thread for job, thread in self._listings.items() if thread.is_alive()
        }
        while len(self._listings) < MAX_LISTINGS:
            claimed = planning.claim_unlisted(self.database, self.lease_seconds)
            if claimed is None:
                return
            if claimed[0] not in self._listings:  # Else it was only slow, and this renewed it.
                thread = threading.Thread(target=self._list, args=claimed, daemon=True)
                self._listings[claimed[0]] = thread
                thread.start()

    def _list(self, job_id: str, spec: JobSpec) -> None:
        log.info("planning", extra={"job": job_id})
        try:
            plan(self.database, job_id, spec, self.lease_seconds, self._wakeup.notify)
        except UnavailableError as error:
            log.warning("planning will go on later: %s", error, extra={"job": job_id})


class BeatHealth:
    """Beat's signs of life, and its care of the counters."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self.database, self._due = database, 0.0
        self.liveness = LivenessFile(settings.heartbeat_file)

    def report(self) -> None:
        """Call at the end of each tick that went well."""
        if time.monotonic() >= self._due:
            health.note_beat(self.database, socket.gethostname())
            counters.fold(self.database)
            self.liveness.touch()
            self._due = time.monotonic() + REPORT_SECONDS
