"""The private Redis of `skerry up`."""

import secrets
import shutil
import socket

from skerry._internal.files import replacing
from skerry.errors import UnavailableError
from skerry.schema.settings import Settings
from skerry.worker.interface import broker


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def find_program() -> str | None:
    return shutil.which("redis-server") or shutil.which("valkey-server")


def prepare(settings: Settings) -> tuple[list[str], str]:
    """The command that starts the server, and its URL."""
    program = find_program()
    if program is None:
        raise UnavailableError(
            "the service needs Redis, and neither redis-server nor valkey-server is on PATH.\n"
            "Install one (apt install redis-server, dnf install valkey, brew install redis), or "
            "set SKERRY_BROKER_URL to one that runs.\n`skerry run` works without Redis."
        )
    port, password = free_port(), secrets.token_hex(24)
    # In a file, since other users can read a command line. Nothing is saved: SQL is the truth.
    lines = [
        "bind 127.0.0.1",
        f"port {port}",
        f"requirepass {password}",
        'save ""',
        "appendonly no",
    ]
    config = settings.folder() / "redis.conf"
    with replacing(config, mode=0o600) as file:
        file.write("\n".join(lines).encode() + b"\n")
    return [program, str(config)], f"redis://:{password}@127.0.0.1:{port}/0"


def answers(url: str) -> bool:
    try:
        broker.check(url)
    except UnavailableError:
        return False
    return True
