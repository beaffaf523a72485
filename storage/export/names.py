"""File names for items, in exports that have a file for each."""

import hashlib
import re

_UNSAFE = re.compile(r"[^\w-]+")


def readable_stem(source: str) -> str:
    """The source's own name, without its extension and whatever a file's name should not hold."""
    last = re.split(r"[/\\]", source.rstrip("/"))[-1]
    readable = _UNSAFE.sub("_", last.rpartition(".")[0] or last).strip("_-")
    return readable.encode()[:100].decode(errors="ignore") or "item"


def stem_of(source: str, frame: int = 0) -> str:
    """A name without an extension that no other item has, even where case is ignored.

    It depends on the item alone, so the labels of one export fit the images of another.
    """
    digest = hashlib.sha256(source.encode(errors="surrogatepass")).hexdigest()[:16]
    return f"{readable_stem(source)}-{digest}" + (f"-{frame:06d}" if frame else "")
