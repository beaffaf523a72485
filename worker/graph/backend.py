"""What the compiler asks of a backend and of a model. The backends are passed in from above."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from skerry.errors import UnavailableError
from skerry.worker.graph.ir.graph import IR, Island, Node
from skerry.worker.graph.ir.values import Tensor, Value

CPU = "cpu"
OPENCL = "opencl"
TORCH = "torch"

# A compiled island: from the values of its inputs to the values of its outputs, both in order.
Program = Callable[[Sequence[Any]], Sequence[Any]]


class BatchProgram(ABC):
    """A program that gains from running many items at once."""

    @property
    @abstractmethod
    def size(self) -> int:
        """How many it would like."""

    @property
    @abstractmethod
    def decodes(self) -> bool:
        """Whether it gains from being given a picture `Encoded`."""

    @abstractmethod
    def many(self, rows: Sequence[Sequence[Any]]) -> list[Sequence[Any]]:
        """The outputs for each item's inputs. One item's fault may fail them all."""

    def __call__(self, inputs: Sequence[Any]) -> Sequence[Any]:
        return self.many([inputs])[0]


class DeviceLostError(UnavailableError):
    """A device has failed so that this process cannot use it again."""


class Backend(ABC):
    name: str

    @abstractmethod
    def refusal(self, node: Node, graph: IR) -> str | None:
        """Why this backend cannot run the node on the shapes in `graph`, or None if it can."""

    @abstractmethod
    def compile(self, island: Island, graph: IR) -> Program:
        """Called once for each input shape, so keep what is costly to build."""

    def prepare(self, island: Island, graph: IR) -> None:  # noqa: B027
        """Called for each plan, even one of unknown sizes, so that a fault can show early."""

    def lanes(self, island: Island) -> int:
        """How many frames of a stream the island's program should work on at once."""
        return 1


class Fuser(Backend):
    """A backend that can compile a network and the ops around it into one model."""

    @abstractmethod
    def borders(self, host: Node, graph: IR) -> set[str] | None:
        """The inputs that must be made outside the model, or None if no op can join it."""

    @abstractmethod
    def fusion_refusal(self, node: Node, host: Node, graph: IR) -> str | None:
        """Why the node should stay out of the model of the inference node `host`, or None."""


class Activation(NamedTuple):
    """The last step of a model whose scores are probabilities."""

    function: str  # "softmax" or "sigmoid".
    axis: int | None = None  # A softmax's, where it is known.
    rank: int = 0  # Of the output, where it is known.


class Quantization(NamedTuple):
    """An integer q stands for the number `(q - zero_point) * scale`."""

    scale: float
    zero_point: int


class Model(Protocol):
    """A loaded network, as shape rules and passes see it."""

    @property
    def tag(self) -> str: ...

    @property
    def backend(self) -> str: ...

    def describe(self, inputs: Sequence[Value], outputs: int | Sequence[str]) -> list[Tensor]:
        """The results for these inputs. Raises ModelError where they do not fit."""

    @property
    def metadata(self) -> Mapping[str, str]:
        """What its exporter says of it."""

    def activation(self, outputs: int | Sequence[str], index: int) -> Activation | None:
        """What one of a node's results ends in."""

    def quantization(self, outputs: int | Sequence[str], index: int) -> Quantization | None:
        """How one of a node's results was quantized, before it was made floats."""

    def fed_sizes(self, inputs: Sequence[Value]) -> list[tuple[int, int]]:
        """The width and height at which it gets each picture. They may be unknown."""

    def fall_back(self) -> bool:
        """If its backend could not compile it, move to the next that reads it, and say so."""


@dataclass(frozen=True)
class Target:
    """All that a graph is compiled for."""

    backends: Mapping[str, Backend]
    preferred: tuple[str, ...]  # An op goes to the first of these backends that can run it.
    models: Mapping[str, Model]
    pins: Mapping[str, str] = field(default_factory=dict)  # The backends of named islands.
    lower: str = "exact"  # Which ops may move into a runtime: "none", "exact" or "all".
    strip_rows: int | None = None  # The height of strips, if not to suit the cache. 0 is no strips.
