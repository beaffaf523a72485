"""The Celery settings and the one message that scheduler and workers share.

Redis is disposable. A message is only permission to claim a chunk from the database, so one that is
lost delays work and one that comes twice finds none.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from celery import Celery, Task
from kombu.exceptions import OperationalError
from kombu.utils.url import maybe_sanitize_url
from redis import RedisError

from skerry.errors import UnavailableError, UsageError, cause

TASK = "skerry.run_chunk"
CLAIMED = "task-claimed"  # The event in which a task tells Flower which chunk it took.


def queue_of(device: str) -> str:
    return f"skerry.{device}"


def create_app(url: str) -> Celery:
    # Kombu's other transports lose or mangle messages under load, and cannot turn prefetch off.
    if not url.startswith(("redis://", "rediss://", "redis+socket://")):
        raise UsageError("SKERRY_BROKER_URL must be a Redis URL, such as redis://127.0.0.1:6379/0")
    app = Celery("skerry", broker=url, set_as_current=False)
    app.conf.update(
        accept_content=["json"],
        task_serializer="json",
        task_ignore_result=True,
        # With late acknowledgement a dead worker's task returns after minutes, a long one runs
        # twice, and one that crashes loops for ever. Leases in the database recover instead.
        task_acks_late=False,
        worker_disable_prefetch=True,
        # OpenCL, OpenVINO and OpenCV's thread pool hang in the forked child of a parent that has
        # used them. Solo and thread pools ignore time limits.
        worker_pool="prefork",
        worker_pool_start_method="spawn",
        worker_proc_alive_timeout=120,  # Else a slow replacement child is killed again and again.
        worker_send_task_events=True,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        # Without timeouts, publishing to a frozen Redis blocks.
        broker_transport_options={"socket_timeout": 10, "socket_connect_timeout": 5},
        task_publish_retry=False,
    )
    return app


@contextmanager
def _reaching(app: Celery) -> Iterator[None]:
    try:
        yield
    except (OperationalError, RedisError, OSError) as error:
        url = maybe_sanitize_url(app.conf.broker_url)
        raise UnavailableError(f"cannot reach Redis at {url}: {cause(error)}") from None


def send(app: Celery, queue: str, job: str, graph: str) -> None:
    with _reaching(app):
        app.send_task(TASK, kwargs={"job": job, "graph": graph}, queue=queue)


def tell_claim(task: Task, claim: str) -> None:
    with _reaching(task.app):
        task.send_event(CLAIMED, retry=False, claim=claim)


def queue_length(app: Celery, queue: str) -> int:
    with _reaching(app), app.pool.acquire(block=True) as connection:
        connection.ensure_connection(max_retries=0)
        return int(connection.default_channel.client.llen(queue))
