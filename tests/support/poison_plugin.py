"""An op that misbehaves on the images of `write_images` whose numbers it is given."""

import ctypes
import os
import signal
import time

import numpy as np

import skerry
from skerry import ops

FAULTS = {
    "crash": lambda: ctypes.string_at(0),
    "hang": lambda: ctypes.PyDLL(None).sleep(600),  # A native call that keeps the GIL.
    "busy": lambda: ctypes.PyDLL(None).sleep(5),
    "killed": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "memory": lambda: np.ones(2**33, np.uint8),
    "slow": lambda: time.sleep(0.05),
}


@skerry.op("test.poison")
def poison(image: skerry.Image, index: skerry.Opaque, *, faults: dict[str, str]) -> skerry.Image:
    """`faults` maps a photo's number, `frame N` or `all` to the name of a fault."""
    return image


@skerry.kernel(poison)
def _poison(image, index, *, faults):
    for key in (str(image[0, 0, 0]), f"frame {index}", "all"):
        if key in faults:
            FAULTS[faults[key]]()
    return image


def poisoned_graph(faults):
    image = skerry.Image("image")
    result = poison(image, ops.frame_index(image), faults=faults)
    return skerry.Graph([image], {"mean": ops.mean(result)})
