"""Reads PoCL's trace of the commands that this process gave the device."""

import ctypes
import os
from pathlib import Path

import cv2

_TRANSFERS = ("read_buffer", "write_buffer", "map_buffer")
# Scalars, weights, tables and partial sums are smaller than any image that is traced.
_SMALL = 1100


class Trace:
    """Make it before the process first uses OpenCL. Other drivers than PoCL write nothing."""

    def __init__(self, path):
        os.environ.update(POCL_TRACING="text", POCL_TRACING_OPT=str(path))
        self.path, self.position = Path(path), 0

    def take(self):
        """The number of kernels launched and of images moved since the last call."""
        cv2.ocl.finish()
        ctypes.CDLL(None).fflush(None)
        with self.path.open() as file:
            file.seek(self.position)
            rows = [line.split(" | ") for line in file.read().splitlines() if " queued " in line]
            self.position = file.tell()
        launches = sum(row[4] == "ndrange_kernel" for row in rows)
        moves = [row for row in rows if row[4].startswith(_TRANSFERS)]
        sizes = [next((int(f[5:]) for f in row if f.startswith("size=")), 1 << 30) for row in moves]
        return launches, sum(size > _SMALL for size in sizes)
