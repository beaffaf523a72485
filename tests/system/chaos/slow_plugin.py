"""An op that takes time but no CPU, so that a fault finds work in hand."""

import time
from pathlib import Path

import skerry


@skerry.op("chaos.linger")
def linger(image: skerry.Image, *, seconds: float = 0.0, gates: str = "") -> skerry.Image:
    """Sleep. Then wait while the folder `gates` has a file named after the first blue value."""
    return image


@skerry.kernel(linger)
def _linger(image, *, seconds, gates):
    time.sleep(seconds)
    while gates and Path(gates, str(image[0, 0, 0])).exists():
        time.sleep(0.02)
    return image
