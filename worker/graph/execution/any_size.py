"""One plan for images of every size, since in a data set almost every file has its own."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from skerry.errors import GraphError, ModelError
from skerry.worker.graph.backend import Target
from skerry.worker.graph.execution.executor import Executable
from skerry.worker.graph.ir.frames import VideoFrame
from skerry.worker.graph.ir.graph import IR, Node
from skerry.worker.graph.ir.values import Array, Image, Value
from skerry.worker.graph.passes.shapes import ignores_size, infer_node


def placement_ignores_size(target: Target) -> bool:
    """Whether no backend that may get a node could refuse it for a size."""
    stated = (target.backends[name].capabilities for name in target.preferred)
    return not target.pins and all(backend.any_size for backend in stated)


def without_size(value: Value, declared: Value) -> Value:
    """An input as it is, but an image has only those sizes that the graph's author fixed."""
    if isinstance(value, Image) and isinstance(declared, Image):
        return value.changed(width=declared.width, height=declared.height)
    return value


def family_of(shapes: Mapping[str, Value]) -> Hashable:
    """Is the same for inputs that differ in nothing but the sizes of images."""
    return tuple(
        (value.channels, value.dtype, value.planar) if isinstance(value, Image) else str(value)
        for value in shapes.values()
    )


@dataclass(frozen=True)
class AnySize:
    """A plan with unknown sizes. Its head is the nodes whose inputs change with the image's."""

    executable: Executable
    head: tuple[Node, ...]
    planned: Mapping[str, str]  # Each result of the head, as the plan describes it.

    def suits(self, inputs: Mapping[str, Value]) -> bool:
        """Apply the shape rules that this size reaches, which raise just what planning would.

        A rule may branch on a size, so what it said of an unknown one need not hold.
        """
        plan = self.executable.plan
        if any(isinstance(value, Image) and 0 in value.size for value in inputs.values()):
            return False
        if not self.head:
            return True
        shapes, changed = {**plan.shapes, **inputs}, set(inputs)
        for node in self.head:
            if changed.isdisjoint(node.sources):
                continue
            try:
                results = infer_node(node, shapes, plan)
            except (GraphError, ModelError):
                if node.guards:  # The item may never reach it.
                    return False
                raise
            for name, result in zip(node.outputs, results, strict=True):
                if str(result) != self.planned[name]:
                    if not (_is_open(shapes[name]) and _is_case_of(result, shapes[name])):
                        return False
                    changed.add(name)
                shapes[name] = result
        return True


class Shortcut:
    """Leads a run of colour images to a plan that has no head, without describing each one."""

    def __init__(self, executable: Executable, name: str, image: Any, most_pixels: int) -> None:
        self.executable, self._name, self._most_pixels = executable, name, most_pixels
        self._dtype, self._last = image.dtype, image.shape

    def takes(self, inputs: Mapping[str, Any]) -> bool:
        """A size that repeats is refused, since it may deserve a plan of its own."""
        image, last = inputs.get(self._name), self._last
        if type(image) is not np.ndarray or image.dtype is not self._dtype or len(inputs) != 1:
            return False
        shape = image.shape
        if shape[2:] != last[2:] or not 0 < shape[0] * shape[1] < self._most_pixels:
            return False
        self._last = shape
        return bool(shape != last)


def any_size(executable: Executable) -> AnySize:
    plan = executable.plan
    varying = {name for name, value in plan.inputs.items() if _is_open(value)}
    head = []
    for node in plan.nodes:
        if varying.intersection(node.sources):
            if not (ignores_size(node, plan) and node.sources[0] in plan.inputs):
                head.append(node)
            varying.update(name for name in node.outputs if _is_open(plan.shapes[name]))
    if all(_takes_any_image(node, plan) for node in head):
        head = []
    planned = {name: str(plan.shapes[name]) for node in head for name in node.outputs}
    return AnySize(executable, tuple(head), planned)


def _takes_any_image(node: Node, plan: IR) -> bool:
    """Whether its rule passes any image that is not empty, and gives no empty one."""
    given = plan.shapes[node.sources[0]]
    fits = node.traits.any_size(node.params)
    return fits and isinstance(given, Image) and given.described


def _is_open(value: Value) -> bool:
    """Whether a size is missing. The length of an array is always left to the data."""
    return _is_open(value.item) if isinstance(value, Array) else not value.exact


def _is_case_of(value: Any, general: Any) -> bool:
    """Whether the two agree in all that `general` states. An unknown size equals any other."""
    if type(value) is not type(general):
        return False
    if isinstance(value, Array):
        return value.length == general.length and _is_case_of(value.item, general.item)
    if isinstance(value, VideoFrame):
        return (value.width, value.height) == (general.width, general.height)
    if isinstance(value, Image) and value.planar != general.planar:
        return False
    if not (value.described and general.described):
        return not (value.described or general.described)
    return bool((value.dtype, value.shape) == (general.dtype, general.shape))
