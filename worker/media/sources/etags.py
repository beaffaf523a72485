"""The fingerprints of remote files, and which version of each this process opened last."""

import threading
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

REMEMBERED = 4096  # More than a chunk has sources.

_opened: OrderedDict[str, str | None] = OrderedDict()
_seen: OrderedDict[str, str | None] = OrderedDict()  # On opening, or by asking.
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
    for versions in (_opened, _seen):
        _note(versions, url, fingerprint_in(details))


def note_current(url: str, fingerprint: str | None) -> None:
    if fingerprint:
        _note(_seen, url, fingerprint)


def _note(versions: OrderedDict[str, str | None], url: str, fingerprint: str | None) -> None:
    with _lock:
        versions[url] = fingerprint
        versions.move_to_end(url)
        if len(versions) > REMEMBERED:
            versions.popitem(last=False)


def last_seen(url: str) -> str | None:
    return _seen.get(url)


def last_opened(url: str) -> str | None:
    return _opened.get(url)
