"""A failed download or a bad disk leaves zeros, which most decoders take for data.

Flat areas can be coded as zeros too. So a run of them is only a reason for a reader to look closer,
and ordinary files pay for no more than the search.
"""

import re

from skerry.errors import MediaError

_ZEROS = bytes(32)
_NOT_ZERO = re.compile(rb"[^\0]")


def has_zeros(data: bytes, start: int = 0, end: int | None = None) -> bool:
    return data.find(_ZEROS, start, end) >= 0


def zero_runs(data: bytes) -> list[tuple[int, int]]:
    runs, stop = [], 0
    while (start := data.find(_ZEROS, stop)) >= 0:
        other = _NOT_ZERO.search(data, start)
        runs.append((start, stop := other.start() if other else len(data)))
    return runs


def hole_in(name: str) -> MediaError:
    return MediaError(f"the {name} is damaged: zeros stand in place of some of its data")
