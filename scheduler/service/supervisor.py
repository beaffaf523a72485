"""Child processes that are restarted when they die, and that never outlive their supervisor."""

import ctypes
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

_PR_SET_PDEATHSIG = 1
_LONGEST_BACKOFF = 30.0
LOG_BYTES = 10_000_000


class Part:
    """One program of the service, in a process group of its own."""

    def __init__(
        self, name: str, command: Sequence[str], env: Mapping[str, str], logs: Path
    ) -> None:
        self.name, self.command, self.env = name, command, env
        self.log = logs / f"{name}.log"
        self._backoff = 0.5
        self._restart_at: float | None = None
        self._start()

    def _start(self) -> None:
        with self.log.open("ab") as log:
            self._log_start = log.tell()
            self.process = subprocess.Popen(
                self.command,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # Ctrl-C must not reach it: it would abort a running task.
                preexec_fn=_end_with_parent if sys.platform == "linux" else None,
            )
        self._started = time.monotonic()

    def output(self) -> str:
        """What the current process has written."""
        with self.log.open("rb") as log:
            log.seek(self._log_start)
            return log.read().decode(errors="replace")

    def trim_log(self) -> None:
        """Move a full log to NAME.log.1. By copying, since the part keeps the file open."""
        with suppress(OSError):
            if self.log.stat().st_size > LOG_BYTES:
                try:
                    shutil.copyfile(self.log, self.log.with_suffix(".log.1"))
                finally:  # On a full disk above all.
                    os.truncate(self.log, 0)
                    self._log_start = 0

    def revive(self) -> int | None:
        """Restart the process if it is dead. Returns its exit status, once, when that is news."""
        if self._restart_at is not None:
            if time.monotonic() >= self._restart_at:
                self._restart_at = None
                self._start()
            return None
        if (status := self.process.poll()) is not None:
            self._kill_group()
            healthy = time.monotonic() - self._started > _LONGEST_BACKOFF
            self._backoff = 0.5 if healthy else min(self._backoff * 2, _LONGEST_BACKOFF)
            self._restart_at = time.monotonic() + self._backoff
        return status

    def ask_to_stop(self) -> None:
        self.process.terminate()  # The parent alone, so that a worker finishes its chunks.

    def stop(self, deadline: float) -> None:
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(max(deadline - time.monotonic(), 0))
        if self._restart_at is None:
            self._kill_group()
        self.process.wait()

    def _kill_group(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)


def _end_with_parent() -> None:
    """Have Linux stop the child even if the supervisor gets SIGKILL."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
