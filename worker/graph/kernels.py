"""Kernels: the `kernel` decorator and the table that it fills."""

import functools
import inspect
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from skerry._internal.validation import quote
from skerry.worker.graph.backend import CPU
from skerry.worker.graph.ir.data import copied
from skerry.worker.graph.ir.graph import Node
from skerry.worker.graph.ir.registry import Op, op_of, require

F = TypeVar("F", bound=Callable[..., Any])


class Shapes(NamedTuple):
    """The descriptions of one run's values, given to a kernel that has a `shapes` keyword."""

    inputs: Sequence[Any]
    outputs: Sequence[Any]


class Stamp(NamedTuple):
    """Where a frame stands in its source. A stateful kernel gets it if it has a `stamp` keyword.

    Attributes:
        number: The frame's index.
        time: Seconds since the source's first frame.
        size: The frame's width and height, or None if the graph takes no image.
    """

    number: int = 0
    time: float = 0.0
    size: tuple[int, int] | None = None


# From a node's `Shapes` and, as keywords, its parameters, to why a kernel cannot run it, or None.
Unless = Callable[..., str | None]
# Likewise, to how many rows above and below a row of the result it reads, or to None if running
# it on strips of rows could change a result.
Halo = Callable[..., int | None]
# Called as `into(function, *arguments, **options)`, where the function takes a `dst` keyword.
Into = Callable[..., Any]


def afresh(function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
    """The `into` of a kernel that is given no buffer."""
    return function(*arguments, **options)


@dataclass(frozen=True)
class Abilities:
    """What a CPU kernel can do besides returning a new result. See `declares`."""

    writes: bool = False
    halo: Halo | None = None
    tables: bool = False
    in_place: bool = False


def declares(
    *, halo: Halo | None = None, tables: bool = False, in_place: bool = False
) -> Callable[[F], F]:
    """Say, under `@kernel`, how a CPU kernel may be run.

    With a `halo` it can run on strips of rows, while `shapes` still describes the whole. `tables`
    says that its inputs after the first are needed whole, as a filter's weights are. `in_place`
    says that its result may overwrite an input of the same shape and type.

    With an `into` keyword it can write into a given buffer. In one run it either makes all of its
    results through `into`, in order, or none. It passes on its images untouched, and chooses the
    call without looking at their pixels, so that the call can be repeated for other pixels.
    """

    def mark(function: F) -> F:
        writes = "into" in inspect.signature(function).parameters
        vars(function)["abilities"] = Abilities(writes, halo, tables, in_place)
        return function

    return mark


@dataclass(frozen=True)
class Kernel:
    function: Callable[..., Any]
    wants_shapes: bool
    unless: Unless | None = None
    on_host: Sequence[int] = ()
    abilities: Abilities = Abilities()
    forgets: bool = False  # Whether it is known to keep no input, as a plugin's kernel might.
    wants_stamp: bool = False  # Only a stateful op's may. Its `function` makes what is called.

    def takes(self, keyword: str) -> bool:
        return keyword in inspect.signature(self.function).parameters


_KERNELS: dict[tuple[str, str, int], Kernel] = {}
KERNEL_MODULES: set[tuple[str, str, str]] = set()  # Each user's kernel: its module, backend and op.


def kernel(
    op: Callable[..., Any],
    *,
    on: str | Sequence[str] = CPU,
    unless: Unless | None = None,
    on_host: Sequence[int] = (),
) -> Callable[[F], F]:
    """Register the function that computes an op on one or more backends.

    It takes the op's inputs as data and the op's parameters as keywords. The shape rule has passed
    by then, so a kernel does not validate. Skerry's own kernels must not change their inputs.
    A user's kernel gets copies, so it may draw on them, or keep them.

    The kernel of a stateful op is a class, and runs on the CPU. `__init__` takes the parameters,
    once for each source. `__call__` takes each frame's inputs in order and, if it has a `stamp`
    keyword, a `skerry.Stamp`. If the op looks ahead, `__call__` gets every frame, with None for
    what was not observed, and returns a list with the results of the frames that it has finished,
    oldest first. At the source's end `flush()` returns the rest.

    Args:
        op: The function that `skerry.op` returned, or one of `skerry.ops`.
        on: The name of a backend, or several.
        unless: Called as `unless(shapes, **params)`, perhaps with unknown sizes. It returns a
            reason to leave the node to the CPU, or None. The CPU itself takes every node.
        on_host: The positions of the inputs that stay NumPy arrays on a device, such as weights.

    Returns:
        The decorator, which gives the function back unchanged.

    Raises:
        GraphError: `op` is not an op, or the kernel is a class and the op is not stateful, or the
            reverse.

    Example:
        >>> @skerry.kernel(invert)
        ... def invert_on_cpu(image):
        ...     return 255 - image
    """
    declared = op_of(op)
    caller = sys._getframe(1).f_globals.get("__name__", "")
    built_in = caller.startswith("skerry.")

    def register(function: F) -> F:
        if declared.traits.stateful:
            require(on in (CPU, (CPU,), [CPU]), f"op {quote(declared.id)} keeps state on the CPU")
            _KERNELS[CPU, declared.id, declared.version] = _stateful(declared, function, built_in)
            if not built_in:
                KERNEL_MODULES.add((caller, CPU, declared.id))
            return function
        require(
            not (isinstance(function, type) and "__call__" in dir(function)),
            f"the kernel of op {quote(declared.id)} is a class. To keep state from frame to frame, "
            "declare the op with stateful=True",
        )
        wants_shapes = "shapes" in inspect.signature(function).parameters
        abilities = getattr(function, "abilities", Abilities())
        module = getattr(getattr(function, "func", function), "__module__", None) or ""
        forgets = module.startswith("skerry.worker.backends.cpu.")
        run = function if built_in or abilities.writes else _isolated(function)
        for backend in [on] if isinstance(on, str) else on:
            if backend == CPU:
                entry = Kernel(run, wants_shapes, None, on_host, abilities, forgets)
            else:
                entry = Kernel(run, wants_shapes, unless, on_host)
            _KERNELS[backend, declared.id, declared.version] = entry
            if not built_in:
                KERNEL_MODULES.add((caller, backend, declared.id))
        return function

    return register


def _stateful(declared: Op, cls: Any, built_in: bool) -> Kernel:
    needed = ["__call__", *(["flush"] if declared.traits.looks_ahead else [])]
    require(
        isinstance(cls, type) and set(needed) <= set(dir(cls)),
        f"op {quote(declared.id)} is stateful, so its kernel must be a class with "
        + " and ".join(needed),
    )
    keywords = inspect.signature(cls.__call__).parameters
    start = cls if built_in else functools.partial(IsolatedInstance, cls)
    return Kernel(start, "shapes" in keywords, wants_stamp="stamp" in keywords)


class IsolatedInstance:
    """A user's stateful kernel, sharing no memory with the graph. It may keep what it returns."""

    def __init__(self, cls: Any, /, **params: Any) -> None:
        self._instance = cls(**copied(params))

    def __call__(self, /, *inputs: Any, **extra: Any) -> Any:
        return copied(self._instance(*copied(inputs), **extra))

    def flush(self) -> Any:
        return copied(self._instance.flush())


def _isolated(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function, sharing no memory with the graph.

    Other nodes read its inputs, later items get its parameters, and its result may be a buffer
    that it fills again for the next item.
    """

    @functools.wraps(function)
    def run(*inputs: Any, **params: Any) -> Any:
        given = copied(inputs)
        result = function(*given, **copied(params))
        return result if any(result is own for own in given) else copied(result)

    return run


def add_users_kernel(key: tuple[str, str, int], entry: Kernel, module: str) -> None:
    """For a backend, an op's id and its version. The kernel must leave its inputs as they are."""
    _KERNELS[key] = entry
    KERNEL_MODULES.add((module, *key[:2]))


def kernels_of(op: str) -> dict[tuple[str, str, int], Kernel]:
    return {key: entry for key, entry in _KERNELS.items() if key[1] == op}


def find_kernel(backend: str, node: Node) -> Kernel | None:
    return _KERNELS.get((backend, node.op, node.version))


def kernels_on(backend: str) -> dict[str, Kernel]:
    """A backend's kernels by op id, each for the op's newest version that has one."""
    return {key[1]: _KERNELS[key] for key in sorted(_KERNELS) if key[0] == backend}
