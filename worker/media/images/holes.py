"""A failed download or a bad disk leaves zeros, which most decoders take for data.

Flat areas can be coded as zeros too. So a run of them is only a reason for a reader to look closer,
and ordinary files pay for no more than the search.
"""

import re

from skerry.errors import MediaError

_ZEROS = bytes(32)
_NOT = {0: re.compile(rb"[^\0]"), 0xFF: re.compile(rb"[^\xff]")}


def has_zeros(data: bytes, start: int = 0, end: int | None = None) -> bool:
    return data.find(_ZEROS, start, end) >= 0


def runs_of(byte: int, data: bytes) -> list[tuple[int, int]]:
    """Where each run of 0, or of 0xFF as erased flash memory holds, starts and stops."""
    runs, stop, least = [], 0, bytes([byte]) * len(_ZEROS)
    while (start := data.find(least, stop)) >= 0:
        other = _NOT[byte].search(data, start)
        runs.append((start, stop := other.start() if other else len(data)))
    return runs


def hole_in(name: str, filler: str = "zeros") -> MediaError:
    return MediaError(f"the {name} is damaged: {filler} stand in place of some of its data")
