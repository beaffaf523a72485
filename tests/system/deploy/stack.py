"""The Compose file's services as local processes: its commands, variables and health checks.

Only what a container would provide is replaced: host names, ports and mounted folders.
"""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from urllib.parse import urlsplit

import psutil

from skerry.scheduler.service.redis_server import free_port
from tests.support.postgres import find_programs
from tests.support.processes import wait_until
from tests.system.deploy.files import ROOT, compose_services, dotenv


class Stack:
    """PostgreSQL is the one service that is given, since its command is inside its image."""

    def __init__(self, folder, database_url):
        self.folder, self.media, self._processes = folder, folder / "media", {}
        database = urlsplit(database_url)
        self.variables = dotenv(self.media) | {"POSTGRES_PASSWORD": database.password}
        self.services = compose_services(self.variables)
        ports = set()
        while len(ports) < 3:
            ports.add(free_port())
        self.ports = dict(zip(("6379", "8750", "5555"), map(str, ports), strict=True))
        self._words = {
            "postgres:5432/skerry": f"127.0.0.1:{database.port}{database.path}",
            "redis:6379": f"127.0.0.1:{self.ports['6379']}",
            "flower:5555": f"127.0.0.1:{self.ports['5555']}",
            "0.0.0.0": "127.0.0.1",
            "5432": str(database.port),
            **self.ports,
        }
        self.media.mkdir()
        self._path = os.pathsep.join([str(self._programs()), os.environ["PATH"]])

    def _programs(self):
        folder = self.folder / "bin"
        folder.mkdir()
        programs = {
            "skerry": [sys.executable, "-m", "skerry"],
            "python": [sys.executable],
            "pg_isready": [find_programs() / "pg_isready"],
            "redis-server": [shutil.which("redis-server") or shutil.which("valkey-server")],
            "redis-cli": [shutil.which("redis-cli") or shutil.which("valkey-cli")],
        }
        for name, command in programs.items():
            (folder / name).write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
            (folder / name).chmod(0o755)
        return folder

    def mounts(self, name):
        """The local folder for each of a service's mounts. Any other path stays as it is."""
        mounts = {}
        for volume in self.services[name].get("volumes", []):
            if isinstance(volume, dict):
                source, target = volume["source"], volume["target"]
            else:
                source, _, target = volume.rpartition(":")
            mounts[target] = self.folder / (source or name + target.replace("/", "-"))
            mounts[target].mkdir(exist_ok=True)
        return mounts

    def _localize(self, name, text):
        for target, folder in self.mounts(name).items():
            if f"{text}/".startswith(f"{target}/"):
                return f"{folder}{text.removeprefix(target)}"
        words = "|".join(map(re.escape, self._words))
        return re.sub(rf"\b({words})\b", lambda match: self._words[match[0]], text)

    def _options(self, name, command):
        given = self.services[name]["environment"]
        env = {key: self._localize(name, value) for key, value in given.items()}
        home = self.mounts(name).get("/var/lib/skerry", self.folder)
        return {
            "args": [self._localize(name, word) for word in command],
            "env": {"PATH": self._path, "PYTHONPATH": str(ROOT), "HOME": str(home), **env},
            "cwd": self.media,
            "stdin": subprocess.DEVNULL,
        }

    def up(self):
        """Start the default profile in the order of `depends_on`, and wait until it is healthy."""
        names = [name for name, service in self.services.items() if "profiles" not in service]
        for name in names:
            self._start(name)
        for name in names:
            self._wait(name)

    def _start(self, name):
        service = self.services[name]
        if name == "postgres" or name in self._processes:
            return
        for other in service.get("depends_on", {}):
            self._start(other)
            self._wait(other)
        with (self.folder / f"{name}.log").open("wb") as log:
            options = self._options(name, service["command"])
            self._processes[name] = subprocess.Popen(**options, stdout=log, stderr=log)
        if service["command"][:2] == ["skerry", "worker"] and hasattr(os, "sched_setaffinity"):
            # As `cpuset` would, so that a large machine does not start a process for each core.
            os.sched_setaffinity(self._processes[name].pid, [max(os.sched_getaffinity(0))])

    def _wait(self, name):
        def ready():
            process = self._processes.get(name)
            assert process is None or process.poll() is None, self.log(name)
            if not (healthy := self.healthy(name)) and process:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(1)  # Each check starts a process.
            return healthy

        if "healthcheck" in self.services[name]:
            wait_until(ready, f"{name} to be healthy")
        else:
            assert self._processes[name].wait(90) == 0, self.log(name)

    def healthy(self, name):
        kind, *command = self.services[name]["healthcheck"]["test"]
        shell = ["sh", "-c"] if kind == "CMD-SHELL" else []
        options = self._options(name, [*shell, *command])
        return subprocess.run(**options, capture_output=True, timeout=60).returncode == 0

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def terminate(self, name):
        """SIGTERM to the first process alone, as a container gets it."""
        self._processes[name].send_signal(signal.SIGTERM)
        return self._processes[name]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._processes.values():
            if process.poll() is None:
                family = psutil.Process(process.pid).children(recursive=True)
                process.kill()
                process.wait()
                for member in family:
                    with suppress(psutil.NoSuchProcess):
                        member.kill()
