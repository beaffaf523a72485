"""Starts a job that a request waits for without going through beat, and notices its end."""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

from starlette.concurrency import run_in_threadpool

from skerry.errors import SkerryError, UnavailableError
from skerry.scheduler.api.access import Permit
from skerry.scheduler.api.resources import Resources
from skerry.scheduler.jobs.planner import plan
from skerry.scheduler.jobs.wakeup import WakeUp
from skerry.schema.job import JobSpec
from skerry.schema.records import Job
from skerry.schema.uploads import is_upload
from skerry.storage.db.background import surviving
from skerry.storage.jobs import jobs
from skerry.storage.queue import urgency
from skerry.worker.interface import broker
from skerry.worker.interface.inputs import are_images

POLL_SECONDS = 0.25  # For an end of which no hint tells.
_MOST_UNSENT = 100  # Beyond that Redis is away, and beat wakes the workers once it is back.


class Waiting:
    def __init__(self, resources: Resources) -> None:
        self._settings, self._database = resources.settings, resources.database
        self._broker: broker.Broker | None = None
        self._listening: threading.Event | None = None
        self._connecting = threading.Lock()
        # A Redis that does not answer must not hold a request up.
        self._sender, self._unsent = ThreadPoolExecutor(1, "wake"), set[Future[None]]()
        self._waiters: dict[asyncio.Event, tuple[str, asyncio.AbstractEventLoop]] = {}

    def start(self, job: Job, spec: JobSpec, seconds: float) -> None:
        """Uploaded images are listed on the spot. Other inputs may take long, so beat gets them."""
        database, lease, connected = self._database, self._settings.lease_seconds, self._connect()
        inputs = spec.inputs
        is_quick = len(inputs) <= urgency.MOST_SOURCES and all(map(is_upload, inputs))
        is_quick = is_quick and are_images(inputs) and not job.listed
        with suppress(UnavailableError):  # The job is stored, so beat will see to it.
            urgency.note_waiting(database, job.id, seconds, lease if is_quick else 0)
            if is_quick:
                plan(database, job.id, jobs.spec_of(database, job.id), lease)
        if is_quick and connected and len(self._unsent) < _MOST_UNSENT:
            self._unsent.add(sending := self._sender.submit(_wake, connected, job))
            sending.add_done_callback(self._unsent.discard)
        else:
            WakeUp(self._settings).notify()

    async def until_ended(
        self, job: Job, deadline: float, permit: Permit, stopping: Callable[[], bool]
    ) -> Job:
        """The job as it ended, or as it stands at the deadline. Meanwhile no thread is held."""
        news = asyncio.Event()
        self._waiters[news] = job.id, asyncio.get_running_loop()
        try:
            while True:
                with suppress(UnavailableError):  # The caller must learn the job's id.
                    job = await run_in_threadpool(jobs.get, self._database, job.id)
                if permit.is_due:
                    await run_in_threadpool(permit.renew)
                if job.state.ended or stopping() or (left := deadline - time.monotonic()) <= 0:
                    return job
                with suppress(TimeoutError):
                    await asyncio.wait_for(news.wait(), min(left, POLL_SECONDS))
                news.clear()
        finally:
            del self._waiters[news]

    def close(self) -> None:
        if self._listening:
            self._listening.set()

    def _connect(self) -> broker.Broker | None:
        with self._connecting, suppress(SkerryError):  # The API can do without a broker.
            if self._broker is None:
                self._broker = broker.Broker(self._settings.broker())
                self._listening = self._broker.listen(broker.ENDED, self._hear)
        return self._broker

    def _hear(self, ended: str) -> None:
        for news, (job_id, loop) in self._waiters.copy().items():
            if job_id == ended:
                loop.call_soon_threadsafe(news.set)


def _wake(connected: broker.Broker, job: Job) -> None:
    with surviving("waking a worker", job=job.id):
        queue = broker.queue_of(job.device)
        connected.wake(queue, job.id, job.graph)
        connected.tell_waiting(queue, urgency.awaited_rank(job.priority))
