"""This machine's OpenCL devices, in the order of their numbers."""

import json
import os
import subprocess
import sys
from functools import cache
from tempfile import TemporaryDirectory

from skerry.errors import UnavailableError
from skerry.worker.backends.opencl import driver
from skerry.worker.backends.opencl.driver import OpenClDevice

_FIX = (
    "Install the OpenCL loader, and your GPU's driver or PoCL for the CPU "
    "(on Debian, ocl-icd-libopencl1 and pocl-opencl-icd)"
)
_PATIENCE = 60  # Seconds.


def find_devices() -> list[OpenClDevice]:
    """GPUs first, then the others. Raises UnavailableError if there are none."""
    for name in ("OPENCV_OPENCL_RUNTIME", "OPENCV_OPENCL_DEVICE"):
        if os.environ.get(name) == "disabled":
            raise UnavailableError(f"{name}=disabled turns OpenCV's OpenCL off. Unset it")
    return list(_listed())


@cache
def _listed() -> tuple[OpenClDevice, ...]:
    # Listing starts the drivers. In this process that would fix PoCL's threads and cache before
    # they are chosen, and would hang any child that is forked later.
    with TemporaryDirectory() as scratch:
        try:
            done = subprocess.run(
                [sys.executable, "-I", "-S", driver.__file__],
                env=os.environ | {"POCL_CACHE_DIR": scratch},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_PATIENCE,
                check=True,
            )
        except subprocess.SubprocessError:
            raise UnavailableError(
                "an OpenCL driver crashed or hung while listing its devices. Reinstall or remove it"
            ) from None
    rows = json.loads(done.stdout.splitlines()[-1])  # A driver may print lines of its own.
    if not rows:
        raise UnavailableError(f"no OpenCL driver offers a device. {_FIX}")
    return tuple(OpenClDevice(*row) for row in rows)
