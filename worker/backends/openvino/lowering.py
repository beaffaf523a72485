"""The `lowering` decorator, the table that it fills, and when an entry may be used."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from skerry.worker.graph.ir.graph import IR, Node
from skerry.worker.graph.ir.registry import op_of
from skerry.worker.graph.ir.values import Array, Tensor

F = TypeVar("F", bound=Callable[..., Any])

# Lowered ops compute in float32, which holds every number of these types.
DTYPES = ("uint8", "int8", "uint16", "int16", "float32")
MAX_AXES = 5


@dataclass(frozen=True)
class Site:
    """What is known of a node before it runs."""

    inputs: Sequence[Any]
    outputs: Sequence[Any]
    constants: Sequence[Any]  # The data of each input that is a constant, else None.
    params: Mapping[str, Any]

    @classmethod
    def of(cls, node: Node, graph: IR) -> Self:
        fixed = [None if name is None else graph.constants.get(name) for name in node.inputs]
        constants = [None if each is None else each.data for each in fixed]
        inputs = node.rule.fit(graph.shapes_of(node.inputs))
        return cls(inputs, graph.shapes_of(node.outputs), constants, node.params)

    @property
    def source(self) -> Any:
        return self.inputs[0]

    @property
    def result(self) -> Any:
        return self.outputs[0]

    @property
    def dtypes(self) -> set[str]:
        return {v.dtype for v in (*self.inputs, *self.outputs) if isinstance(v, Tensor)}

    @property
    def gives_floats(self) -> bool:
        return isinstance(self.result, Tensor) and self.result.dtype == "float32"


class Condition(NamedTuple):
    text: str  # Reads on from "only for", in the journal and in the manual.
    holds: Callable[[Site], object]


NEVER = Condition("", lambda _: False)


@dataclass(frozen=True)
class Lowering:
    build: Callable[..., Any]
    needs: Condition | None = None
    exact: Condition | None = None  # Where the results are the CPU kernel's. None is everywhere.
    moves: bool = False  # It computes nothing, so bytes survive it in any precision.
    heavy: bool = False  # Its sums need float32, and OpenCV's kernel is tuned for the work.
    indexes: bool = False  # Its result is int32 indices.
    matrices: int = 0  # So many inputs after the first are constants, and come as NumPy arrays.
    to_lists: Sequence[Callable[[Any], Any]] = ()  # For outputs that are arrays of numbers.

    def pays(self, site: Site) -> bool:
        """Whether joining a network on the CPU should gain. Integers would pass through floats."""
        return site.gives_floats and not self.heavy


LOWERINGS: dict[tuple[str, int], Lowering] = {}


def lowering(op: Callable[..., Any], **traits: Any) -> Callable[[F], F]:
    """Register the function that spells an op in OpenVINO's ops. `traits` are those of `Lowering`.

    It takes the `Site`, then the inputs, then the op's parameters as keywords. A tensor comes in
    the shape and type of its NumPy array, as must the results, and a scalar as its four numbers.
    """
    declared = op_of(op)

    def register(build: F) -> F:
        LOWERINGS[declared.id, declared.version] = Lowering(build, **traits)
        return build

    return register


def find_lowering(node: Node) -> Lowering | None:
    return LOWERINGS.get((node.op, node.version))


def obstacle(node: Node, graph: IR, lower: str, precision: str) -> str | None:
    """Why the node cannot be part of a model that computes in `precision`, or None."""
    entry = find_lowering(node)
    if entry is None:
        return "this op cannot be lowered"
    if lower == "none":
        return "`lower` is none"
    if lower == "exact" and entry.exact is NEVER:
        return "its results would differ, which takes `lower: all`"
    if any(node.rule.spread(graph.shapes_of(node.inputs))):
        return "it runs on each element of an array"
    values = [graph.shapes[name] for name in (*node.sources, *node.outputs)]
    tensors = [value for value in values if isinstance(value, Tensor)]
    # A plan for images of unknown size never runs, so it shows what a real size would allow.
    if all(value.exact for value in graph.inputs.values() if not isinstance(value, Array)):
        if not all(value.exact for value in tensors):
            return "its shapes depend on the data"
    elif not all(value.described for value in tensors):
        return None
    site = Site.of(node, graph)
    return _unfit(entry, site) or _inexact(entry, site, lower, precision)


def _unfit(entry: Lowering, site: Site) -> str | None:
    tensors = [value for value in site.outputs if isinstance(value, Tensor)]
    operands = []
    for index, (value, data) in enumerate(zip(site.inputs, site.constants, strict=True)):
        if isinstance(value, Tensor) and not 0 < index <= entry.matrices:
            operands.append(value)
        elif data is None or not np.isfinite(data).all():
            return f"its {value.kind} is not a finite constant"
    if not operands:
        return "it has no image or tensor to work on"
    for value in (*operands, *tensors):
        may_be_int32 = entry.moves or (entry.indexes and value in tensors)
        if value.dtype not in DTYPES and not (value.dtype == "int32" and may_be_int32):
            return f"{value.dtype} cannot be lowered"
        if not (1 <= len(value.shape) <= MAX_AXES and all(size > 0 for size in value.shape)):
            return f"a lowered tensor has 1 to {MAX_AXES} axes and is not empty"
    if entry.needs and not entry.needs.holds(site):
        return f"it is lowered only for {entry.needs.text}"
    return None


def _inexact(entry: Lowering, site: Site, lower: str, precision: str) -> str | None:
    if precision != "f32":
        keeps_bytes = entry.moves and site.dtypes <= {"uint8", "int8"}
        counts = site.dtypes - {"uint8", "int8", "float32"} or entry.to_lists
        if not keeps_bytes and (lower == "exact" or entry.heavy or counts):
            return f"it would be computed in {precision}"
    if lower == "exact" and entry.exact and not entry.exact.holds(site):
        return f"it is exact only for {entry.exact.text}; the rest takes `lower: all`"
    return None
