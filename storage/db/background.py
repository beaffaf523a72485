"""Repeats a write, such as the renewal of a lease, in a thread that no error ends."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from skerry.errors import UnavailableError

log = logging.getLogger(__name__)


@contextmanager
def surviving(name: str, **fields: object) -> Iterator[None]:
    """Log what one round of a loop raises, with these fields, and let the loop go on."""
    try:
        yield
    except UnavailableError as error:
        log.warning("%s: %s", name, error, extra=fields)
    except Exception:
        log.exception("%s failed, and will be tried again", name, extra=fields)


@contextmanager
def repeating(
    name: str, seconds: float, step: Callable[[], object], **fields: object
) -> Iterator[threading.Thread]:
    """Call `step` after each pause of so many seconds, until the block ends."""
    over = threading.Event()

    def repeat() -> None:
        while not over.wait(seconds):
            with surviving(name, **fields):
                step()

    thread = threading.Thread(target=repeat, name=name, daemon=True)
    thread.start()
    try:
        yield thread
    finally:
        over.set()
