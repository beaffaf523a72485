"""A Redis, two beats and two workers of one child each, for a test to harm."""

import os
import re
import subprocess
from contextlib import ExitStack, suppress
from itertools import count

import psutil
import psycopg
from sqlalchemy import select

from skerry.access.projects import DEFAULT, Actor, acting
from skerry.scheduler.jobs.submission import submit
from skerry.scheduler.service import redis_server
from skerry.schema.job import JobSpec
from skerry.schema.settings import Settings
from skerry.storage.db.database import Clock, Database
from skerry.storage.jobs import jobs
from skerry.storage.tables import ChunkRow, ChunkState, JobRow
from skerry.worker.process import broker
from tests.support.processes import Background, wait_until
from tests.system.chaos import disk, slow_plugin

REFUSAL = re.compile("cannot use the database|the disk of the database")
READY = " ready."  # How Celery's log says that a worker takes messages.


class Member(Background):
    """A worker or a beat."""

    def __init__(self, log, arguments, env):
        super().__init__(log, *arguments, env=env)
        self.arguments, self.home, self._name = arguments, env["SKERRY_HOME"], None

    @property
    def name(self):
        """A worker's name, once it takes messages."""
        if not self._name:  # It is asked at every poll, and the log grows.
            found = re.search(r"(\S+@\S+)" + re.escape(READY), self.log.read_text())
            self._name = found and found[1]
        return self._name

    def send_to_all(self, signal):
        for process in [psutil.Process(self.process.pid), *self.descendants()]:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(signal)

    def kill(self):
        if self.process.returncode is None:
            self.__exit__()


class Fleet:
    """On SQLite, unless it is given a PostgreSQL server.

    With `small_disk`, the artifacts and the tables are on a file system that can be filled.
    """

    def __init__(self, folder, postgres=None, *, lease_seconds=None, plugins=(), small_disk=False):
        self.folder, self.postgres, self._numbers = folder, postgres, count()
        home = folder / "home"
        self.disk, where = folder / "disk" if small_disk else None, ""
        stored = self.disk or home
        if self.disk:
            disk.mount(self.disk)
        if self.disk and postgres:  # Not its log: without room for that, the server stops.
            (self.disk / "tables").mkdir()
            with psycopg.connect(postgres.url(), autocommit=True) as connection:
                connection.execute(f"CREATE TABLESPACE small LOCATION '{self.disk / 'tables'}'")
            where = "TABLESPACE small"
        url = postgres.new_database(where) if postgres else f"sqlite:///{stored}/skerry.db"
        self.settings = settings = Settings(home=home, artifacts=str(stored / "artifacts"))
        self._redis_command, self.broker_url = redis_server.prepare(settings)
        self.database, self.artifacts = Database(url), stored / "artifacts"
        self.lease_seconds = lease_seconds
        self._env = {name: "" for name in os.environ if name.startswith("SKERRY_")} | {
            "SKERRY_ARTIFACTS": str(self.artifacts),
            "SKERRY_DATABASE_URL": url,
            "SKERRY_BROKER_URL": self.broker_url,
            "CHAOS_FLEET": "1",
            "SKERRY_LEASE_SECONDS": str(lease_seconds or ""),
            "SKERRY_PLUGINS": ",".join([slow_plugin.__file__, *map(str, plugins)]),
        }
        self.members = []
        self.supply = lambda: None  # Submits more work, if that is running out.

    def __enter__(self):
        with ExitStack() as stack:
            stack.callback(self.database.close)
            stack.callback(self.kill_redis)
            stack.callback(lambda: [member.kill() for member in self.members])
            self.start_redis()
            # With state folders of their own, only the lease tells one host of the other's end.
            for host in ("host-a", "host-b"):
                self._start(("worker", "--processes", "1"), self.folder / host)
                self._start(("beat",), self.folder / host)
            self.wait(lambda: all(worker.name for worker in self.all("worker")), "the workers")
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def start_redis(self):
        with (self.folder / "redis.log").open("ab") as log:
            self._redis = subprocess.Popen(self._redis_command, stdout=log, cwd=self.folder)
        wait_until(lambda: redis_server.answers(self.broker_url), "Redis")

    def kill_redis(self):
        self._redis.kill()
        self._redis.wait()

    def _start(self, arguments, home):
        log = self.folder / f"{arguments[0]}-{next(self._numbers)}.log"
        self.members.append(Member(log, arguments, self._env | {"SKERRY_HOME": str(home)}))

    def all(self, command):
        return [member for member in self.members if member.arguments[0] == command]

    def remove(self, member):
        member.kill()
        self.members.remove(member)

    def replace(self, member):
        self.remove(member)
        self._start(member.arguments, member.home)

    def wait(self, condition, what):
        """Wait, and meanwhile start again what refused to start during an outage."""

        def tended():
            for member in list(self.members):
                if member.process.poll() is not None:
                    said = member.log.read_text()
                    refused = REFUSAL.search(said) and "Traceback" not in said
                    assert refused, f"{member.log} ended by itself:\n{said[-3000:]}"
                    assert not member.name, f"{member.log} did not outlast an outage"
                    self.replace(member)
            return condition()

        return wait_until(tended, f"{what}; the logs are in {self.folder}")

    def submit(self, graph, inputs, project=DEFAULT, **keys):
        path = self.folder / "graph.json"
        graph.save(path)
        spec = JobSpec(graph=str(path), inputs=inputs, force=True, **keys)
        with acting(Actor(project)):
            return submit(self.database, spec, queue=broker.queue_of("cpu")).id

    def job(self, job_id):
        return jobs.get(self.database, job_id)

    def jobs_of(self, schedule):
        """With those that are half deleted."""
        with self.database.read() as connection:
            return set(connection.scalars(select(JobRow.id).filter_by(schedule=schedule)))

    def finish(self, job_id):
        self.wait(lambda: self.job(job_id).state.ended, f"the end of job {job_id}")

    def chunks(self, *conditions):
        with self.database.read() as connection:
            return connection.execute(select(ChunkRow).where(*conditions)).all()

    def in_hand(self, *conditions):
        """Each live worker that holds a lease, with its chunk."""
        leased = (ChunkRow.state == ChunkState.RUNNING, ChunkRow.lease_expires > Clock())
        running = {c.worker.partition("/")[0]: c for c in self.chunks(*leased, *conditions)}
        return {w: running[name] for w in self.all("worker") if (name := w.name) in running}

    def claims(self):
        """A set that gains a member whenever a chunk is claimed."""
        return {(chunk.job_id, chunk.id, chunk.token) for chunk in self.chunks(ChunkRow.token > 0)}
