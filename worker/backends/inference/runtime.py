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
    """A model that a runtime has read."""

    inputs: list[ModelPort]
    outputs: list[ModelPort]
    precision: str  # What it will really compute in; never "auto".
    device: str = field(default="cpu", kw_only=True)  # Where it will really compute.
    uncalibrated: bool = field(default=False, kw_only=True)  # Not int8 until it is calibrated.
    metadata: Mapping[str, str] = field(default_factory=dict, kw_only=True)  # The exporter's.
    # Whether the runtime can compute only some of the model's results, so another should be tried.
    last_resort: bool = field(default=False, kw_only=True)
    failed: bool = field(default=False, kw_only=True)  # Whether compiling it has failed.

    def activation(self, output: int) -> Activation | None:
        """What the output at this place ends in."""
        return None

    @abstractmethod
    def open(self, feeds: Sequence[Feed | None]) -> Session:
        """A session whose inputs come as `Feed.fit` leaves them; None stands for a tensor."""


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
    """A backend that runs networks."""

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
        """Raises ModelError if this runtime cannot run the model so."""
