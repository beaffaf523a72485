"""Real Skerry processes, for tests."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress

import httpx
import psutil

from tests.support import warm
from tests.support.paths import ROOT

SKERRY = [sys.executable, "-m", "skerry"]


def wait_until(condition, what, seconds=90):
    """Return the condition's first true value. The limit is only there to end a broken test."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return value


def skerry(*arguments, status=0, **options):
    """Run a command to its end. Whatever the user did, it must not print a traceback.

    It is forked from a process that has imported Skerry. To test start-up, run `SKERRY` itself.
    """
    program = warm.command(options.get("env")) or SKERRY
    done = subprocess.run(
        [*program, *map(str, arguments)], capture_output=True, text=True, timeout=180, **options
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stderr
    return done


def json_lines(text):
    return [json.loads(line) for line in text.split("\n") if line]


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Background:
    """A command that runs beside the test, and is killed with its descendants after it."""

    def __init__(self, log, *arguments, env=None):
        self.log = log
        with log.open("wb") as file:
            self.process = subprocess.Popen(
                [*SKERRY, *map(str, arguments)],
                stdout=file,
                stderr=file,
                env={**os.environ, **(env or {})},
                start_new_session=True,
                # A test run in the background of a shell inherits an ignored SIGINT.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )

    def descendants(self):
        with suppress(psutil.NoSuchProcess):
            return psutil.Process(self.process.pid).children(recursive=True)
        return []

    def find(self, *words):
        """The live descendants whose command line has all the words."""
        found = []
        for process in self.descendants():
            with suppress(psutil.NoSuchProcess):
                if alive(process) and all(word in " ".join(process.cmdline()) for word in words):
                    found.append(process)
        return found

    def pool(self):
        """The processes that run chunks. A forked one has the command line of `skerry run`."""
        return self.find("skerry run ") + self.find("spawn_main")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        family = self.descendants()
        self.process.kill()
        self.process.wait()
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.kill()


class Service(Background):
    """`skerry up` on a free port."""

    def __init__(self, home, *arguments, env=None, flower=False):
        self.home = home
        roots = f"{home.parent.parent},{ROOT}"  # Every test's folder, and ours.
        policy = {"SKERRY_MEDIA_ROOTS": roots, "SKERRY_ALLOWED_HOSTS": "127.0.0.1"}
        policy |= {"SKERRY_EXPORT_ROOTS": roots}
        env = {"SKERRY_HOME": str(home), **policy, **(env or {})}
        arguments = arguments if flower else (*arguments, "--no-flower")
        super().__init__(home.with_suffix(".log"), "up", "--port", "0", *arguments, env=env)
        self.url = wait_until(self._announced, "the service")[1]
        self.token = (home / "token").read_text()
        self.broker_url = json.loads((home / "service.json").read_text())["broker_url"]

    def _announced(self):
        assert self.process.poll() is None, self.log.read_text()
        return re.search(r"is up at (\S+)", self.log.read_text())

    def cancel_all(self):
        headers = {"Authorization": f"Bearer {self.token}"}
        with httpx.Client(headers=headers, trust_env=False, verify=False, timeout=60) as http:
            for job in http.get(f"{self.url}/v1/jobs?state=queued&state=running").json():
                http.post(f"{self.url}/v1/jobs/{job['id']}/cancel")
