"""The OpenVINO backend: which nodes it takes, and how an island is cut into models."""

from collections.abc import Sequence
from typing import Any

from skerry.schema.job import Network
from skerry.worker.backends import Context
from skerry.worker.backends.inference.runtime import Engine, Runtime
from skerry.worker.backends.openvino import lowerings
from skerry.worker.backends.openvino.device import OpenVinoDevice
from skerry.worker.backends.openvino.engine import read_engine
from skerry.worker.backends.openvino.lowering import Site, find_lowering, obstacle
from skerry.worker.backends.openvino.units import Units, fed_from_outside, host_of
from skerry.worker.backends.telemetry import import_silenced
from skerry.worker.graph.backend import Fuser, Program
from skerry.worker.graph.ir.catalog import import_all
from skerry.worker.graph.ir.graph import IR, Island, Node
from skerry.worker.graph.passes.islands import divide_island
from skerry.worker.models.files import ModelFile

import_all(lowerings.__name__)


class OpenVino(Runtime, Fuser):
    name = "openvino"
    version = import_silenced("openvino").__version__.split("-")[0]

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.device = OpenVinoDevice(context)
        self._units = Units(self.device)

    def read(self, file: ModelFile, network: Network) -> Engine:
        return read_engine(file, network, self.device)

    def refusal(self, node: Node, graph: IR) -> str | None:
        if self.kernel(node):
            return None
        return obstacle(node, graph, self.context.lower, self.device.best_precision)

    def borders(self, host: Node, graph: IR) -> set[str] | None:
        return fed_from_outside(host, graph)

    def fusion_refusal(self, node: Node, host: Node, graph: IR) -> str | None:
        # A model has one precision, so the network's is that of all that joins it.
        if reason := obstacle(node, graph, self.context.lower, host.network.engine.precision):
            return reason
        lowering = find_lowering(node)
        assert lowering is not None
        if node.backend != self.name and not lowering.pays(Site.of(node, graph)):
            return "its CPU kernel is likely to be faster"
        return None

    def prepare(self, island: Island, graph: IR) -> None:
        for part in self._parts(island, graph):
            if self._is_interpreted(part):
                super().prepare(part, graph)
            elif host_of(part):
                self._units.load(part, graph)

    def compile(self, island: Island, graph: IR) -> Program:
        interpret = super().compile
        programs = [
            (part, (interpret if self._is_interpreted(part) else self._units.program)(part, graph))
            for part in self._parts(island, graph)
        ]
        if len(programs) == 1:
            return programs[0][1]

        def run(inputs: Sequence[Any]) -> list[Any]:
            values = dict(zip(island.inputs, inputs, strict=True))
            for part, program in programs:
                results = program([values[name] for name in part.inputs])
                values.update(zip(part.outputs, results, strict=True))
            return [values[name] for name in island.outputs]

        return run

    def lanes(self, island: Island) -> int:
        engines = [node.network.engine for node in island.nodes if node.network is not None]
        if any(node.network is None and self.kernel(node) for node in island.nodes):
            return 1  # A plugin's kernel may count on seeing the frames in order.
        return min((engine.lanes for engine in engines), default=1)

    def _parts(self, island: Island, graph: IR) -> Sequence[Island]:
        """Each is one model, or nodes that run one by one."""

        def label(node: Node) -> str:
            if node.fused_with:
                return f"with {node.fused_with}"
            return "kernels" if self.kernel(node) else "lowered"

        parts = divide_island(island, graph, label)
        return [island] if len(parts) == 1 else parts

    def _is_interpreted(self, part: Island) -> bool:
        return all(map(self.kernel, part.nodes))


def create(context: Context) -> OpenVino:
    return OpenVino(context)
