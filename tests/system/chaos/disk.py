"""A small file system that can be filled. Mounting it takes a namespace of one's own."""

import os
import shutil
import subprocess
from contextlib import contextmanager, suppress

# Not as root, which PostgreSQL refuses, but with the right to mount.
UNSHARED = ["unshare", "--map-user=1000", "--map-group=1000", "--keep-caps", "--mount"]


def _mounting(folder):
    return ["mount", "-t", "tmpfs", "-o", "size=192m,mode=700", "tmpfs", folder]


def can_be_had(folder):
    trial = [*UNSHARED, *_mounting(folder)]
    return shutil.which("unshare") and not subprocess.run(trial, capture_output=True).returncode


def mount(folder):
    folder.mkdir(parents=True)
    subprocess.run(_mounting(folder), check=True)


@contextmanager
def filled(folder, leaving):
    """Gives a call that takes whatever has come free since, as another program would."""
    with (folder / "filler").open("wb") as file:

        def take():
            if (free := shutil.disk_usage(folder).free - leaving) > 0:
                with suppress(OSError):
                    os.posix_fallocate(file.fileno(), os.fstat(file.fileno()).st_size, free)

        try:
            while shutil.disk_usage(folder).free > leaving:
                take()
            yield take
        finally:
            (folder / "filler").unlink()
