"""The numbers under which the index files a row. They are stored, so none may ever change."""

import hashlib
import re

from skerry.access.urls import redacted
from skerry.storage.tables.encoding import storable

# Failures have the negative ones, so that a retry drops them as one range.
OK, FAILED = 0, -1
_LONGEST_CAUSE = 500
# Its group is a size, a count or a time. Quoted names and codes, which tell causes apart, are not.
_FIGURE = re.compile(
    r'"[^"]*"|(?:answered|[Ee]rrno|signal|status) -?\d+'
    r"|(?<![\w.])(0x[0-9a-f]{6,}|\d+(?:[.,:x]\d+)*)"
)


def of_label(label: str) -> int:
    return 1 + _hashed(label)


def of_cause(cause: str) -> int:
    return -2 - _hashed(_without_figures(cause))


def cause_of(error: str, source: str) -> str:
    """An error without its figures and its file's name, so that it is the same for every file."""
    for name in (source, redacted(source)):
        error = error.removeprefix(f"{name}: ")
        if "/" in name:  # A bare name could be any word of the message.
            error = error.replace(name, "the file")
    return _without_figures(error[:_LONGEST_CAUSE])


def _without_figures(cause: str) -> str:
    return _FIGURE.sub(
        lambda found: re.sub(r"^0x\w{6,}|[^x]+", "N", found[1]) if found[1] else found[0], cause
    )


def _hashed(text: str) -> int:
    """62 bits: text of any length fits a key, and a million labels are unlikely to collide."""
    return int.from_bytes(hashlib.blake2b(storable(text).encode(), digest_size=8).digest()) >> 2
