"""Sends long answers so that neither many readers nor stalled ones hold up the rest of the API."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Generator, Mapping
from contextlib import ExitStack, closing

import anyio
from anyio.lowlevel import RunVar
from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from skerry.errors import SkerryError, UnavailableError, full_disk
from skerry.scheduler.api.access import Permit
from skerry.schema.export_formats import BROKEN
from skerry.storage.monitoring.logs import scrubbed

STALL_SECONDS = 30.0
AT_ONCE = 8  # Each holds a page of rows.
MOST_WAITING, WAIT_SECONDS = 24, 1.5 * STALL_SECONDS
_THREADS = 2  # Reading rows holds the interpreter's lock, so more would only slow the routes.


class ImpatientProtocol(H11Protocol):
    """Cuts a connection whose client has taken nothing for too long."""

    _watch: asyncio.TimerHandle | None = None

    def pause_writing(self) -> None:
        super().pause_writing()
        self._check(None)

    def resume_writing(self) -> None:
        self._stop_watching()
        super().resume_writing()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_watching()
        super().connection_lost(exc)

    def _check(self, before: int | None) -> None:
        if (unsent := self.transport.get_write_buffer_size()) == before:
            self.transport.abort()  # Closing it would wait until the rest had been read.
        else:
            self._watch = self.loop.call_later(STALL_SECONDS, self._check, unsent)

    def _stop_watching(self) -> None:
        if self._watch is not None:
            self._watch.cancel()


class Places:
    """Lets a few exports run, and a few more wait for their turn."""

    def __init__(self) -> None:
        self._running = threading.Semaphore(AT_ONCE)
        self._waiting = threading.Semaphore(MOST_WAITING)

    async def take(self) -> Callable[[], None]:
        """Returns the call that gives the place back."""
        if self._waiting.acquire(blocking=False):
            with anyio.move_on_after(WAIT_SECONDS), ExitStack() as waiting:
                waiting.callback(self._waiting.release)
                while not self._running.acquire(blocking=False):
                    await anyio.sleep(0.1)
                return self._running.release
        raise UnavailableError(f"{AT_ONCE} exports are under way, and more wait. Try again later")


class Threads:
    """A few threads for heavy work, apart from those that the routes share."""

    def __init__(self, name: str, count: int = _THREADS) -> None:
        self._count = count
        self._limiter: RunVar[anyio.CapacityLimiter] = RunVar(name)

    def limiter(self) -> anyio.CapacityLimiter:
        if (limiter := self._limiter.get(None)) is None:
            self._limiter.set(limiter := anyio.CapacityLimiter(self._count))
        return limiter


EXPORT_THREADS, PAGE_THREADS = Threads("exports"), Threads("pages")


class Download(StreamingResponse):
    """If it fails midway, its last line says why and the connection is cut."""

    def __init__(
        self,
        pieces: Generator[bytes, None, None],
        permit: Permit,
        threads: anyio.CapacityLimiter,
        ended: Callable[[], None],
        headers: Mapping[str, str],
        media_type: str,
    ) -> None:
        self._pieces, self._permit, self._threads, self._ended = pieces, permit, threads, ended
        super().__init__(self._spoiled_on_failure(), 200, headers, media_type)

    async def _spoiled_on_failure(self) -> AsyncIterator[bytes]:
        pieces = self._permit.guard(self._pieces)
        try:
            while True:
                piece = await anyio.to_thread.run_sync(next, pieces, None, limiter=self._threads)
                if piece is None:
                    return
                yield piece
        except Exception as error:
            known = error if isinstance(error, SkerryError) else full_disk(error)
            why = f" {known.code}: {scrubbed(str(known))}" if known else ""
            # With a second quotation mark, a reader of CSV would take the line for a cell.
            yield BROKEN + " ".join(why.replace('"', "'").splitlines()).encode(errors="replace")
            raise

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            with closing(
                self._pieces
            ):  # A reader who leaves must free the temporary files at once.
                await super().__call__(scope, receive, send)
        finally:
            self._ended()
