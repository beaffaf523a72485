from functools import partial
from typing import Any

from skerry.worker.backends.cpu.images import morphology as cpu
from skerry.worker.backends.opencl import OPENCL
from skerry.worker.backends.opencl.kernels.filters import unfit_window
from skerry.worker.graph.kernels import Shapes, kernel
from skerry.worker.graph.ops.images import morphology as ops
from skerry.worker.graph.ops.rules import pair


def _hosted(
    shapes: Shapes, *, size: Any, iterations: int, border: str, border_value: Any, **params: Any
) -> str | None:
    if params.get("operation") == "hit_miss":
        return "OpenCV has no OpenCL kernel for hit_miss"
    if border != "constant" or border_value is not None:
        return "OpenCV has an OpenCL kernel only for the default border"
    x, y = shapes.inputs[1].shape[1::-1] if shapes.inputs[1:] else pair(size)
    if params["anchor"] not in (None, (x // 2, y // 2)):
        return "OpenCV has an OpenCL kernel only for an anchor in the centre"
    # OpenCV turns the iterations of a rectangle into one larger window.
    return unfit_window(shapes, ((x - 1) * iterations + 1, (y - 1) * iterations + 1))


_kernel = partial(kernel, on=OPENCL, unless=_hosted, on_host=[1])
_kernel(ops.morphology)(cpu.morphology)
_kernel(ops.erode)(partial(cpu.morphology, operation="erode"))
_kernel(ops.dilate)(partial(cpu.morphology, operation="dilate"))
