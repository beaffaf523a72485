"""Makes OpenCV use one device, and refuses wherever it would compute on the host instead."""

import os
import threading

import cv2

from skerry.errors import UnavailableError
from skerry.schema.devices import Device
from skerry.worker.backends import Context
from skerry.worker.backends.opencl.devices import find_devices
from skerry.worker.backends.opencl.driver import device_of

_CHOICE = "OPENCV_OPENCL_DEVICE"
_CHOOSING = threading.Lock()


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
