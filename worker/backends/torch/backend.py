"""The PyTorch backend: which models it reads, and which nodes it takes."""

import threading

from skerry.errors import ModelError
from skerry.schema.job import Network
from skerry.worker.backends import Context
from skerry.worker.backends.inference.runtime import Engine, Runtime
from skerry.worker.backends.torch import TORCH, kernels
from skerry.worker.backends.torch.device import Accelerator, torch
from skerry.worker.backends.torch.engine import read_engine
from skerry.worker.backends.torch.program import IslandProgram
from skerry.worker.backends.torch.transfer import can_hold
from skerry.worker.graph.backend import Program
from skerry.worker.graph.ir.catalog import import_all
from skerry.worker.graph.ir.graph import IR, Island, Node
from skerry.worker.models.files import ModelFile, is_exported_program


class TorchRuntime(Runtime):
    name = TORCH
    version = str(torch.__version__)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.accelerator = Accelerator(context.device, context.threads)
        if context.fast_decoding:
            self.accelerator.start_decoder()
        self._lock = threading.Lock()  # Captured graphs have fixed buffers, so batches take turns.

    def read(self, file: ModelFile, network: Network) -> Engine:
        if not is_exported_program(file.path.name):
            raise ModelError("it runs only .pt2 files, which torch.export.save writes")
        if network.options:
            raise ModelError("it has no options")
        return read_engine(file, network.precision, self.accelerator)

    def refusal(self, node: Node, graph: IR) -> str | None:
        if node.network is not None:
            return None
        kinds = graph.shapes_of(node.inputs)
        if not all(kind is None or can_hold(kind) for kind in kinds):
            return "it cannot hold such an input"
        if any(node.rule.spread(kinds)) and len(node.sources) > 1:
            return "it runs only ops of one input on each element of an array"
        return super().refusal(node, graph)

    def compile(self, island: Island, graph: IR) -> Program:
        return IslandProgram(island, graph, self.accelerator, self._lock)


def create(context: Context) -> TorchRuntime:
    import_all(kernels.__name__)
    return TorchRuntime(context)
