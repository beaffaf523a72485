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


# From a node's `Shapes` and, as keywords, its parameters, to why a kernel cannot run it, or None.
Unless = Callable[..., str | None]


@dataclass(frozen=True)
class Kernel:
    function: Callable[..., Any]
    wants_shapes: bool
    unless: Unless | None = None
    on_host: Sequence[int] = ()


_KERNELS: dict[tuple[str, str, int], Kernel] = {}


def kernel(
    op: Callable[..., Any],
    *,
    on: str | Sequence[str] = CPU,
    unless: Unless | None = None,
    on_host: Sequence[int] = (),
) -> Callable[[F], F]:
    """Register the function that computes an op on one or more backends.

    It takes the op's inputs as data and the op's parameters as keywords. The shape rule has passed
    by then, so a kernel does not validate. It must not change its inputs.

    The last two keywords do not apply to the CPU, which takes every node. `unless` is called as
    `unless(shapes, **params)`, perhaps with unknown sizes, and returns a reason to leave the node
    to the CPU, or None. `on_host` numbers the inputs that stay NumPy arrays on a device, such as a
    filter's weights.
    """
    declared = op_of(op)

    def register(function: F) -> F:
        wants_shapes = "shapes" in inspect.signature(function).parameters
        for backend in [on] if isinstance(on, str) else on:
            entry = Kernel(function, wants_shapes, None if backend == CPU else unless, on_host)
            _KERNELS[backend, declared.id, declared.version] = entry
        return function

    return register


def find_kernel(backend: str, node: Node) -> Kernel | None:
    return _KERNELS.get((backend, node.op, node.version))


def kernels_on(backend: str) -> dict[str, Kernel]:
    """A backend's kernels by op id, each for the op's newest version that has one."""
    return {key[1]: _KERNELS[key] for key in sorted(_KERNELS) if key[0] == backend}
