"""Has a child process embed a search's words or image, so that the caller loads no model.

The child starts with the first search that needs it, and ends after some idle minutes.
"""

import threading
from dataclasses import dataclass, field
from typing import Any

from skerry.errors import UnavailableError
from skerry.scheduler.render.processes import Child, DecoderLostError

PROGRAM = "skerry.scheduler.search.child"
SECONDS = 1800  # The first search may have to download and convert a text side.
IDLE_SECONDS = 300


@dataclass(frozen=True)
class Request:
    database_url: str = field(repr=False)
    job_id: str
    output: str
    query: str | bytes  # Words, or the content of an image's file.
    name: str


class Encoder:
    def __init__(self) -> None:
        self._child = Child("", SECONDS, PROGRAM)
        self._lock = threading.Lock()
        self._idle: threading.Timer | None = None

    def embed(self, request: Request) -> Any:
        """A row for each vector that the query gives."""
        with self._lock:
            if self._idle:
                self._idle.cancel()
            try:
                return self._child.ask(request, request.name)
            except DecoderLostError:
                raise UnavailableError(
                    "the process that embeds what to look for crashed or hung. It may lack memory"
                ) from None
            except KeyboardInterrupt:  # Its answer would be taken for that of the next request.
                self._child.close()
                raise
            finally:
                self._idle = threading.Timer(IDLE_SECONDS, self.close)
                self._idle.daemon = True
                self._idle.start()

    def close(self) -> None:
        """A child that is at work ends with this process."""
        if self._lock.acquire(blocking=False):
            try:
                if self._idle:
                    self._idle.cancel()
                self._child.close()
            finally:
                self._lock.release()
