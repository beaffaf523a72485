"""The fingerprints of remote files, and which version of each this process opened last."""

import threading
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

REMEMBERED = 4096  # More than a chunk has sources.

_opened: OrderedDict[str, str | None] = OrderedDict()
_replaced: set[str] = set()  # Those of `_opened` whose servers have since named another version.
_lock = threading.Lock()


def fingerprint_in(details: Mapping[str, Any]) -> str | None:
    """The ETag among an object's details or an answer's headers.

    A weak ETag may stay while the bytes change, and so may a date that counts whole seconds.
    """
    tag = str(details.get("ETag") or details.get("etag") or "")
    unquoted = tag.strip('"')
    trusted = unquoted and tag.isascii() and tag.isprintable() and not tag.startswith("W/")
    return f"etag:{unquoted}" if trusted else None


def note_opened(url: str, details: Mapping[str, Any]) -> None:
    with _lock:
        _opened[url] = fingerprint_in(details)
        _opened.move_to_end(url)
        _replaced.discard(url)
        if len(_opened) > REMEMBERED:
            _replaced.discard(_opened.popitem(last=False)[0])


def note_current(url: str, fingerprint: str | None) -> None:
    with _lock:
        if fingerprint and _opened.get(url, fingerprint) != fingerprint:
            _replaced.add(url)


def is_replaced(url: str) -> bool:
    """Whether a file that is still open is known to be of a former version."""
    return url in _replaced


def last_opened(url: str) -> str | None:
    return _opened.get(url)
