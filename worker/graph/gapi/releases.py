"""How OpenCV's releases differ in what they write. A blob does not say which one wrote it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Release:
    name: str
    kinds: tuple[str, ...]  # A kind is written as its position here.
    has_constants: bool = True  # Whether the values of constants follow the list of outputs.
    has_elements: bool = True  # Whether a data record says what an array or an opaque holds.
    channel_step: int = 8  # A matrix's type is depth + step x (channels - 1).

    def kind(self, code: int) -> str | None:
        return self.kinds[code] if 0 <= code < len(self.kinds) else None


_KINDS = (
    *("unknown", "bool", "int", "int64", "double", "float", "uint64", "string"),
    *("point", "point2f", "point3f", "size", "rect", "scalar", "mat", "prim"),
)


def _without(*absent: str) -> tuple[str, ...]:
    """New kinds were put in the middle of the enum, which renumbered all that came after."""
    return tuple(kind for kind in _KINDS if kind not in absent)


RELEASES = (
    Release("4.7 to 4.13", _KINDS),
    Release("5.0", _KINDS, channel_step=32),
    Release("4.5.5 to 4.6", _without("point3f")),
    Release("4.5.3", _without("point3f"), has_constants=False),
    Release("4.5.1 to 4.5.2", _without("point3f", "int64"), has_constants=False),
    Release("4.5.0", _without("point3f", "int64", "point2f"), has_constants=False),
    Release(
        "4.4",
        _without("point3f", "int64", "point2f", "float", "uint64", "string", "prim"),
        has_constants=False,
        has_elements=False,
    ),
)
