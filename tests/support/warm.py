"""Spares each `skerry` command of a test its imports, which take most of its time."""

import os
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

_CLIENT, _SERVER = (str(Path(__file__).with_name(f"warm_{it}.py")) for it in ("client", "server"))
# Python, the linker and the libraries read these as they load, which is too early for a fork.
_READ_AT_START = ("PYTHON", "LD_", "LANG", "LC_", "TZ", "OPENCV_", "TERM", "FORCE_COLOR")
_server = None


def _conditions(env):
    """What a fork takes from the server, and not from its client."""
    network = Path("/proc/thread-self/ns/net").readlink()
    variables = {name: value for name, value in env.items() if name.startswith(_READ_AT_START)}
    return variables, os.sched_getaffinity(0), network


class _Server:
    def __init__(self, stack):
        self._stack, self._env, self._address = stack, dict(os.environ), None
        self.conditions = _conditions(self._env)

    def address(self):
        """The first call starts it."""
        self._address = self._address or self._start()
        return self._address

    def _start(self):
        # Not in pytest's folder, whose path may be too long for a socket.
        folder = self._stack.enter_context(tempfile.TemporaryDirectory(prefix="skerry-warm-"))
        # Python sets up its streams for what it finds at the start, and commands get pipes.
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with socket.create_server(f"{folder}/socket", family=socket.AF_UNIX) as listener:
            server = [sys.executable, "-P", _SERVER, str(listener.fileno())]
            process = self._stack.enter_context(
                subprocess.Popen(server, pass_fds=[listener.fileno()], env=self._env, **pipes)
            )
        assert process.stdout.readline() == b"ready\n", process.communicate()[1].decode()
        return f"{folder}/socket"


@contextmanager
def available():
    """Only on Linux, where a process that has loaded these libraries may fork."""
    global _server
    with ExitStack() as stack:
        _server = _Server(stack) if sys.platform == "linux" else None
        try:
            yield
        finally:
            _server = None


def command(env=None):
    """What to run in place of `skerry`, or None where only a fresh interpreter behaves right."""
    if _server is None or _conditions(os.environ if env is None else env) != _server.conditions:
        return None
    return [sys.executable, "-I", "-S", _CLIENT, _server.address()]
