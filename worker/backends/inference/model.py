"""A network bound to a runtime: checks what it is fed, and plans the way there."""

import logging
import math
import threading
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from skerry._internal.validation import quote, suggest
from skerry.errors import ModelError
from skerry.schema.job import Network
from skerry.worker.backends.inference.feeding import Feed, ModelPort, fixed_batch, plan_feed
from skerry.worker.backends.inference.route import Route, Wire, batch_of, check_tensor, in_batches
from skerry.worker.backends.inference.runtime import Engine, Session
from skerry.worker.graph.backend import Activation, Quantization
from skerry.worker.graph.ir.frames import VideoFrame
from skerry.worker.graph.ir.sizes import known
from skerry.worker.graph.ir.values import Image, Tensor, Value
from skerry.worker.models.files import ModelFile

log = logging.getLogger(__name__)

Outputs = int | Sequence[str]


class BoundModel:
    def __init__(
        self, tag: str, network: Network, file: ModelFile, engines: Iterator[tuple[str, Engine]]
    ) -> None:
        """`engines` gives each backend that reads the model, best first, and at least one."""
        self.tag, self.network, self.file = tag, network, file
        self._engines, self._lock = engines, threading.Lock()
        self._bind(*next(engines))

    def _bind(self, backend: str, engine: Engine) -> None:
        self.backend, self.engine, network = backend, engine, self.network
        _choose("input", engine.inputs, network.named_inputs())
        self._constants = {
            port.name: _constant(port, network.constants[port.name])
            for port in engine.inputs
            if port.name in network.constants
        }
        open_ports = [port for port in engine.inputs if port.name not in self._constants]
        self._inputs = list(network.inputs or [port.name for port in open_ports])
        if sorted(self._inputs) != sorted(port.name for port in open_ports):
            raise ModelError(f"`inputs` must name each of these once: {_list(open_ports)}")
        self._outputs = _choose("output", engine.outputs, network.outputs)
        self._batch = _separable_batch(engine)
        self._sessions: dict[tuple[Feed | None, ...], Session] = {}
        self._routes: dict[Hashable, Route] = {}

    def fall_back(self) -> bool:
        with self._lock:
            if not self.engine.failed or (spare := next(self._engines, None)) is None:
                return False
            log.info("%s goes to %s, as %s cannot compile it", self.title, spare[0], self.backend)
            self._bind(*spare)
            return True

    @property
    def metadata(self) -> Mapping[str, str]:
        return self.engine.metadata

    def activation(self, outputs: Outputs, index: int) -> Activation | None:
        place = self._place(outputs, index)
        if place is None or (found := self.engine.activation(place)) is None:
            return None
        return found._replace(rank=len(self.engine.outputs[place].shape or ()))

    def quantization(self, outputs: Outputs, index: int) -> Quantization | None:
        place = self._place(outputs, index)
        return None if place is None else self.engine.outputs[place].quantization

    def _place(self, outputs: Outputs, index: int) -> int | None:
        try:
            return self.choose_results(outputs)[index]
        except ModelError:  # The node's shape rule reports it.
            return None

    def fed_sizes(self, inputs: Sequence[Value]) -> list[tuple[int, int]]:
        sizes = []
        for wire in self.wires(inputs) if all(value.described for value in inputs) else ():
            if wire.feed is not None and wire.source is not None:
                image: Any = inputs[wire.source]
                sizes.append((wire.feed.width or image.width, wire.feed.height or image.height))
        return sizes

    @property
    def title(self) -> str:
        return f"network {quote(self.tag)} ({self.file.path.name})"

    def describe(self, inputs: Sequence[Value], outputs: Outputs) -> list[Tensor]:
        try:
            self._check_count(inputs)
            results = self.choose_results(outputs)
            for port in (self.engine.outputs[index] for index in results):
                if port.instead:
                    raise ModelError(
                        f"the model's output {port} is no tensor of numbers. Name others in "
                        "`outputs`, or export the model without it"
                    )
            is_described = all(value.described for value in inputs)
            wires = self.wires(inputs) if is_described else ()
            for wire in wires:
                if wire.feed is None and wire.source is not None:
                    tensor = inputs[wire.source]
                    assert isinstance(tensor, Tensor)
                    check_tensor(wire.port, tensor.shape, tensor.dtype)
        except ModelError as error:
            raise ModelError(f"{self.title}: {error}") from None
        ports = self._results(results, inputs)
        return [Tensor(shape=port.shape, dtype=port.graph_dtype) for port in ports]

    def _results(self, results: Sequence[int], inputs: Sequence[Value]) -> tuple[ModelPort, ...]:
        """As the graph gets them: of a fixed batch of images, the part of one."""
        ports = tuple(self.engine.outputs[index] for index in results)
        if not (self._batch > 1 and isinstance(inputs[0], Image | VideoFrame)):
            return ports
        return tuple(replace(port, shape=(1, *(port.shape or ())[1:])) for port in ports)

    def route(self, inputs: Sequence[Value], outputs: Outputs) -> Route:
        """Sizes play no part here, so a new size never reloads the network."""
        key = (outputs, *map(_pixel_type, inputs))
        with self._lock:
            if key not in self._routes:
                wires = self.wires(inputs)
                feeds = tuple(wire.feed for wire in wires)
                results = self.choose_results(outputs)
                if feeds not in self._sessions:
                    self._sessions[feeds] = in_batches(self.engine.open(feeds), batch_of(wires))
                ports = self._results(results, inputs)
                self._routes[key] = Route(self._sessions[feeds], wires, results, ports)
            return self._routes[key]

    def wires(self, inputs: Sequence[Value]) -> tuple[Wire, ...]:
        wires = tuple(self._wire(port, inputs) for port in self.engine.inputs)
        if batch_of(wires) > self._batch:
            raise fixed_batch(next(w.port for w in wires if w.feed and w.feed.batch > 1))
        return wires

    def _wire(self, port: ModelPort, inputs: Sequence[Value]) -> Wire:
        if not port.dtype:
            raise ModelError(f"the model's input {quote(port.name)} does not take numbers")
        if port.name in self._constants:
            return Wire(port, None, constant=self._constants[port.name])
        source = self._inputs.index(port.name)
        value = inputs[source]
        if isinstance(value, Image | VideoFrame):
            return Wire(port, source, plan_feed(port, value, self.network.for_input(port.name)))
        return Wire(port, source)

    def _check_count(self, inputs: Sequence[Value]) -> None:
        if len(inputs) != len(self._inputs):
            ports = [port for port in self.engine.inputs if port.name in self._inputs]
            fix = ". Give the others under `constants`" if len(inputs) < len(ports) else ""
            raise ModelError(
                f"the node gives {len(inputs)} inputs, but the model has {_list(ports)}{fix}"
            )

    def choose_results(self, outputs: Outputs) -> tuple[int, ...]:
        if not isinstance(outputs, int):
            return _choose("output", self.engine.outputs, outputs)
        if outputs != len(self._outputs):
            offered = _list([self.engine.outputs[index] for index in self._outputs])
            raise ModelError(
                f"the node takes {outputs} of the model's outputs, but it has {offered}. "
                "Name those wanted in `outputs`, on the network or on the node"
            )
        return self._outputs

    def __repr__(self) -> str:
        return repr(self.tag)


def _separable_batch(engine: Engine) -> int:
    """The fixed batch of a model with one input of images and a row for each in every output."""
    if len(engine.inputs) != 1 or len(engine.inputs[0].shape or ()) != 4:
        return 1
    first, *rest = [port.shape[0] if port.shape else 0 for port in engine.inputs + engine.outputs]
    return first if known(first, *rest) and set(rest) == {first} else 1


def _pixel_type(value: Value) -> Hashable:
    return (value.channels, value.dtype, value.planar) if isinstance(value, Image) else value.kind


def _choose(what: str, ports: Sequence[ModelPort], names: Sequence[str] | None) -> tuple[int, ...]:
    offered = [port.name for port in ports]
    for name in names or ():
        if name not in offered:
            raise ModelError(f"the model has no {what} {quote(name)}{suggest(name, offered)}")
    return tuple(range(len(ports))) if names is None else tuple(map(offered.index, names))


def _constant(port: ModelPort, data: Any) -> Any:
    """The numbers in the port's type and, where they are as many as it takes, in its shape."""
    try:
        array = Tensor(dtype=port.dtype).read([data])[0, ...]
    except ValueError as error:
        raise ModelError(f"the constant for {port} {error}") from None
    if port.shape is not None and array.ndim != len(port.shape):
        smallest = [size if known(size) else 1 for size in port.shape]
        if array.size == math.prod(smallest):
            array = array.reshape(smallest)
    check_tensor(port, array.shape, array.dtype)
    return np.array(array)


def _list(ports: Sequence[ModelPort]) -> str:
    return ", ".join(map(str, ports))
