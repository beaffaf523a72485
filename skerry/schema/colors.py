"""The one palette for boxes and masks: of the drawing ops, the exports and the web page.

Stored graphs draw with it, so its colours cannot change.
"""

import colorsys
import zlib

Color = tuple[int, int, int]  # Red, green and blue.

# Steps of the golden ratio keep the hues of neighbouring classes far apart.
_HUES = [(1 / 3 + index * 0.618034) % 1 for index in range(256)]
PALETTE: list[Color] = [
    (int(r), int(g), int(b)) for r, g, b in (colorsys.hsv_to_rgb(hue, 0.85, 255) for hue in _HUES)
]


def color_of(label: int | str | None) -> Color:
    """Of a class's number or name, the same in every image and job."""
    if isinstance(label, str):  # Not `hash`, which differs from process to process.
        label = zlib.crc32(label.encode())
    return PALETTE[(label or 0) % len(PALETTE)]


def is_light(color: Color) -> bool:
    """Whether black text reads better on it than white."""
    return 0.299 * color[0] + 0.587 * color[1] + 0.114 * color[2] > 128
