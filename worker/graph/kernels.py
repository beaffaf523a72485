"""Kernels: the `kernel` decorator and the table that it fills."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from skerry.worker.graph.backend import CPU
from skerry.worker.graph.ir import Node
from skerry.worker.graph.registry import op_of

F = TypeVar("F", bound=Callable[..., Any])


class Shapes(NamedTuple):
    """The descriptions of one run's values, given to a kernel that has a `shapes` keyword."""

    inputs: Sequence[Any]
    outputs: Sequence[Any]


@dataclass(frozen=True)
class Kernel:
    function: Callable[..., Any]
    wants_shapes: bool


_KERNELS: dict[tuple[str, str, int], Kernel] = {}


def kernel(op: Callable[..., Any], *, on: str | Sequence[str] = CPU) -> Callable[[F], F]:
    """Register the function that computes an op on one or more backends.

    It takes the op's inputs as data and the op's parameters as keywords. The shape rule has passed
    by then, so a kernel does not validate. It must not change its inputs.
    """
    declared = op_of(op)

    def register(function: F) -> F:
        entry = Kernel(function, "shapes" in inspect.signature(function).parameters)
        for backend in [on] if isinstance(on, str) else on:
            _KERNELS[backend, declared.id, declared.version] = entry
        return function

    return register


def find_kernel(backend: str, node: Node) -> Kernel | None:
    return _KERNELS.get((backend, node.op, node.version))
