"""A real `skerry up`, for the benchmarks that go through the whole service."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"


@contextmanager
def service() -> Iterator[psutil.Process]:
    command = [sys.executable, "-m", "skerry", "up", "--port", "0", "--no-flower"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as up:
        try:
            if "is up" not in (line := up.stderr.readline()):
                sys.exit(line + up.stderr.read())
            yield psutil.Process(up.pid)
        finally:
            up.terminate()
            up.communicate()


def peak_megabytes(process: psutil.Process) -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6
