"""Compiles lowered nodes, and the network among them if there is one, into one model."""

import functools
import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from skerry.errors import GraphError, ModelError, OpError
from skerry.worker.backends.cpu.video.frames import pixels_of
from skerry.worker.backends.inference.route import Wire, batch_of
from skerry.worker.backends.inference.runtime import Session
from skerry.worker.backends.openvino.device import OpenVinoDevice
from skerry.worker.backends.openvino.engine import substitute
from skerry.worker.backends.openvino.library import Flow, gist, opset, ov
from skerry.worker.backends.openvino.lowering import Site, find_lowering
from skerry.worker.backends.openvino.numbers import cast, reshaped
from skerry.worker.graph.backend import Program
from skerry.worker.graph.ir.graph import IR, Island, Node, blaming
from skerry.worker.graph.ir.sizes import known
from skerry.worker.graph.ir.values import Tensor

MAX_UNITS = 32  # Of those without a network, which are compiled for each size.

Values = dict[str, Any]


def host_of(part: Island) -> Node | None:
    return next((node for node in part.nodes if node.network is not None), None)


def _wires(host: Node, graph: IR) -> Sequence[Wire]:
    wires: Sequence[Wire] = host.network.wires(graph.shapes_of(host.inputs))
    return wires


def fed_from_outside(host: Node, graph: IR) -> set[str] | None:
    """The network's inputs that OpenCV must prepare first. None if nothing can join it."""
    inputs = graph.shapes_of(host.inputs)
    if host.traits.cuts or any(host.rule.spread(inputs)) or not host.network.engine.can_fuse:
        return None
    if not all(value is not None and value.described for value in inputs):
        return None
    if batch_of(_wires(host, graph)) > 1:
        return None
    outside = set()
    for wire in _wires(host, graph):
        if wire.source is not None and wire.feed is not None:
            name = host.sources[wire.source]
            image: Any = graph.shapes[name]
            fits = isinstance(image, Tensor) and not wire.feed.to_gray
            height, width = image.shape[:2] if fits else (0, 0)
            wanted = (wire.feed.height or height, wire.feed.width or width)
            if not (fits and known(height, width) and wanted == (height, width)):
                outside.add(name)
    return outside


@dataclass(frozen=True)
class _Unit:
    session: Session
    feeders: Sequence[Callable[[Values], Any]]  # One for each of the model's parameters.
    to_lists: Sequence[Callable[[Any], Any] | None]  # One for each of its results.

    def __call__(self, values: Values) -> list[Any]:
        (arrays,) = self.session([[feed(values) for feed in self.feeders]])
        return [f(array) if f else array for f, array in zip(self.to_lists, arrays, strict=True)]


class _Builder:
    def __init__(self, part: Island, graph: IR) -> None:
        self.part, self.graph = part, graph
        self.flows: dict[str, Flow] = {}
        self.parameters: list[Any] = []
        self.feeders: list[Callable[[Values], Any]] = []
        self.to_lists: dict[str, Callable[[Any], Any]] = {}
        self.networks: list[Any] = []  # A model's nodes must live until the whole one owns them.

    def build(self, device: OpenVinoDevice) -> _Unit:
        for node in self.part.nodes:
            flows = self._lower(node) if node.network is None else self._splice(node)
            self.flows.update(zip(node.outputs, flows, strict=True))
        results = [
            opset.result(self.flows[name], name=f"skerry_output_{index}")
            for index, name in enumerate(self.part.outputs)
        ]
        model = ov.Model(results, self.parameters, "skerry")
        model.validate_nodes_and_infer_types()
        if host := host_of(self.part):
            session = host.network.engine.compile(model)
        else:  # The cache on disk would gain a file for each size.
            session = device.compile(model, device.best_precision, {}, store=False)
        return _Unit(session, self.feeders, [self.to_lists.get(n) for n in self.part.outputs])

    def _lower(self, node: Node) -> Sequence[Flow]:
        entry, site = find_lowering(node), Site.of(node, self.graph)
        assert entry is not None, "choose_kernels asked first"
        operands = [
            self._flow(name) if isinstance(value, Tensor) and not 0 < i <= entry.matrices else data
            for i, (name, value, data) in enumerate(
                zip(node.sources, site.inputs, site.constants, strict=True)
            )
        ]
        self.to_lists.update(zip(node.outputs, entry.to_lists, strict=False))
        built = entry.build(site, *operands, **node.params)
        return built if isinstance(built, list) else [built]

    def _flow(self, name: str) -> Flow:
        if name in self.graph.constants:
            return opset.constant(np.array(self.graph.constants[name].data, order="C"))
        if name not in self.flows:
            value: Any = self.graph.shapes[name]
            label = f"skerry_input_{len(self.parameters)}"
            self.flows[name] = opset.parameter(list(value.shape), np.dtype(value.dtype), name=label)
            self.parameters.append(self.flows[name])
            self.feeders.append(lambda values: np.ascontiguousarray(values[name]))
        return self.flows[name]

    def _splice(self, host: Node) -> Sequence[Flow]:
        wires = _wires(host, self.graph)
        model = host.network.engine.with_preprocessing([wire.feed for wire in wires])
        self.networks.append(model)
        made = {name for node in self.part.nodes for name in node.outputs}
        for parameter, wire in zip(model.get_parameters(), wires, strict=True):
            name = None if wire.source is None else host.sources[wire.source]
            if name is None or name not in made:
                self.parameters.append(parameter)
                self.feeders.append(functools.partial(_feed, wire, host.sources))
            elif wire.feed is None:
                substitute(parameter, cast(self.flows[name], wire.port.dtype))
            else:
                image: Any = self.graph.shapes[name]
                substitute(parameter, reshaped(self.flows[name], (1, *image.shape[:2], -1)))
        chosen = host.network.choose_results(host.params["outputs"])
        return [model.get_results()[index].input_value(0) for index in chosen]


def _feed(wire: Wire, names: Sequence[str], values: Values) -> Any:
    if wire.source is None:
        return wire.constant
    return wire.array({wire.source: pixels_of(values[names[wire.source]])})


class Units:
    """The models of one graph. One that holds a network is never dropped, and knows no size."""

    def __init__(self, device: OpenVinoDevice) -> None:
        self._device = device
        self._with_network: dict[Hashable, _Unit] = {}
        self._recent: dict[Hashable, _Unit] = {}
        self._lock = threading.Lock()

    def load(self, part: Island, graph: IR) -> None:
        self._unit(_key(part, graph), part, graph)

    def program(self, part: Island, graph: IR) -> Program:
        key, blamed = _key(part, graph), host_of(part) or part.nodes[0]
        read = {name for node in part.nodes for name in node.sources}
        constants = {name: graph.constants[name].data for name in read if name in graph.constants}

        def run(inputs: Sequence[Any]) -> list[Any]:
            # Looked up each time, or the plans would keep every model alive.
            unit = self._unit(key, part, graph)
            try:
                return unit(constants | dict(zip(part.inputs, inputs, strict=True)))
            except (GraphError, ModelError):
                with blaming(blamed, graph):
                    raise
            except Exception as error:
                raise OpError(f"{blamed} failed: {gist(error)}") from error

        return run

    def _unit(self, key: Hashable, part: Island, graph: IR) -> _Unit:
        with self._lock:
            if key in self._with_network:
                return self._with_network[key]
            unit = self._recent.pop(key, None) or self._build(part, graph)
            (self._with_network if host_of(part) else self._recent)[key] = unit
            if len(self._recent) > MAX_UNITS:
                del self._recent[next(iter(self._recent))]
            return unit

    def _build(self, part: Island, graph: IR) -> _Unit:
        host = host_of(part)
        with blaming(host or part.nodes[0], graph):
            try:
                return _Builder(part, graph).build(self._device)
            except (RuntimeError, ModelError) as error:
                where = f"{host.network.title}: " if host else ""
                problem = f"OpenVINO cannot compile it: {gist(error)}"
                problem = str(error) if isinstance(error, ModelError) else problem
                fix = "`lower: none` leaves the ops to the CPU"
                raise ModelError(f"{where}{problem.rstrip('.')}. {fix}") from None


def _key(part: Island, graph: IR) -> Hashable:
    """Within one graph, a node's name stands for its op, its parameters and its wiring."""
    return part.outputs, *(
        (node.name, *map(str, graph.shapes_of(node.inputs)))
        if node.network is None
        else (node.name, *(wire.feed for wire in _wires(node, graph)))
        for node in part.nodes
    )
