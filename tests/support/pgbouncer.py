"""A private PgBouncer in transaction mode."""

import os
import pwd
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from sqlalchemy import make_url

from skerry.scheduler.service.redis_server import free_port
from tests.support.processes import wait_until

_CONFIG = """
[databases]
* = host=127.0.0.1 port={server}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = plain
auth_file = users
pool_mode = transaction
default_pool_size = 3
server_round_robin = 1
; Whatever rests on a session then fails every time.
server_reset_query_always = 1
"""


@contextmanager
def pooled(url, **settings):
    """Yields the URL of the same database, through the pooler. Keywords are its settings."""
    program = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
    if program is None:
        pytest.skip("PgBouncer is not installed; `make test` installs it")
    direct, port, as_user = make_url(url), free_port(), {}
    # Not in pytest's folder, which another user cannot enter.
    with tempfile.TemporaryDirectory(prefix="skerry-pgbouncer-") as name:
        folder, log = Path(name), Path(name, "log")
        more = "".join(f"{key} = {value}\n" for key, value in settings.items())
        (folder / "ini").write_text(_CONFIG.format(server=direct.port, port=port) + more)
        (folder / "users").write_text(f'"{direct.username}" "{direct.password}"\n')
        if os.geteuid() == 0:  # PgBouncer refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            as_user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in (folder, *folder.iterdir()):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        with (
            log.open("w") as out,
            subprocess.Popen([program, "ini"], cwd=folder, stderr=out, **as_user) as pooler,
        ):
            try:
                wait_until(lambda: "process up" in log.read_text(), "PgBouncer")
                yield direct.set(port=port).render_as_string(hide_password=False)
            finally:
                pooler.kill()
