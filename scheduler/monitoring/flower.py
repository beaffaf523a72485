"""Flower, read-only and behind a password."""

import asyncio
import logging
import secrets
import signal
import socket
from base64 import b64encode
from typing import Any

from skerry.errors import UsageError
from skerry.schema.settings import Settings

log = logging.getLogger(__name__)

USER = "skerry"
_OPTIONS = {
    "read_only": True,  # A pool that Flower grew would have processes with no cores of their own.
    "enable_events": False,  # Workers always send them.
    "max_tasks": 10_000,
    "purge_offline_workers": 3600,  # A worker has a new name at each start.
    "tasks_columns": "uuid,state,kwargs,result,received,runtime,worker",
}


def password(settings: Settings) -> str:
    """SKERRY_FLOWER_PASSWORD, or else the one in the state folder, which is made on first use."""
    path = settings.flower_password_file
    found = settings.flower_password or settings.secret_in(path, lambda: secrets.token_urlsafe(24))
    if not (found.isascii() and found.isprintable()):
        where = "SKERRY_FLOWER_PASSWORD" if settings.flower_password else path
        raise UsageError(f"{where}: Flower takes only passwords of printable ASCII characters")
    return found


def login_hint(settings: Settings) -> str:
    file = settings.flower_password_file
    where = file if file.exists() and not settings.flower_password else "SKERRY_FLOWER_PASSWORD"
    return f"as user {USER}, with the password in {where}"


def serve(settings: Settings, listener: socket.socket) -> None:
    """Serve until SIGTERM."""
    asyncio.run(_serve(settings, listener))


async def _serve(settings: Settings, listener: socket.socket) -> None:
    from tornado.httpserver import HTTPServer

    from skerry.scheduler.monitoring.flower_events import Sieve

    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    app = _create_app(settings)
    sieve = Sieve()

    def take(event: dict[str, Any]) -> None:
        for shown in sieve.sift(event):
            app.events.state.event(shown)
        # Flower by itself asks only the workers that were there when it started.
        if event["type"] == "worker-heartbeat" and event["hostname"] not in app.workers:
            app.update_workers(event["hostname"])

    app.events.on_event = lambda event: app.io_loop.add_callback(take, event)
    app.events.start()
    listener.setblocking(False)
    HTTPServer(app, max_body_size=65536).add_socket(listener)
    log.info("Flower is at %s, port %d, %s", *listener.getsockname()[:2], login_hint(settings))
    await stop.wait()


def _create_app(settings: Settings) -> Any:
    from flower.app import Flower
    from flower.options import default_options as options
    from flower.urls import settings as pages
    from flower.views.broker import BrokerView
    from tornado.routing import Matcher, Rule
    from tornado.web import RequestHandler

    from skerry.schema.devices import KINDS
    from skerry.worker.interface import broker

    credentials = f"{USER}:{password(settings)}"
    header = b"Basic " + b64encode(credentials.encode())

    class Strangers(Matcher):
        """Flower's own check leaves /metrics open, which names the hosts."""

        def match(self, request: Any) -> dict[str, Any] | None:
            given = request.headers.get("Authorization", "").encode()
            welcome = request.path == "/healthcheck" or secrets.compare_digest(given, header)
            return None if welcome else {}

    class Refusal(RequestHandler):
        def check_xsrf_cookie(self) -> None:
            """Nothing is done, so nothing can be forged."""

        def prepare(self) -> None:
            self.set_status(401)
            self.set_header("WWW-Authenticate", 'Basic realm="Flower"')
            self.finish(f"Log in as {USER}, with Flower's password.\n")

    class AllQueues(BrokerView):  # type: ignore[misc]
        def get_active_queue_names(self) -> list[str]:
            """Flower would leave out a queue that has no worker: the one that matters most."""
            return [broker.queue_of(kind) for kind in KINDS]

    for name, value in {**_OPTIONS, "basic_auth": [credentials]}.items():
        setattr(options, name, value)
    app = Flower(capp=broker.Broker(settings.broker()).celery, options=options, **pages)
    app.add_handlers(".*", [Rule(Strangers(), Refusal), ("/broker", AllQueues)])
    return app
