"""A network bound to a runtime: checks what it is fed, preprocesses, and runs."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from skerry.errors import ModelError
from skerry.spec import Network
from skerry.validation import quote, suggest
from skerry.worker.backends.inference.feeding import Feed, ModelPort, plan_feed
from skerry.worker.backends.inference.model_files import ModelFile
from skerry.worker.backends.inference.runtime import Engine, Session
from skerry.worker.graph.values import Image, Tensor, Value

Outputs = int | Sequence[str]


@dataclass(frozen=True)
class Route:
    """How one node's values reach a model, and which results come back."""

    session: Session
    feeds: tuple[Feed | None, ...]  # In the model's order, as are the sources.
    sources: tuple[int, ...]  # The index of the node's input that feeds each of the model's.
    results: tuple[int, ...]

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        arrays = [
            inputs[source] if feed is None else feed.fit(inputs[source])
            for feed, source in zip(self.feeds, self.sources, strict=True)
        ]
        results = self.session(arrays)
        return [results[index] for index in self.results]


class BoundModel:
    def __init__(
        self, tag: str, network: Network, file: ModelFile, backend: str, engine: Engine
    ) -> None:
        self.tag, self.network, self.file = tag, network, file
        self.backend, self.engine = backend, engine
        self._inputs = _choose("input", engine.inputs, network.inputs)
        self._outputs = _choose("output", engine.outputs, network.outputs)
        if sorted(self._inputs) != list(range(len(engine.inputs))):
            raise ModelError(f"`inputs` must name each of these once: {_list(engine.inputs)}")
        self._sessions: dict[tuple[Feed | None, ...], Session] = {}
        self._routes: dict[Any, Route] = {}
        self._lock = threading.Lock()

    def describe(self, inputs: Sequence[Value], outputs: Outputs) -> list[Tensor]:
        try:
            if any(isinstance(value, Image) and value.planar for value in inputs):
                raise ModelError("an image must not be planar. Give it interleaved, or as a tensor")
            route = self.route(inputs, outputs)
            for port, feed, source in zip(
                self.engine.inputs, route.feeds, route.sources, strict=True
            ):
                if feed is None:
                    _check_tensor(port, inputs[source])
        except ModelError as error:
            where = f"network {quote(self.tag)} ({self.file.path.name})"
            raise ModelError(f"{where}: {error}") from None
        ports = [self.engine.outputs[index] for index in route.results]
        return [Tensor(shape=port.shape, dtype=port.dtype) for port in ports]

    def route(self, inputs: Sequence[Value], outputs: Outputs) -> Route:
        """Sizes play no part here, so a new size never reloads the network."""
        key = (outputs, *((v.channels, v.dtype) if isinstance(v, Image) else None for v in inputs))
        with self._lock:
            if key not in self._routes:
                self._routes[key] = self._plan_route(inputs, outputs)
            return self._routes[key]

    def _plan_route(self, inputs: Sequence[Value], outputs: Outputs) -> Route:
        ports = self.engine.inputs
        if len(inputs) != len(ports):
            raise ModelError(
                f"the node gives {len(inputs)} inputs, but the model has {_list(ports)}"
            )
        sources = tuple(self._inputs.index(index) for index in range(len(ports)))
        feeds = tuple(
            plan_feed(port, value, self.network) if isinstance(value, Image) else None
            for port, value in zip(ports, (inputs[source] for source in sources), strict=True)
        )
        results = self._choose_results(outputs)
        if feeds not in self._sessions:
            self._sessions[feeds] = self.engine.open(feeds)
        return Route(self._sessions[feeds], feeds, sources, results)

    def _choose_results(self, outputs: Outputs) -> tuple[int, ...]:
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


def _choose(what: str, ports: Sequence[ModelPort], names: Sequence[str] | None) -> tuple[int, ...]:
    offered = [port.name for port in ports]
    for name in names or ():
        if name not in offered:
            raise ModelError(f"the model has no {what} {quote(name)}{suggest(name, offered)}")
    return tuple(range(len(ports))) if names is None else tuple(map(offered.index, names))


def _check_tensor(port: ModelPort, value: Value) -> None:
    assert isinstance(value, Tensor)
    if not (port.shape is None or port.shape == value.shape) or port.dtype != value.dtype:
        raise ModelError(f"the model's input {port} cannot take {value}")


def _list(ports: Sequence[ModelPort]) -> str:
    return ", ".join(map(str, ports))
