"""This machine's OpenCL devices, in the order of their numbers, and making OpenCV use one.

It refuses wherever OpenCV would compute on the host instead.
"""

import json
import os
import subprocess
import sys
import threading
from functools import cache
from tempfile import TemporaryDirectory

import cv2

from skerry.errors import UnavailableError
from skerry.schema.devices import Device
from skerry.worker.backends import Context
from skerry.worker.backends.opencl import driver
from skerry.worker.backends.opencl.driver import OpenClDevice, device_of

_FIX = (
    "Install the OpenCL loader, and your GPU's driver or PoCL for the CPU "
    "(on Debian, ocl-icd-libopencl1 and pocl-opencl-icd)"
)
_PATIENCE = 60  # Seconds.
_CHOICE = "OPENCV_OPENCL_DEVICE"
_CHOOSING = threading.Lock()


def find_devices() -> list[OpenClDevice]:
    """GPUs first, then the others. Raises UnavailableError if there are none."""
    for name in ("OPENCV_OPENCL_RUNTIME", _CHOICE):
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


def activate(context: Context) -> None:
    """OpenCV picks its device once in a process: at the first use of OpenCL, not at import."""
    if context.device.kind != "opencl":
        raise UnavailableError("the opencl backend needs `device: opencl`")
    wanted = find_devices()[context.device.number]
    with _CHOOSING:
        _share_machine(context)
        before = os.environ.get(_CHOICE)
        os.environ[_CHOICE] = f":{wanted.type}:{wanted.place}"
        try:
            require_opencl(context.device)
        finally:  # Child processes make their own choice.
            del os.environ[_CHOICE]
            os.environ.update({} if before is None else {_CHOICE: before})
    active = device_of(cv2.UMat.context())
    if active != wanted:
        raise UnavailableError(
            f"cannot use {context.device}, {wanted}: OpenCV has one OpenCL device for a process, "
            f"and already uses {active or 'another'}. Use a process for each device."
        )


def require_opencl(device: Device) -> None:
    """Each thread has a switch of its own, which is on until something turns it off."""
    if cv2.ocl.useOpenCL():
        return
    if not cv2.ocl.haveOpenCL():
        problem = "this OpenCV cannot load OpenCL. Unset OPENCV_OPENCL_RUNTIME, or install "
        problem += "opencv-python-headless"
    else:
        problem = (
            "OpenCL is off in OpenCV. Do not call cv2.ocl.setUseOpenCL(False), and compile the "
            "graph before anything else in this process uses cv2.UMat or cv2.ocl"
        )
    raise UnavailableError(f"cannot use {device}: {problem}.")


def _share_machine(context: Context) -> None:
    """The drivers read these once, as they start. What the user has set stands."""
    for name in ("POCL_MAX_PTHREAD_COUNT", "POCL_CPU_MAX_CU_COUNT"):  # Before PoCL 4, and since.
        os.environ.setdefault(name, str(context.threads))
    os.environ.setdefault("POCL_WORK_GROUP_SPECIALIZATION", "0")  # Or each size compiles anew.
    os.environ.setdefault("POCL_EXTRA_BUILD_FLAGS", "-w")  # Or it prints the kernels' warnings.
    if context.cache is not None:
        for name, folder in [("POCL_CACHE_DIR", "pocl"), ("OPENCV_OPENCL_CACHE_DIR", "opencl")]:
            if name not in os.environ:
                (context.cache / folder).mkdir(exist_ok=True)  # OpenCV warns if it has to.
                os.environ[name] = str(context.cache / folder)
