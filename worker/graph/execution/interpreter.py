"""A backend that runs an island one kernel after another, and checks each result."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np

from skerry.errors import GraphError, ModelError, OpError, cause
from skerry.worker.graph.backend import Backend, Program
from skerry.worker.graph.ir.elements import sketch
from skerry.worker.graph.ir.graph import IR, Constant, Island, Node, blaming
from skerry.worker.graph.ir.registry import elements
from skerry.worker.graph.ir.tracebacks import explain_failure, name_failure, trimmed
from skerry.worker.graph.ir.values import Fixed, Tensor, Value
from skerry.worker.graph.kernels import KERNEL_MODULES, Kernel, Shapes, find_kernel
from skerry.worker.graph.passes.shapes import ignores_size


def planned_shapes(node: Node, graph: IR) -> Shapes | None:
    """What one run of the node's kernel will see, or None while dtypes or channels are unknown.

    The description of a constant has the data as its `origin`.
    """
    given = graph.shapes_of(node.inputs)
    for port, name in enumerate(node.inputs):
        if name is not None and name in graph.constants:
            given[port] = graph.shapes[name].coming_from(Fixed(graph.constants[name].data))
    spread = node.rule.spread(given)
    inputs = elements(given, spread)
    outputs = elements(graph.shapes_of(node.outputs), [any(spread)] * len(node.outputs))
    if not all(value is None or value.described for value in (*inputs, *outputs)):
        return None
    return Shapes(node.rule.fit(inputs), outputs)


class Step:
    """One node, ready to run."""

    def __init__(self, node: Node, kernel: Kernel, graph: IR) -> None:
        self.node, self.kernel, self.graph = node, kernel, graph
        proven = {name: fact for name, fact in node.proven.items() if kernel.takes(name)}
        self.function = partial(kernel.function, **node.params, **proven)
        inputs = graph.shapes_of(node.inputs)
        self.spread = node.rule.spread(inputs)
        self.inputs = elements(inputs, self.spread)
        # Where a shape depends on the data, as after a detector, the rule runs with the data.
        exact = all(value is None or value.exact for value in self.inputs)
        self.shapes: Shapes | None = None
        if exact or node.traits.fixed_results:
            outputs = elements(
                graph.shapes_of(node.outputs), [any(self.spread)] * len(node.outputs)
            )
            self.shapes = Shapes(node.rule.fit(self.inputs), outputs)
        self._any_size: Shapes | None = None
        if not (exact or kernel.wants_shapes) and ignores_size(node, graph):
            self._any_size = Shapes(self.inputs, graph.shapes_of(node.outputs))

    def shortened(self) -> Callable[[Sequence[Any]], Sequence[Any]]:
        """The step with its choices made ahead, if its shapes are known and it has one result.

        Each kernel pushes the interpreter out of the cache, so every line between two is slow.
        """
        shapes = self.shapes or self._any_size
        if type(self) is not Step or any(self.spread) or not shapes or len(shapes.outputs) != 1:
            return self
        (planned,) = shapes.outputs
        extra = {"shapes": shapes} if self.kernel.wants_shapes else {}
        call = partial(self.function, **extra)
        shape = dtype = None
        if isinstance(planned, Tensor) and planned.exact:
            shape, dtype = planned.shape, np.dtype(planned.dtype)
        any_size = self.shapes is None

        def run(arguments: Sequence[Any]) -> Sequence[Any]:
            if any_size and not getattr(arguments[0], "size", 0):
                return self(arguments)
            try:
                result = call(*arguments)
                if type(result) is np.ndarray and result.shape == shape and result.dtype is dtype:
                    return (result,)
                return (self.check(result, planned),)
            except Exception as error:
                self._fail(error)

        return run

    def failure(self, error: Exception) -> Exception:
        """The error as users see it, with the node's name."""
        try:
            self._fail(error)
        except Exception as named:
            return named

    def _fail(self, error: Exception) -> NoReturn:
        if isinstance(error, GraphError | ModelError):
            with blaming(self.node, self.graph):
                raise error
        entered = trimmed(error)
        # A built-in op that fails inside NumPy has entered no code of the user's.
        if entered and any(op == self.node.op for _, _, op in KERNEL_MODULES):
            problem, error = explain_failure(error), error.with_traceback(entered)
        else:
            # Skerry's own checks raise ValueError, with a text that is written for users.
            problem = cause(error) if type(error) is ValueError else name_failure(error)
        raise OpError(f"{self.node} failed: {problem}") from error

    def __call__(self, arguments: Sequence[Any], **extra: Any) -> Sequence[Any]:
        """`extra` is for the kernel of a node that does not run on each element of an array."""
        try:
            if not any(self.spread):
                return self._run(arguments, **extra)
            rows = [self._run(row) for row in self._rows(arguments)]
            return [[row[index] for row in rows] for index in range(len(self.node.outputs))]
        except Exception as error:
            self._fail(error)

    def _rows(self, arguments: Sequence[Any]) -> list[list[Any]]:
        """A null array, which only a user's function takes, is null beside each of the others'."""
        pairs = [
            (a, flag and a is not None) for a, flag in zip(arguments, self.spread, strict=True)
        ]
        lengths = sorted({len(argument) for argument, flag in pairs if flag})
        if len(lengths) > 1:
            raise GraphError(f"its arrays must be equally long, got {lengths}")
        count = lengths[0] if lengths else 0
        return [[data[row] if flag else data for data, flag in pairs] for row in range(count)]

    def _run(self, arguments: Sequence[Any], **extra: Any) -> list[Any]:
        shapes = self.shapes or self._shapes_of(arguments)
        if self.kernel.wants_shapes:
            extra["shapes"] = shapes
        return self.checked(self.function(*arguments, **extra), shapes)

    def shapes_for(self, arguments: Sequence[Any]) -> Shapes:
        return self.shapes or self._shapes_of(arguments)

    def checked(self, returned: Any, shapes: Shapes) -> list[Any]:
        """What a kernel returned, as one value for each result."""
        if len(shapes.outputs) == 1:
            return [self.check(returned, shapes.outputs[0])]
        if returned is None and len(self.node.traits.gives_null) == len(shapes.outputs):
            return [None] * len(shapes.outputs)
        if not isinstance(returned, tuple | list) or len(returned) != len(shapes.outputs):
            raise ValueError(
                f"its kernel must return {len(shapes.outputs)} values, got {sketch(returned)}"
            )
        return list(map(self.check, returned, shapes.outputs))

    def _shapes_of(self, arguments: Sequence[Any]) -> Shapes:
        if self._any_size and 0 not in getattr(arguments[0], "shape", (0,)):
            return self._any_size
        inputs = [
            value if value is None or data is None else value.describe(data)
            for value, data in zip(self.inputs, arguments, strict=True)
        ]
        rule = self.node.rule
        return Shapes(
            rule.fit(inputs), rule.infer(inputs, self.node.params, len(self.node.outputs))
        )

    def check(self, result: Any, shape: Value) -> Any:
        if result is None and self.node.traits.gives_null:
            return None
        try:
            return shape.read(result)
        except ValueError as error:
            raise ValueError(f"by the op's shape rule, its kernel's result {error}") from None


class Interpreter(Backend):
    """A backend that runs ops one by one, and checks each result against the op's shape rule.

    A subclass sets `name`, and runs whatever has a kernel registered `on` that name. It gets the
    islands that are pinned to it; what it has no kernel for runs on the CPU.

    Example:
        >>> class Board(Interpreter):
        ...     name = "board"
        >>> register_backend("board", lambda context: Board())
        >>> @skerry.kernel(ops.bitwise_not, on="board")
        ... def invert(value):
        ...     return ~value
    """

    def kernel(self, node: Node) -> Kernel | None:
        """This backend's kernel for the node, or None."""
        return find_kernel(self.name, node)

    def refusal(self, node: Node, graph: IR) -> str | None:
        kernel = self.kernel(node)
        if kernel is None:
            return "it has no kernel for this op"
        shapes = planned_shapes(node, graph) if kernel.unless else None
        return kernel.unless(shapes, **node.params) if kernel.unless and shapes else None

    def step(self, node: Node, graph: IR) -> Step:
        """The node, ready to run on the shapes in `graph`."""
        kernel = self.kernel(node)
        assert kernel is not None, "choose_kernels asked first"
        return Step(node, kernel, graph)

    def constant(self, constant: Constant) -> Any:
        """A constant in the form that this backend's steps take."""
        return constant.data

    def compile(self, island: Island, graph: IR) -> Program:
        last_reader = {name: node for node in island.nodes for name in node.sources}
        constants: dict[str | None, Any] = {None: None}
        constants |= {
            n: self.constant(graph.constants[n]) for n in last_reader if n in graph.constants
        }
        kept = set(island.outputs)
        steps = [
            (
                self.step(node, graph).shortened(),
                len(node.inputs) == 1 == len(node.outputs),
                node.inputs,
                node.outputs,
                {name for name in node.sources if last_reader[name] is node and name not in kept},
            )
            for node in island.nodes
        ]

        def run(inputs: Sequence[Any]) -> list[Any]:
            values = constants.copy()
            values.update(zip(island.inputs, inputs, strict=True))
            for step, is_unary, reads, writes, finished in steps:
                if is_unary:
                    (values[writes[0]],) = step((values[reads[0]],))
                else:
                    results = step([*map(values.__getitem__, reads)])
                    values.update(zip(writes, results, strict=True))
                for name in finished:  # Freed at once, the memory is still in cache for its reuse.
                    del values[name]
            return [*map(values.__getitem__, island.outputs)]

        return run
