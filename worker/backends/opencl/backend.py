"""Runs an island on the device. Images cross to it and back only at the island's border."""

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import cv2
import numpy as np

from skerry.errors import OpError, cause
from skerry.worker.backends import Context
from skerry.worker.backends.cpu.operands import suits_opencv
from skerry.worker.backends.opencl import OPENCL, kernels
from skerry.worker.backends.opencl.devices import activate, require_opencl
from skerry.worker.graph.backend import Program
from skerry.worker.graph.execution.interpreter import Interpreter, Step, planned_shapes
from skerry.worker.graph.ir.catalog import import_all
from skerry.worker.graph.ir.graph import IR, Constant, Island, Node
from skerry.worker.graph.ir.values import Array, Image, Tensor, Value
from skerry.worker.graph.kernels import Kernel, Shapes

# A device need not have float64, and OpenCV's kernels overflow on int32.
_DTYPES = ("uint8", "uint16", "int16", "float32")


class Resident:
    """A value on the host, on the device or on both. It crosses at most once."""

    def __init__(self, host: Any = None, device: Any = None) -> None:
        self.host, self.device = host, device

    def on_device(self) -> Any:
        if self.device is None and isinstance(self.host, np.ndarray):
            host: Any = np.ascontiguousarray(self.host)
            self.device = cv2.UMat(host)  # The bindings copy it.
        return self.host if self.device is None else self.device

    def on_host(self) -> Any:
        if self.host is None:
            self.host = self.device.get()
        return self.host


class DeviceStep(Step):
    """A `UMat` tells its shape only when it is read, which stalls the device. So what stays there
    is checked in a plan's first run, and what leaves in every run."""

    def __init__(self, node: Node, kernel: Kernel, graph: IR) -> None:
        super().__init__(node, kernel, graph)
        self.shapes = self.shapes and _as_images(self.shapes, kernel)
        self._proven = False

    def __call__(self, arguments: Sequence[Any], **extra: Any) -> Sequence[Any]:
        results = super().__call__(arguments, **extra)
        self._proven = True
        return results

    def _run(self, arguments: Sequence[Any], **extra: Any) -> list[Any]:
        return super()._run(
            [
                value and (value.on_host() if port in self.kernel.on_host else value.on_device())
                for port, value in enumerate(arguments)
            ],
            **extra,
        )

    def check(self, result: Any, shape: Value) -> Resident:
        if not isinstance(result, cv2.UMat):
            return Resident(super().check(result, shape))
        return Resident(None if self._proven else super().check(result.get(), shape), result)


class OpenClBackend(Interpreter):
    name = OPENCL

    def __init__(self, context: Context) -> None:
        activate(context)
        self._device = context.device
        self._constants: WeakKeyDictionary[Constant, Resident] = WeakKeyDictionary()

    def refusal(self, node: Node, graph: IR) -> str | None:
        kernel = self.kernel(node)
        if kernel is None:
            return super().refusal(node, graph)
        reason, planned = _not_planned(node, graph), planned_shapes(node, graph)
        if reason or planned is None:
            return reason
        shapes = _as_images(planned, kernel)
        if reason := _unfit(shapes, kernel):
            return reason
        return kernel.unless(shapes, **node.params) if kernel.unless else None

    def step(self, node: Node, graph: IR) -> Step:
        kernel = self.kernel(node)
        assert kernel is not None, "choose_kernels asked first"
        return DeviceStep(node, kernel, graph)

    def constant(self, constant: Constant) -> Resident:
        return self._constants.setdefault(constant, Resident(constant.data))

    def compile(self, island: Island, graph: IR) -> Program:
        steps = super().compile(island, graph)
        makers = {name: node for node in island.nodes for name in node.outputs}

        def fetch(name: str, result: Resident) -> Any:
            try:
                return graph.shapes[name].read(result.on_host())
            except (ValueError, cv2.error) as error:
                raise OpError(f"{makers[name]} failed: its result {cause(error)}") from error

        def run(inputs: Sequence[Any]) -> list[Any]:
            require_opencl(self._device)
            try:
                return list(map(fetch, island.outputs, steps(list(map(Resident, inputs)))))
            finally:  # A process that ends with work in the queue can crash.
                cv2.ocl.finish()

        return run


def _as_images(shapes: Shapes, kernel: Kernel) -> Shapes:
    """Beside an image, a tensor of an image's shape is one too. A NumPy constant is such."""
    if not any(isinstance(value, Image) for value in shapes.inputs):
        return shapes
    inputs = list(shapes.inputs)
    for port, value in enumerate(inputs):
        if isinstance(value, Tensor) and port not in kernel.on_host:
            image = value.as_image()
            inputs[port] = value if image is None else image
    return Shapes(inputs, shapes.outputs)


def _not_planned(node: Node, graph: IR) -> str | None:
    inputs = graph.shapes_of(node.inputs)
    if any(node.rule.spread(inputs)):
        return "it runs on each element of an array"
    if any(isinstance(value, Array) for value in inputs):
        return "it takes an array"
    if _sized_by_data(node, graph):
        return "its input's size depends on the data"
    return None


def _unfit(shapes: Shapes, kernel: Kernel) -> str | None:
    moved = [value for port, value in enumerate(shapes.inputs) if port not in kernel.on_host]
    tensors = [value for value in (*moved, *shapes.outputs) if isinstance(value, Tensor)]
    if not tensors:
        return "it works on no image"
    for value in tensors:
        if value.dtype not in _DTYPES:
            return f"it takes {', '.join(_DTYPES)}, not {value.dtype}"
        if not isinstance(value, Image) or not suits_opencv(value.changed(planar=False)):
            return f"it takes images of more than 4 pixels and up to 4 channels, not {value}"
    return None


def _sized_by_data(node: Node, graph: IR) -> bool:
    """Whether a size stays unknown even once the sizes of the graph's inputs are known."""
    vague = {name for name in node.sources if not graph.shapes[name].exact}
    for maker in reversed(graph.nodes if vague else ()):
        if vague.intersection(maker.outputs):
            causes = {name for name in maker.sources if not graph.shapes[name].exact}
            if not causes or any(isinstance(graph.shapes[name], Array) for name in causes):
                return True
            vague |= causes
    return False


def create(context: Context) -> OpenClBackend:
    import_all(kernels.__name__)
    return OpenClBackend(context)
