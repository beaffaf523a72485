"""A private PostgreSQL server, for tests and benchmarks. It never touches a system cluster."""

import itertools
import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import psycopg

from tests.support.processes import alive, wait_until

_PLACES = (
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "usr/libexec/postgresql*",
    "opt/homebrew/opt/postgresql*/bin",
    "usr/local/opt/postgresql*/bin",
)


def find_programs():
    """The folder that holds the server, or None."""
    on_path = [Path(found).resolve().parent] if (found := shutil.which("initdb")) else []
    elsewhere = [path for place in _PLACES for path in sorted(Path("/").glob(place), reverse=True)]
    return next((path for path in on_path + elsewhere if (path / "postgres").exists()), None)


class Postgres:
    """A running server on a free loopback port, and on the addresses in `listen`.

    Without `durable` it never syncs. That loses no commit when the server is killed, only when the
    machine is. Further keywords are settings of the server.
    """

    def __init__(self, *, listen=(), durable=False, **settings):
        self._programs = find_programs()
        assert self._programs, "PostgreSQL is not installed; `make test` installs it"
        # Not in pytest's folder, which another user cannot enter.
        self.folder = Path(tempfile.mkdtemp(prefix="skerry-postgres-"))
        self.log = self.folder / "log"
        self.process = None
        self._password = secrets.token_hex(12)
        self._numbers = itertools.count(1)
        (self.folder / "password").write_text(self._password)
        self._as_user = {"cwd": self.folder}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            self._as_user.update(user=nobody.pw_uid, group=nobody.pw_gid, extra_groups=[])
            for path in (self.folder, self.folder / "password"):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self._settings = {
            "port": self.port,
            "listen_addresses": ",".join(["127.0.0.1", *listen]),
            "unix_socket_directories": "",
            "dynamic_shared_memory_type": "mmap",  # A killed server leaves nothing in /dev/shm.
            **({} if durable else {"fsync": "off", "full_page_writes": "off"}),
            **settings,
        }
        try:
            self._create()
            self.start()
        except BaseException:
            self.close()
            raise

    def _create(self):
        options = "-D data -U skerry --pwfile password -E UTF8 --locale C --no-sync".split()  # noqa: SIM905
        done = subprocess.run(
            [self._programs / "initdb", *options, "--auth", "password"],
            capture_output=True,
            text=True,
            **self._as_user,
        )
        assert done.returncode == 0, done.stderr
        (self.folder / "data/pg_hba.conf").write_text("host all all samenet password\n")

    def url(self, name="postgres", host="127.0.0.1"):
        return f"postgresql://skerry:{self._password}@{host}:{self.port}/{name}"

    def new_database(self, options=""):
        """The URL of a new, empty database."""
        name = f"test_{next(self._numbers)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} {options}")
        return self.url(name)

    def drop_database(self, url):
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")

    def start(self):
        """Return once the server takes connections."""
        settings = [f"--{name}={value}" for name, value in self._settings.items()]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [self._programs / "postgres", "-D", "data", *settings],
                stdout=log,
                stderr=log,
                **self._as_user,
            )
        wait_until(self._ready, "PostgreSQL")

    def _ready(self):
        assert self.process.poll() is None, self.log.read_text()
        with suppress(psycopg.OperationalError):
            psycopg.connect(self.url(), connect_timeout=5).close()
            return True
        return False

    def stop(self, how=signal.SIGINT):
        """Shut down in good order, cutting off the clients."""
        if self.process and self.process.poll() is None:
            self.process.send_signal(how)
            self.process.wait()

    def kill(self):
        """Crash the server, so that the next start recovers from its log."""
        if self.process.poll() is not None:
            return
        self.process.send_signal(signal.SIGSTOP)  # It must fork no more while we list.
        children = psutil.Process(self.process.pid).children(recursive=True)
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()
        self.process.kill()
        self.process.wait()
        wait_until(lambda: not any(map(alive, children)), "PostgreSQL to die")

    def restart(self):
        self.stop()
        self.start()

    def close(self):
        self.stop(signal.SIGQUIT)
        shutil.rmtree(self.folder, ignore_errors=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
