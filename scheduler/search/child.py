"""The program of the process that embeds a search's words or image."""

import os
import signal
import sys
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

from skerry.errors import ModelError, SkerryError, cause
from skerry.scheduler.search.encoder import Request
from skerry.schema.settings import Settings
from skerry.storage.db.database import Database
from skerry.storage.search.reading import as_vectors
from skerry.worker.interface.queries import JobEmbedder

MOST_LOADED = 2


class Models:
    def __init__(self) -> None:
        self._loaded: dict[tuple[Any, ...], Callable[..., Any]] = {}

    def answer(self, request: Request) -> Any:
        """A matrix of the query's vectors, or the error that it met."""
        try:
            model = self._model(request)
            by_words = isinstance(request.query, str)
            return as_vectors(
                model(request.query) if by_words else model(request.query, request.name)
            )
        except SkerryError as error:
            return error
        except Exception as error:  # Each runtime has its own.
            return ModelError(f"cannot embed what to look for: {cause(error)}")

    def _model(self, request: Request) -> Callable[..., Any]:
        key = request.database_url, request.job_id, request.output, type(request.query)
        if (model := self._loaded.pop(key, None)) is None:
            if len(self._loaded) == MOST_LOADED:
                del self._loaded[next(iter(self._loaded))]
            database = Database(request.database_url, prepare=False)
            try:
                embedder = JobEmbedder(Settings.load(), database, request.job_id, request.output)
                model = embedder.of_words() if key[-1] is str else embedder.of_images()
            finally:
                database.close()
        self._loaded[key] = model
        return model


def main() -> None:
    def end_with_parent() -> None:
        os.read(0, 1)
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()
    line, models = Connection(int(sys.argv[1])), Models()
    try:
        line.send(None)
        while True:
            line.send(models.answer(line.recv()))
    except (EOFError, ConnectionError):
        os._exit(0)


if __name__ == "__main__":
    main()
