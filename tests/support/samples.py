"""The sample media and their known answers, as tests/data/media/README.md describes them."""

import json

from tests.support.paths import SAMPLES

EXPECTED = json.loads((SAMPLES / "expected.json").read_text("utf-8"))


def samples(expect, folder=""):
    """The relative paths of the entries with this `expect`."""
    return [
        n for n, entry in EXPECTED.items() if n.startswith(folder) and entry["expect"] == expect
    ]


def quadrants(image):
    """The mean of the middle of each quadrant, row by row, to compare with `quadrants_bgr`."""
    rows, columns = (
        [slice(size * k // 8, size * (k + 2) // 8) for k in (1, 5)] for size in image.shape[:2]
    )
    return [image[y, x].mean((0, 1)) for y in rows for x in columns]
