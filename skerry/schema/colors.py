"""One colour for each label, the same in every picture and job."""

import zlib

Color = tuple[int, int, int]

_PALETTE = "e6194b 3cb44b ffe119 4363d8 f58231 911eb4 42d4f4 f032e6 bfef45 fabed4 469990 dcbeff"
PALETTE: list[Color] = [(r, g, b) for r, g, b in map(bytes.fromhex, _PALETTE.split())]


def color_of(label: str | None) -> Color:
    """Class numbers take the colours in turn, so that neighbours differ."""
    text = label or ""
    is_number = text.isascii() and text.isdigit() and len(text) < 10
    return PALETTE[(int(text) if is_number else zlib.crc32(text.encode())) % len(PALETTE)]
