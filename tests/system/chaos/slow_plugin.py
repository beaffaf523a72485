"""Ops that take time but no CPU, so that a fault finds work in hand, and a detector of sorts."""

import os
import sys
import time
from pathlib import Path
from typing import Annotated

import skerry

Boxes = Annotated[skerry.Array, "rect"]
Tracks = Annotated[skerry.Array, "int"]

# In a fleet's workers, the ordered stage of a short video starts early, as that of a long one does.
if "CHAOS_FLEET" in os.environ and (routes := sys.modules.get("skerry.worker.jobs.stages.routes")):
    routes.TRACKING_SECONDS = 1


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


@skerry.op("chaos.dawdle")
def dawdle(tracks: Tracks, *, seconds: float = 0.0) -> Tracks:
    return tracks


@skerry.kernel(dawdle)
def _dawdle(tracks, *, seconds):
    time.sleep(seconds)
    return tracks


@skerry.op("chaos.walkers", roles=("boxes", "scores"))
def walkers(image: skerry.Image) -> tuple[Boxes, Annotated[skerry.Array, "float"]]:
    """By the number that a frame shows, two boxes that cross it again and again."""
    return skerry.Array(of="rect"), skerry.Array(of="float")


@skerry.kernel(walkers)
def _walkers(image):
    height, width = image.shape[:2]
    bits = [image[height // 2, width * (2 * k + 1) // 16].mean() > 128 for k in range(8)]
    number = sum(int(bit) << (7 - k) for k, bit in enumerate(bits))
    return [(number % 50 * 2, 4, 24, 30), (100 - number % 90, 56, 24, 30)], [0.9, 0.8]
