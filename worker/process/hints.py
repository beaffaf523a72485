"""News that spares a process its next poll, through Redis's channels.

A hint may be lost, or come from another service on the same Redis. Whoever hears one asks the
database.
"""

import threading
from collections.abc import Callable
from contextlib import closing, suppress

from celery import Celery

from skerry.errors import UnavailableError
from skerry.storage.db.background import surviving
from skerry.worker.process.broker import client_of, using_redis

ENDED = "skerry.ended"  # With a job's id.
WEBHOOK_DUE = "skerry.webhook"
_PAUSE_SECONDS = 1.0


def waiting_on(queue: str) -> str:
    """The channel that has the rank of the queue's most urgent job."""
    return f"{queue}.waiting"


def publish(app: Celery, channel: str, text: object) -> None:
    with suppress(UnavailableError), using_redis(app), app.pool.acquire(block=True) as connection:
        client_of(connection).publish(channel, str(text))


def tell_end(app: Celery, job_id: str, has_webhook: bool) -> None:
    publish(app, ENDED, job_id)
    if has_webhook:
        publish(app, WEBHOOK_DUE, job_id)


def listen(app: Celery, channel: str, hear: Callable[[str], object]) -> threading.Event:
    """Call `hear` from a thread, which outlasts outages and ends once the event is set."""
    over = threading.Event()

    def follow() -> None:
        while not over.is_set():
            with (
                surviving("hints"),
                suppress(UnavailableError),  # Those who need Redis tell of that.
                using_redis(app),
                app.connection_for_read() as connection,
                closing(client_of(connection).pubsub(ignore_subscribe_messages=True)) as feed,
            ):
                feed.subscribe(channel)
                while not over.is_set():
                    if message := feed.get_message(timeout=_PAUSE_SECONDS):
                        hear(message["data"].decode())
            over.wait(_PAUSE_SECONDS)

    threading.Thread(target=follow, name="hints", daemon=True).start()
    return over
