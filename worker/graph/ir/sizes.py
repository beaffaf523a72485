"""Sizes that are not known yet.

Shape rules run twice: once for a picture of any size, to refuse a graph that can never work, and
again for each real size. `UNKNOWN` lets one rule, written for plain integers, serve both runs.
"""

from collections.abc import Iterable
from typing import cast


class _Unknown:
    """Arithmetic on it gives an unknown, and every comparison with it holds."""

    def _unknown(self, *_: object) -> "_Unknown":
        return self

    def _holds(self, _: object) -> bool:
        return True

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __neg__ = _unknown
    __truediv__ = __rtruediv__ = __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = _unknown
    __round__ = __ceil__ = __floor__ = __trunc__ = __abs__ = _unknown
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _holds

    def __hash__(self) -> int:
        return -1

    def __repr__(self) -> str:
        return "?"


UNKNOWN = cast(int, _Unknown())


def known(*sizes: int) -> bool:
    for size in sizes:  # noqa: SIM110, as a generator takes thrice as long and this runs very often
        if size is UNKNOWN:
            return False
    return True


def smallest(*sizes: int) -> int:
    """`min`, which by itself would pick a side of an unknown comparison."""
    return min(sizes) if known(*sizes) else UNKNOWN


def largest(*sizes: int) -> int:
    return max(sizes) if known(*sizes) else UNKNOWN


def shrunk(side: int, divisor: int) -> int:
    """The side of a picture that is decoded smaller, to the nearest pixel."""
    return (side + divisor // 2) // divisor


def spell(shape: Iterable[int]) -> str:
    return "x".join(map(str, shape)) or "()"
