"""The PyTorch backend: which models it reads, and which nodes it takes."""

import threading
from contextlib import suppress
from functools import cached_property

from skerry.errors import ModelError
from skerry.schema.job import Network
from skerry.worker.backends import Context
from skerry.worker.backends.inference.runtime import Engine, Runtime
from skerry.worker.backends.torch import TORCH, kernels
from skerry.worker.backends.torch.decoders import nvdec
from skerry.worker.backends.torch.decoders.nvjpeg import JpegDecoder
from skerry.worker.backends.torch.device import Accelerator, lacks_memory, torch
from skerry.worker.backends.torch.models.exported import read_exported
from skerry.worker.backends.torch.program import IslandProgram
from skerry.worker.backends.torch.transfer import can_hold
from skerry.worker.graph.backend import Program, VideoDecoder
from skerry.worker.graph.ir.catalog import import_all
from skerry.worker.graph.ir.graph import IR, Island, Node
from skerry.worker.models.files import ModelFile, is_exported_program


class TorchRuntime(Runtime):
    name = TORCH
    version = str(torch.__version__)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.accelerator = Accelerator(context.device, context.threads, context.cache)
        self._jpegs = JpegDecoder(self.accelerator)
        if self.accelerator.is_gpu:  # While the models are being read.
            threading.Thread(target=self._jpegs.start, name="nvjpeg", daemon=True).start()

    def read(self, file: ModelFile, network: Network) -> Engine:
        try:
            if not is_exported_program(file.path.name):
                from skerry.worker.backends.torch.models.onnx import read_onnx

                return read_onnx(file, network, self.accelerator, self.context)
            if network.options:
                raise ModelError("it has no options")
            return read_exported(file, network, self.accelerator)
        except (ModelError, RuntimeError) as error:
            self.accelerator.check_alive()
            if not lacks_memory(error):
                raise
            raise ModelError(f"{self.accelerator.name} has too little free memory") from None

    def decodes_jpeg(self) -> bool:
        return self._jpegs.start()

    def video_decoder(self) -> VideoDecoder | None:
        return self._videos

    @cached_property
    def _videos(self) -> VideoDecoder | None:
        # A fault of the device is for a batch to meet. Here it would be blamed on a file.
        with suppress(OSError, RuntimeError), self.accelerator.videos.working():
            if self.accelerator.launcher() and nvdec.library():
                return nvdec.Nvdec(self.accelerator)
        return None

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
        return IslandProgram(island, graph, self.accelerator, self._jpegs)


def create(context: Context) -> TorchRuntime:
    import_all(kernels.__name__)
    return TorchRuntime(context)
