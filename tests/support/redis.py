"""A private Redis server, with or without TLS."""

import subprocess
from contextlib import contextmanager

import pytest

from skerry.scheduler.service.redis_server import find_program, free_port
from tests.support.processes import wait_until


@contextmanager
def redis_at(folder, *options, tls=False):
    """Yields its port. `options` are those of its command line."""
    program, port, log = find_program(), free_port(), folder / "redis.log"
    if program is None:
        pytest.skip("Redis is not installed; `make test` installs it")
    ports = ["--port", "0", "--tls-port", port] if tls else ["--port", port]
    command = [program, "--bind", "127.0.0.1", "--save", "", *map(str, [*ports, *options])]
    with (
        log.open("w") as out,
        subprocess.Popen(command, cwd=folder, stdout=out) as server,
    ):
        try:
            wait_until(lambda: "Ready to accept" in log.read_text(), "Redis")
            yield port
        finally:
            server.kill()
