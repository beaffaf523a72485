import os
import signal
import socket

import pytest

from tests.support.processes import Service, alive, skerry, wait_until


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_up_leaves_no_process_behind(home, how):
    with Service(home, "--processes", "1") as service:
        wait_until(service.pool, "the worker's child")
        family = service.descendants()
        assert len(family) >= 5

        os.killpg(service.process.pid, how)  # As a terminal does.

        assert service.process.wait(60) == (-how if how == signal.SIGKILL else 0)
        wait_until(lambda: not any(map(alive, family)), "every part to end", seconds=20)
    assert "no service is running" in skerry("submit", "examples/edges/job.yaml", status=1).stderr


def test_up_says_how_to_install_redis(tmp_path):
    done = skerry("up", "--port", 0, env={**os.environ, "PATH": str(tmp_path)}, status=1)

    assert "apt install redis-server" in done.stderr


def test_up_refuses_a_port_in_use():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = skerry("up", "--port", taken.getsockname()[1], status=2)

    assert "address already in use" in done.stderr


def test_a_second_up_on_one_state_folder_is_refused(service):
    assert "already running" in skerry("up", "--port", 0, status=2).stderr


def test_the_service_listens_on_loopback_and_keeps_its_secrets_private(service):
    addresses = {
        connection.laddr.ip
        for process in service.find("")
        for connection in process.net_connections()
        if connection.status == "LISTEN"
    }

    assert addresses == {"127.0.0.1"}
    for name in ("token", "service.json", "redis.conf"):
        assert (service.home / name).stat().st_mode & 0o077 == 0
