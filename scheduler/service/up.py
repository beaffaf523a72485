"""`skerry up`: every part of the service on this machine."""

import logging
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress

import httpx
from filelock import Timeout

from skerry._internal.browser import page_link
from skerry.errors import UnavailableError, UsageError
from skerry.scheduler.api.app import listen
from skerry.scheduler.api.tokens import link_token, local_token
from skerry.scheduler.monitoring import flower
from skerry.scheduler.service import redis_server
from skerry.scheduler.service.supervisor import Part
from skerry.schema.devices import Device
from skerry.schema.settings import RunningService, Settings
from skerry.storage.db.database import Database
from skerry.worker.interface import broker

log = logging.getLogger(__name__)

_SKERRY = (sys.executable, "-P", "-m", "skerry")  # -P: a user's celery.py must not shadow.
_LOOPBACK_OF = {"0.0.0.0": "127.0.0.1", "::": "::1"}
START_SECONDS = 120
STOP_SECONDS = 10  # A chunk that takes longer is run again when the service is back.


class Service:
    def __init__(self, settings: Settings, stop: threading.Event) -> None:
        self.settings, self.stop = settings, stop
        self.parts: dict[str, Part] = {}
        self.url = ""
        self.link = ""  # To the web page, signed in.
        self.flower_url: str | None = None

    @contextmanager
    def running(
        self,
        host: str,
        port: int,
        cores: str,
        workers: Mapping[Device, int],
        flower_ports: Sequence[int] = (),
    ) -> Iterator[None]:
        """Start each part and wait until it is ready. Leaving the block stops them all.

        Flower takes the first of its ports that is free. With none, it is left out.
        """
        if not os.access(home := self.settings.folder(), os.W_OK):
            raise UnavailableError(
                f"the state folder {home} is read-only. Make it writable, or point SKERRY_HOME "
                "elsewhere. `skerry results` and `skerry view` can read it as it is"
            )
        try:
            lock = self.settings.service_lock().acquire(timeout=1)
        except Timeout:
            raise UsageError(
                f"`skerry up` is already running on {self.settings.home}. "
                "For a second service, set another SKERRY_HOME."
            ) from None
        with lock, link_token(self.settings) as token:
            try:
                self.settings.announce(None)
                self._start(host, port, cores, workers, flower_ports)
                self.link = page_link(self.url, token=token)
                yield
            finally:
                self.settings.announce(None)
                self._stop()

    def supervise(self) -> None:
        while not self.stop.wait(0.2):
            for part in self.parts.values():
                part.trim_log()
                if (status := part.revive()) is not None:
                    log.warning(
                        "%s died (%d) and will restart; see %s", part.name, status, part.log
                    )

    def _start(
        self,
        host: str,
        port: int,
        cores: str,
        workers: Mapping[Device, int],
        flower_ports: Sequence[int],
    ) -> None:
        with listen(host, port) as probe:  # Held meanwhile, so that Flower gets another.
            port = probe.getsockname()[1]
            if flower_ports:
                flower_port = _first_free(host, flower_ports)
                self.flower_url = _url(host, flower_port)
                flower.password(self.settings)
        self.url = _url(host, port)
        broker_url = self._start_broker()
        with closing(Database(self.settings.database())) as database:
            local_token(self.settings, database)
        env = {"SKERRY_BROKER_URL": broker_url, "SKERRY_HOME": str(self.settings.home)}
        names = {device: f"worker-{device}".replace(":", "-") for device in workers}
        liveness_files = {
            device: self.settings.folder() / f"{names[device]}.alive" for device in workers
        }
        for device, count in workers.items():
            options = ["--device", str(device), "--cpus", cores, "--processes", str(count)]
            liveness_files[device].unlink(missing_ok=True)
            liveness = {"SKERRY_HEARTBEAT_FILE": str(liveness_files[device])}
            self._add(names[device], [*_SKERRY, "worker", *options], env | liveness)
        self._add("api", [*_SKERRY, "api", "--host", host, "--port", str(port)], env)
        self._add("beat", [*_SKERRY, "beat"], env)
        self._wait_for("the API", self._api_answers)
        self.settings.announce(
            RunningService(
                url=self.url,
                broker_url=broker_url,
                flower_url=self.flower_url,
                on_every_address=host in _LOOPBACK_OF,
            )
        )
        self._wait_for("a worker", lambda: all(path.exists() for path in liveness_files.values()))
        if flower_ports and not self.stop.is_set():  # Last, so that no job waits for it.
            address = ["--host", host, "--port", str(flower_port)]
            self._add("flower", [*_SKERRY, "flower", *address], env)

    def _start_broker(self) -> str:
        if url := self.settings.broker_url:
            broker.check(url)
            return url
        command, url = redis_server.prepare(self.settings)
        self._add("redis", command, {})
        self._wait_for("Redis", lambda: redis_server.answers(url))
        return url

    def _add(self, name: str, command: Sequence[str], env: dict[str, str]) -> None:
        self.parts[name] = Part(name, command, {**os.environ, **env}, self.settings.folder("logs"))

    def _api_answers(self) -> bool:
        try:
            return httpx.get(f"{self.url}/healthz", trust_env=False, verify=False).is_success
        except httpx.TransportError:
            return False

    def _wait_for(self, what: str, ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not ready() and not self.stop.wait(0.05):
            for part in self.parts.values():
                if part.process.poll() is not None:
                    last_words = "\n".join(part.output().splitlines()[-10:])
                    raise UnavailableError(f"{part.name} did not start:\n{last_words}")
            if time.monotonic() > deadline:
                raise UnavailableError(f"{what} did not start; see {self.settings.folder('logs')}")

    def _stop(self) -> None:
        users = [part for part in self.parts.values() if part.name != "redis"]
        for group in (users, [part for part in self.parts.values() if part not in users]):
            deadline = time.monotonic() + STOP_SECONDS
            for part in group:
                part.ask_to_stop()
            for part in group:
                part.stop(deadline)


def _url(host: str, port: int) -> str:
    reachable = _LOOPBACK_OF.get(host, host)
    return f"http://{f'[{reachable}]' if ':' in reachable else reachable}:{port}"


def _first_free(host: str, ports: Sequence[int]) -> int:
    for port in ports:
        with suppress(UsageError), listen(host, port) as probe:
            return int(probe.getsockname()[1])
    raise UsageError(
        f"Flower cannot listen on {host}:{ports[0]}. Choose with --flower-port, or say --no-flower."
    )
