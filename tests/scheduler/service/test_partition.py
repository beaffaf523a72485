"""A fleet whose workers share only PostgreSQL, Redis and the media, and lose touch."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from sqlalchemy import text

from skerry.scheduler.service import redis_server
from skerry.storage.db.database import Database
from skerry.storage.jobs import jobs
from skerry.storage.results import result_rows
from tests.support.models import channel_means
from tests.support.namespaces import Network
from tests.support.paths import ROOT
from tests.support.photos import write_images
from tests.support.postgres import Postgres, find_programs
from tests.support.processes import Background, wait_until

PHOTOS = 60


class Fleet:
    """PostgreSQL, Redis and the scheduler on the hub, and a worker on each of two hosts."""

    def __init__(self, stack, folder):
        self.network = stack.enter_context(Network(hosts=2))
        self.homes = [folder / "first", folder / "second"]
        addresses = self.network.hub_addresses
        stack.enter_context(self.network.inside("hub"))
        self.url = url = stack.enter_context(Postgres(listen=addresses)).new_database()
        self.database = stack.enter_context(closing(Database(url)))
        options = ["--bind", "127.0.0.1", *addresses, "--protected-mode", "no", "--save", ""]
        program = shutil.which("redis-server") or "valkey-server"
        redis = subprocess.Popen([program, *options], cwd=folder, stdout=subprocess.DEVNULL)
        stack.enter_context(redis)
        stack.callback(redis.kill)
        wait_until(lambda: redis_server.answers("redis://127.0.0.1"), "Redis")

        def start(home, address, *command):
            env = {
                "SKERRY_HOME": str(home),
                "SKERRY_DATABASE_URL": url.replace("127.0.0.1", address),
                "SKERRY_BROKER_URL": f"redis://{address}:6379/0",
                "SKERRY_LEASE_SECONDS": "3",
                "SKERRY_PLUGINS": "tests.support.gate_plugin",
                "PYTHONPATH": os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", ".")]),
            }
            stack.enter_context(Background(home.with_suffix(".log"), *command, env=env))

        start(folder / "hub", "127.0.0.1", "beat")
        for host, home in enumerate(self.homes):
            home.mkdir()
            self.let_through(host, 0)
            with self.network.inside(host):
                start(home, addresses[host], "worker", "--processes", "1")

    def let_through(self, host, photos):
        with (self.homes[host] / "gate").open("ab") as gate:
            gate.truncate(photos)


@pytest.fixture
def fleet(tmp_path):
    if find_programs() is None:
        pytest.skip("PostgreSQL is not installed; `make test` installs it")
    with ExitStack() as stack:
        yield Fleet(stack, tmp_path)


def test_workers_on_two_hosts_finish_a_job_across_a_partition(fleet, tmp_path):
    expected = write_images(tmp_path / "photos", PHOTOS)
    model = channel_means(tmp_path / "net.onnx")
    # In a process of its own, so that the plugin's op stays out of the other tests' catalogue.
    code = "from tests.support.gate_plugin import submit; submit()"
    arguments = [fleet.url, tmp_path / "photos", model]
    subprocess.run([sys.executable, "-c", code, *arguments], cwd=ROOT, check=True)
    (job,) = jobs.latest(fleet.database, 1)
    Path(model).unlink()

    def rows():
        return list(result_rows.stream(fleet.database, job.id))

    def contributors():
        return {row["metadata"]["worker"] for row in rows()}

    def chunks_running():
        with fleet.database.read() as connection:
            return connection.scalar(text("SELECT count(*) FROM chunks WHERE state = 'running'"))

    wait_until(lambda: all((home / "arrived").exists() for home in fleet.homes), "both to work")
    fleet.network.link(0, "down")
    fleet.let_through(0, PHOTOS)  # It finishes its chunk, and cannot say so.
    wait_until(lambda: chunks_running() < 2, "the lease of the lost worker to expire")
    fleet.let_through(1, PHOTOS // 2)
    wait_until(rows, "the other worker to go on")
    log = fleet.homes[0].with_suffix(".log")
    wait_until(lambda: "cannot use the database" in log.read_text(), "the worker to notice")
    fleet.network.link(0, "up")
    wait_until(lambda: len(contributors()) == 2, "the lost worker to join in again")
    fleet.let_through(1, PHOTOS)
    wait_until(lambda: jobs.get(fleet.database, job.id).state.ended, "the job to end")

    assert jobs.get(fleet.database, job.id).state == "succeeded"
    found = [(row["source"], sorted(row["outputs"]["means"][0])) for row in rows()]
    assert found == [(source, sorted(mean[:3])) for source, mean in expected.items()]
    assert {row["metadata"]["networks"]["net"]["model"] for row in rows()} == {model}
