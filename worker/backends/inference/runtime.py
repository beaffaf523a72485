"""The little that an inference runtime must provide. The rest of this package does the rest."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from skerry.errors import ModelError
from skerry.schema.job import Network
from skerry.worker.backends import Context
from skerry.worker.backends.inference.feeding import Feed, ModelPort
from skerry.worker.graph.backend import Activation
from skerry.worker.graph.execution.interpreter import Interpreter
from skerry.worker.graph.ir.graph import IR, Island, Node, blaming
from skerry.worker.graph.ir.values import Value
from skerry.worker.graph.kernels import Kernel, find_kernel
from skerry.worker.models.files import ModelFile

# Runs requests, each an array for each of the model's inputs, and returns the outputs of each.
Session = Callable[[Iterable[Sequence[Any]]], Sequence[Sequence[Any]]]

ANY_RUNTIME = "any runtime"  # What the kernels of the inference ops are registered on.


@dataclass
class Engine(ABC):
    """A model that a `Runtime` has read. A subclass provides `open`.

    Attributes:
        inputs: The model's inputs, in its own order.
        outputs: Its outputs, likewise.
        precision: What it will really compute in, such as "f32"; never "auto".
        device: Where it will really compute.
        uncalibrated: Whether int8 was asked for, and it awaits calibration.
        metadata: What the model's exporter says of it.
        last_resort: Whether it can compute only some outputs, so other runtimes are tried first.
        failed: Whether compiling it has failed, so that the next runtime should have the model.
    """

    inputs: list[ModelPort]
    outputs: list[ModelPort]
    precision: str
    device: str = field(default="cpu", kw_only=True)
    uncalibrated: bool = field(default=False, kw_only=True)
    metadata: Mapping[str, str] = field(default_factory=dict, kw_only=True)
    last_resort: bool = field(default=False, kw_only=True)
    failed: bool = field(default=False, kw_only=True)

    def activation(self, output: int) -> Activation | None:
        """The softmax or sigmoid that the output at this index ends in, if that is known."""
        return None

    @abstractmethod
    def open(self, feeds: Sequence[Feed | None]) -> Session:
        """Make the model ready for one way of feeding it.

        Args:
            feeds: For each input, how an image becomes its tensor, or None if a tensor arrives.
                An image arrives resized, and `feed.to_tensor(image)` does the rest.

        Returns:
            A function from requests to their results. A request has an array for each input, and
            a result one for each output.

        Raises:
            ModelError: The model cannot be compiled so.
        """


@dataclass(frozen=True)
class _Opener:
    """Stands in for a model in a shape rule, which alone knows what the model will be fed."""

    model: Any

    def describe(self, inputs: Sequence[Value], outputs: int | Sequence[str]) -> Any:
        if all(value.described for value in inputs):
            try:
                self.model.route(inputs, outputs)
            except ModelError as error:
                raise ModelError(f"{self.model.title}: {error}") from None
        return self.model.describe(inputs, outputs)


class Runtime(Interpreter):
    """A backend that runs networks. Preprocessing and regions come with it.

    A subclass sets `name`, provides `read`, and is given to `register_backend`.

    Args:
        context: The device and threads that it may use. It is kept as `self.context`.

    Attributes:
        version: That of its library, which is recorded with each result.
    """

    version: str = ""

    def __init__(self, context: Context) -> None:
        self.context = context

    def kernel(self, node: Node) -> Kernel | None:
        return super().kernel(node) or find_kernel(ANY_RUNTIME, node)

    def prepare(self, island: Island, graph: IR) -> None:
        for node in island.nodes:
            if node.network is not None:
                params = {**node.params, "network": _Opener(node.network)}
                with blaming(node, graph):
                    node.rule.infer(graph.shapes_of(node.inputs), params, len(node.outputs))

    @abstractmethod
    def read(self, file: ModelFile, network: Network) -> Engine:
        """Read a model.

        Args:
            file: Its `path` on this machine, and its `digest`.
            network: The binding, with the `precision` and `options` that are asked for.

        Returns:
            The model, with its inputs and outputs described.

        Raises:
            ModelError: This runtime cannot run the model so. The next in line, if any, is tried.
        """
