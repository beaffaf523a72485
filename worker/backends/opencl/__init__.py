"""OpenCV's OpenCL kernels, on `cv2.UMat`. Listing the devices does not load OpenCV."""

from importlib import import_module

from skerry.worker.backends import Context
from skerry.worker.graph.backend import OPENCL, Backend
from skerry.worker.graph.ir.catalog import import_all
from skerry.worker.graph.kernels import Kernel, kernels_on


def load_kernels() -> dict[str, Kernel]:
    """The kernels by op id, which needs no device. One with an `unless` is conditional."""
    import_all(f"{__name__}.kernels")
    return kernels_on(OPENCL)


def create(context: Context) -> Backend:
    load_kernels()
    backend: Backend = import_module(f"{__name__}.backend").OpenClBackend(context)
    return backend
