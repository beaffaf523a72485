"""The Celery settings and the one message that scheduler and workers share.

Redis is disposable. A message is only permission to claim a chunk from the database, so one that is
lost delays work and one that comes twice finds none.
"""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import SplitResult, parse_qsl, urlencode, urlsplit

from celery import Celery, Task
from kombu.exceptions import OperationalError
from kombu.utils.url import parse_url
from redis import RedisError
from redis.exceptions import OutOfMemoryError

from skerry._internal.validation import quote, suggest
from skerry.errors import UnavailableError, UsageError, cause

TASK = "skerry.run_chunk"
CLAIMED = "task-claimed"  # The event in which a process tells Flower which chunk it took.

_TLS_FILES = ("ssl_ca_certs", "ssl_ca_path", "ssl_certfile", "ssl_keyfile")
_TLS_OPTIONS = (*_TLS_FILES, "ssl_cert_reqs", "ssl_check_hostname", "ssl_password", "ssl_ciphers")
# Unless the URL says otherwise, the certificate must be trusted and must name the host.
_VERIFYING = {"ssl_cert_reqs": "required", "ssl_check_hostname": "true"}
# Celery prefers these to the URL that it is given. They are meant for other programs.
_OVERRIDES = ("BROKER_URL", "BROKER_READ_URL", "BROKER_WRITE_URL", "RESULT_BACKEND")


def queue_of(device: str) -> str:
    return f"skerry.{device}"


def _split(url: str) -> SplitResult:
    """No error quotes the URL: where it is malformed, any part of it may be the password."""
    # Kombu's other transports lose or mangle messages under load, and cannot turn prefetch off.
    if not url.startswith(("redis://", "rediss://", "redis+socket://")):
        raise UsageError("SKERRY_BROKER_URL must be a Redis URL, such as redis://127.0.0.1:6379/0")
    try:
        parts = urlsplit(url)
        _ = parts.port
        names = [pair.partition("=")[0] for pair in parts.query.split("&")]
        if parts.scheme == "redis+socket":
            sound = not parts.netloc.rpartition("@")[2].startswith(":")
        else:
            sound = parts.path.strip("/").isdecimal() or not parts.path.strip("/")
        if sound and "@" not in "".join([*names, parts.fragment]):
            return parts
    except ValueError:
        pass
    raise UsageError(
        "SKERRY_BROKER_URL must have the form redis://:PASSWORD@HOST:6379/0. In a password, write "
        "/ as %2F, ? as %3F, # as %23, [ as %5B and ] as %5D"
    )


def _tls_options(given: dict[str, str]) -> dict[str, Any]:
    for name, value in given.items():
        if name not in _TLS_OPTIONS:
            hint = suggest(name, _TLS_OPTIONS)
            raise UsageError(f"SKERRY_BROKER_URL: there is no option {quote(name)}{hint}")
        if name in _TLS_FILES and not os.access(value, os.R_OK):
            raise UsageError(f"SKERRY_BROKER_URL: {name}: cannot read {value}")
    try:
        return dict(parse_url(f"rediss://?{urlencode(given)}")["ssl"])
    except KeyError:
        raise UsageError("SKERRY_BROKER_URL: ssl_cert_reqs must be required or none") from None


def _connection_settings(url: str) -> tuple[str, dict[str, Any] | None]:
    """The URL as Kombu must have it, and its TLS options, which Flower would not look for there."""
    parts = _split(url)
    query = dict(parse_qsl(parts.query))
    given = {name: value for name, value in query.items() if name.startswith("ssl_")}
    scheme, tls = "rediss" if given and parts.scheme == "redis" else parts.scheme, None
    if scheme == "rediss":
        tls = _tls_options(_VERIFYING | given)
        query = _VERIFYING | query
    place = f"{parts.netloc}{parts.path}".replace(";", "%3B")  # Kombu would see a list of URLs.
    return f"{scheme}://{place}" + (f"?{urlencode(query)}" if query else ""), tls


def address(url: str) -> str:
    """The URL as it may be shown, with no credentials and no options."""
    parts = _split(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def create_app(url: str) -> Celery:
    """Every connection to Redis comes from such an app, so that all parts read the URL alike."""
    for name in _OVERRIDES:
        os.environ.pop(f"CELERY_{name}", None)
    url, tls = _connection_settings(url)
    app = Celery("skerry", broker=url, set_as_current=False)
    app.conf.update(
        broker_use_ssl=tls,
        accept_content=["json"],
        task_serializer="json",
        task_ignore_result=True,
        # With late acknowledgement a dead worker's message returns after minutes, a long one runs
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
def using_redis(app: Celery) -> Iterator[None]:
    try:
        yield
    except (OperationalError, RedisError, OSError) as error:
        where = address(app.conf.broker_url)
        if any(isinstance(each, OutOfMemoryError) for each in (error, error.__cause__)):
            raise UnavailableError(
                f"Redis at {where} is full, and takes no messages. Free some of its memory, or "
                "raise its maxmemory"
            ) from None
        raise UnavailableError(f"cannot use Redis at {where}: {cause(error)}") from None


def client_of(connection: Any) -> Any:
    connection.ensure_connection(max_retries=0)
    return connection.default_channel.client


def check(url: str, *, writing: bool = False) -> None:
    """Raise UnavailableError unless Redis answers. One that is full or a replica still does."""
    with create_app(url) as app, using_redis(app), app.connection_for_write() as connection:
        client = client_of(connection)
        client.ping()
        if writing:
            client.set(key := f"skerry.check.{secrets.token_hex(8)}", "", ex=10)
            client.delete(key)


def send(app: Celery, queue: str, job: str, graph: str) -> None:
    with using_redis(app):
        app.send_task(TASK, kwargs={"job": job, "graph": graph}, queue=queue)


def tell_claim(task: Task, claim: str) -> None:
    with using_redis(task.app):
        task.send_event(CLAIMED, retry=False, claim=claim)


def queue_length(app: Celery, queue: str) -> int:
    with using_redis(app), app.pool.acquire(block=True) as connection:
        return int(client_of(connection).llen(queue))
