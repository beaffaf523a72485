"""What the compiler asks of a backend and of a model. The backends are passed in from above."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from skerry.errors import UnavailableError
from skerry.schema.devices import Device
from skerry.worker.graph.ir.data import Encoded
from skerry.worker.graph.ir.graph import IR, Island, Node
from skerry.worker.graph.ir.values import Tensor, Value

CPU = "cpu"  # The backend that has a kernel for every op, so all others fall back on it.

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
        """Whether it gains from being given an image `Encoded`."""

    @abstractmethod
    def many(self, rows: Sequence[Sequence[Any]]) -> Sequence[Sequence[Any] | Exception]:
        """The outputs for each item's inputs, or its error. It may raise for one item's fault."""

    def __call__(self, inputs: Sequence[Any]) -> Sequence[Any]:
        if isinstance(outputs := self.many([inputs])[0], Exception):
            raise outputs
        return outputs


class VideoFormat(NamedTuple):
    """What the CPU has found of a progressive video of 8 bits and 4:2:0."""

    codec: str
    size: tuple[int, int]  # As it is stored.
    orientation: int  # As in EXIF.
    # The luma of black. Then, in 13 bits: the factors of luma, of U for blue and for green, and
    # of V for green and for red.
    matrix: tuple[int, ...]


class DecodedFrame(NamedTuple):
    pts: int  # Its packet's label.
    is_corrupt: bool
    image: Encoded | None  # If it is wanted.


class VideoDecoder(ABC):
    """A device's own decoder. The CPU takes over wherever it stops, or finds damage."""

    codecs: Sequence[str]

    @abstractmethod
    def decode(
        self, format: VideoFormat, packets: Iterable[tuple[int, bytes]], wanted: Container[int]
    ) -> Generator[DecodedFrame, None, bool]:
        """The frames of labelled packets from a keyframe on, in the order that they are shown.

        Returns whether it took all the packets.
        """


class DeviceLostError(UnavailableError):
    """A device has failed so that this process cannot use it again."""


class Capabilities(NamedTuple):
    """What a backend states about itself. All of it is known without loading its library.

    Attributes:
        rank: Where several backends could be chosen, the lowest comes first.
        ops_on: The kinds of device on which it gets every op that it can run.
        networks_on: The kinds of device on which it gets the networks that name no backend.
        needs_device: The kind of device without which no island can be pinned to it.
        own_format: The suffix of the model files that it alone reads.
        converts: For a device, whether hub models are converted to `own_format` for it. If not,
            it gets them as ONNX files.
        providers: Whether a network's `providers` are meant for it.
        batches: Whether it gains from running many items at once, as a `BatchProgram`.
        device_memory: Whether values stay on its device. Then it also gets the ops around its
            networks, and the networks share an island.
        encoded_input: Whether its device may decode JPEGs and video.
        any_size: Whether it takes or refuses a node without a look at the sizes of images.
        precisions: For a device, each precision worth trying and what it comes to, with "auto".
            Calling it may load the library.
        quantizer: For int8, the module that has `versions` and `quantize`.
        job_options: The options that a job from the API may set, which only tune the computation.
            Others may load libraries, touch files or take other jobs' cores.
        provider_job_options: The same, for the options of `providers`.
        libraries_setting: The setting that lists libraries of custom layers for it.
        import_ahead: Modules that a process may import while it waits for its cores. They must
            start no runtime, as that would size its threads too early.
        distributions: The first words of the packages whose versions decide its results, if that
            is not the backend's own name.
        install: What to give `pip install` when its library is missing.
    """

    rank: int = 100
    ops_on: tuple[str, ...] = ()
    networks_on: tuple[str, ...] = ()
    needs_device: str = ""
    own_format: str = ""
    converts: Callable[[Device], bool] = lambda _: False
    providers: bool = False
    batches: bool = False
    device_memory: bool = False
    encoded_input: bool = False
    any_size: bool = False
    precisions: Callable[[Device], Mapping[str, str]] = lambda _: {"auto": "f32"}
    quantizer: str = ""
    job_options: Sequence[str] = ()
    provider_job_options: Sequence[str] = ()
    libraries_setting: str = ""
    import_ahead: tuple[str, ...] = ()
    distributions: tuple[str, ...] = ()
    install: str = ""


class Backend(ABC):
    name: str
    capabilities = Capabilities()  # Those that it was registered with, once it is loaded.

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

    def decodes_jpeg(self) -> bool:
        """Whether its device does, for a backend that states `encoded_input`."""
        return False

    def video_decoder(self) -> VideoDecoder | None:
        """Its device's, likewise."""
        return None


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
    amid: bool = False  # It makes only a part of the output, with other numbers before and after.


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
        """The width and height at which it gets each image. They may be unknown."""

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

    @property
    def resident(self) -> set[str]:
        """The backends whose values stay on their device."""
        return {name for name, each in self.backends.items() if each.capabilities.device_memory}
