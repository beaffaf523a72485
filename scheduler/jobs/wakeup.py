"""Wakes beat ahead of its tick, through a named pipe in the state folder.

It is only a short cut. A beat that is not notified, as on another machine, finds the work in the
database at its next tick.
"""

import os
import select
import stat
import time
from contextlib import suppress

from skerry.schema.settings import Settings


class WakeUp:
    def __init__(self, settings: Settings) -> None:
        self._path = settings.home / "beat.wakeup"
        self._pipe: int | None = None

    def notify(self) -> None:
        """It never waits, and never fails."""
        with suppress(OSError):
            pipe = self._open(os.O_WRONLY)
            try:
                os.write(pipe, b".")
            finally:
                os.close(pipe)

    def listen(self) -> None:
        with suppress(OSError):
            with suppress(FileExistsError):
                os.mkfifo(self._path, 0o600)
            self._pipe = self._open(os.O_RDWR)  # With no writer, a pipe would always be readable.

    def wait(self, seconds: float) -> bool:
        """Returns whether it was notified, now or since the last wait."""
        if self._pipe is None:
            time.sleep(seconds)
            return False
        if not select.select([self._pipe], [], [], seconds)[0]:
            return False
        with suppress(BlockingIOError):  # Another beat was quicker.
            os.read(self._pipe, 4096)
        return True

    def close(self) -> None:
        if self._pipe is not None:
            os.close(self._pipe)
            self._pipe = None

    def _open(self, mode: int) -> int:
        pipe = os.open(self._path, mode | os.O_NONBLOCK)
        if not stat.S_ISFIFO(os.fstat(pipe).st_mode):
            os.close(pipe)
            raise OSError(f"{self._path} is not a pipe")
        return pipe
