"""Networks on ONNX Runtime."""

from collections.abc import Sequence
from dataclasses import dataclass
from mmap import ACCESS_READ, mmap
from typing import Any

from skerry.device_names import Device
from skerry.errors import ModelError, cause
from skerry.spec import Network
from skerry.validation import quote, suggest
from skerry.worker.backends import Context
from skerry.worker.backends.inference.feeding import Feed, ModelPort
from skerry.worker.backends.inference.model_files import ModelFile
from skerry.worker.backends.inference.onnx_contents import read_contents
from skerry.worker.backends.inference.runtime import Engine, Runtime, Session
from skerry.worker.backends.telemetry import import_silenced
from skerry.worker.graph.sizes import UNKNOWN
from skerry.worker.graph.values import DTYPES

ort = import_silenced("onnxruntime")

_CPU = "CPUExecutionProvider"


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

        return lambda requests: [run(arrays) for arrays in requests]


class OnnxRuntime(Runtime):
    name = "onnxruntime"
    version = ort.__version__

    def read(self, file: ModelFile, network: Network) -> Engine:
        precision = "int8" if network.precision == "int8" else "f32"
        if precision == "int8" and not _is_quantized(file):
            raise ModelError(
                "it computes in int8 only with a quantized model. Use f32 or auto, or openvino"
            )
        if network.precision not in (precision, "auto"):
            raise ModelError(f"it does not compute in {network.precision}. Use f32 or auto")
        providers = [
            (name, {**given, **self.context.options.get(name, {})})
            for name, given in _providers(network, self.context.device)
        ]
        try:
            options = self._options(network)
            # Its fallback would quietly run on the CPU what was asked of another provider.
            session = ort.InferenceSession(file.path, options, providers, enable_fallback=False)
        except Exception as error:
            raise ModelError(cause(error)) from None
        for name, _ in providers:
            if name not in session.get_providers():
                raise ModelError(f"its provider {name} did not start")
        inputs = [_port(argument) for argument in session.get_inputs()]
        outputs = [_port(argument) for argument in session.get_outputs()]
        first = providers[0][0]
        device = {_CPU: "cpu", "CUDAExecutionProvider": str(self.context.device)}.get(first, first)
        return OnnxEngine(inputs, outputs, precision, session, device=device)

    def _options(self, network: Network) -> Any:
        options = ort.SessionOptions()
        # Left to itself, ONNX Runtime pins a thread to every core, outside the affinity mask too.
        options.intra_op_num_threads = self.context.threads
        options.inter_op_num_threads = 1
        # Spinning threads would starve the next island, and halve a cascade of two networks.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.log_severity_level = 4  # Errors reach us as exceptions.
        for library in self.context.libraries.get(self.name, ()):
            options.register_custom_ops_library(library)
        for name, value in {**network.options, **self.context.options.get(self.name, {})}.items():
            _set_option(options, name, value)
        return options


def _is_quantized(file: ModelFile) -> bool:
    try:
        with file.path.open("rb") as model, mmap(model.fileno(), 0, access=ACCESS_READ) as data:
            ops = read_contents(data).ops
    except (OSError, ValueError):
        return False
    return any("quantizelinear" in op.lower() or op.startswith("QLinear") for op in ops)


def _set_option(options: Any, name: str, value: Any) -> None:
    """A name with a dot is a configuration entry; any other is a field of SessionOptions."""
    if "." in name:
        options.add_session_config_entry(
            name, str(int(value) if isinstance(value, bool) else value)
        )
        return
    fields = [key for key, member in vars(type(options)).items() if isinstance(member, property)]
    if name not in fields:
        raise ModelError(f"it has no option {quote(name)}{suggest(name, fields)}")
    if choices := getattr(getattr(options, name), "__members__", None):
        if value not in choices:
            raise ModelError(f"its option {name} cannot be {quote(value)}{suggest('', choices)}")
        value = choices[value]
    try:
        setattr(options, name, value)
    except TypeError:
        raise ModelError(f"its option {name} cannot be {quote(value)}") from None


def _providers(network: Network, device: Device) -> list[tuple[str, dict[str, Any]]]:
    usual: str | dict[str, Any] = _CPU
    if device.kind == "cuda":
        # TF32, which is on by default, would put f32 answers beyond 1e-4 of the CPU's.
        usual = {"CUDAExecutionProvider": {"device_id": device.number, "use_tf32": 0}}
    providers = [
        pair
        for entry in network.providers or [usual]
        for pair in ({entry: {}} if isinstance(entry, str) else entry).items()
    ]
    available = ort.get_available_providers()
    for name, _ in providers:
        if name not in available:
            fix = ". Install onnxruntime-gpu in its place" * name.startswith("CUDA")
            raise ModelError(f"it has no provider {quote(name)}, only {', '.join(available)}{fix}")
    return providers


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
