"""OpenCV and NumPy on the CPU. Each module holds the kernels for the ops module of its name."""

import cv2

from skerry.worker.backends import Context
from skerry.worker.graph.backend import CPU
from skerry.worker.graph.interpreter import Interpreter
from skerry.worker.graph.registry import import_all


class CpuBackend(Interpreter):
    name = CPU


def create(context: Context) -> CpuBackend:
    import_all(__name__)
    cv2.setNumThreads(context.threads)  # By itself OpenCV ignores a cgroup's CPU quota.
    return CpuBackend()
