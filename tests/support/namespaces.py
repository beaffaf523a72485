"""A private network of namespaces. It has no link to this machine's own network."""

import ctypes
import secrets
import shutil
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

_CLONE_NEWNET = 0x40000000


def _ip(command):
    return subprocess.run(["ip", *command.split()], capture_output=True, text=True, check=True)


def _enter(file):
    if ctypes.CDLL(None, use_errno=True).setns(file.fileno(), _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "cannot enter the namespace")


class Network:
    """A hub, and hosts numbered from 0 that each have one link to it."""

    def __init__(self, hosts):
        self._prefix = f"skerry-{secrets.token_hex(4)}"
        self._hosts = range(hosts)
        self.hub_addresses = [f"10.77.{host}.1" for host in self._hosts]

    def __enter__(self):
        if shutil.which("ip") is None:
            pytest.skip("the `ip` command is not installed")
        hub = f"{self._prefix}-hub"
        with ExitStack() as undo:
            try:
                for place in ("hub", *self._hosts):
                    _ip(f"netns add {self._prefix}-{place}")
                    undo.callback(_ip, f"netns delete {self._prefix}-{place}")
                    _ip(f"-n {self._prefix}-{place} link set lo up")
                for host in self._hosts:
                    name = f"{self._prefix}-{host}"
                    _ip(f"-n {hub} link add to{host} type veth peer name eth0 netns {name}")
                    _ip(f"-n {hub} address add {self.hub_addresses[host]}/24 dev to{host}")
                    _ip(f"-n {name} address add 10.77.{host}.2/24 dev eth0")
                    _ip(f"-n {name} link set eth0 up")
                    self.link(host, "up")
            except subprocess.CalledProcessError as error:
                pytest.skip(f"needs root and network namespaces: {error.stderr.strip()}")
            self._undo = undo.pop_all()
        return self

    def __exit__(self, *_):
        self._undo.close()

    def link(self, host, state):
        _ip(f"-n {self._prefix}-hub link set to{host} {state}")

    @contextmanager
    def inside(self, place):
        """The sockets and processes that this thread makes meanwhile belong to a host or "hub"."""
        with (
            Path("/proc/thread-self/ns/net").open("rb") as before,
            Path(f"/run/netns/{self._prefix}-{place}").open("rb") as wanted,
        ):
            _enter(wanted)
            try:
                yield
            finally:
                _enter(before)
