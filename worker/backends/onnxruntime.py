"""Networks on ONNX Runtime."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from skerry.errors import ModelError, cause
from skerry.spec import Network
from skerry.worker.backends import Context
from skerry.worker.backends.inference.feeding import Feed, ModelPort
from skerry.worker.backends.inference.model_files import ModelFile
from skerry.worker.backends.inference.runtime import Engine, Runtime, Session
from skerry.worker.backends.telemetry import import_silenced
from skerry.worker.graph.sizes import UNKNOWN
from skerry.worker.graph.values import DTYPES

ort = import_silenced("onnxruntime")


@dataclass
class OnnxEngine(Engine):
    session: Any

    def open(self, feeds: Sequence[Feed | None]) -> Session:
        names = [port.name for port in self.inputs]

        def run(arrays: Sequence[Any]) -> Any:
            tensors = {
                name: array if feed is None else feed.to_tensor(array)
                for name, feed, array in zip(names, feeds, arrays, strict=True)
            }
            return self.session.run(None, tensors)

        return run


class OnnxRuntime(Runtime):
    name = "onnxruntime"
    version = ort.__version__

    def read(self, file: ModelFile, network: Network) -> Engine:
        if network.precision not in ("f32", "auto"):
            raise ModelError(f"it does not compute in {network.precision}. Use f32 or auto")
        options = ort.SessionOptions()
        # Left to itself, ONNX Runtime pins a thread to every core, outside the affinity mask too.
        options.intra_op_num_threads = self.context.threads
        options.inter_op_num_threads = 1
        # Spinning threads would starve the next island, and halve a cascade of two networks.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.log_severity_level = 4  # Errors reach us as exceptions.
        try:
            session = ort.InferenceSession(file.path, options, ["CPUExecutionProvider"])
        except Exception as error:
            raise ModelError(cause(error)) from None
        inputs = [_port(argument) for argument in session.get_inputs()]
        outputs = [_port(argument) for argument in session.get_outputs()]
        return OnnxEngine(inputs, outputs, "f32", session)


def _port(argument: Any) -> ModelPort:
    dtype = argument.type.removeprefix("tensor(").removesuffix(")")
    dtype = {"float": "float32", "double": "float64"}.get(dtype, dtype)
    shape = tuple(
        size if isinstance(size, int) and size >= 0 else UNKNOWN for size in argument.shape
    )
    # An unknown rank is reported like a scalar's.
    return ModelPort(argument.name, shape or None, dtype if dtype in DTYPES else "")


def create(context: Context) -> OnnxRuntime:
    return OnnxRuntime(context)
