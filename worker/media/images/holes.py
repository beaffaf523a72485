"""A failed download or a bad disk leaves zeros, which most decoders take for data.

Flat areas can be coded as zeros too. So a run of them is only a reason for a reader to look closer,
and ordinary files pay for no more than the search.
"""

from skerry.errors import MediaError

_ZEROS = bytes(32)


def has_zeros(data: bytes, start: int = 0, end: int | None = None) -> bool:
    return data.find(_ZEROS, start, end) >= 0


def hole_in(name: str) -> MediaError:
    return MediaError(f"the {name} is damaged: zeros stand in place of some of its data")
