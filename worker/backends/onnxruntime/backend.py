"""The ONNX Runtime backend: its sessions, their providers and their options."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import Any

import numpy as np

from skerry._internal.validation import quote, suggest
from skerry.errors import ModelError, cause
from skerry.schema.devices import Device
from skerry.schema.job import Network
from skerry.worker.backends import Context
from skerry.worker.backends.inference.feeding import Feed, ModelPort
from skerry.worker.backends.inference.quantized_ports import with_quantization
from skerry.worker.backends.inference.runtime import Engine, Runtime, Session
from skerry.worker.backends.telemetry import import_silenced
from skerry.worker.graph.backend import Activation
from skerry.worker.graph.ir.sizes import UNKNOWN
from skerry.worker.graph.ir.values import DTYPES
from skerry.worker.models.files import ModelFile
from skerry.worker.models.formats.activations import final_activation
from skerry.worker.models.formats.onnx_contents import read_contents
from skerry.worker.models.formats.onnx_graph import OnnxGraph, read_onnx_graph

ort = import_silenced("onnxruntime")

_CPU = "CPUExecutionProvider"
_BFLOAT16, _BFLOAT16_CODE = "tensor(bfloat16)", 16  # NumPy has no such type.


@dataclass
class OnnxEngine(Engine):
    session: Any
    path: Path

    @cached_property
    def graph(self) -> OnnxGraph:
        return read_onnx_graph(self.path)

    def activation(self, output: int) -> Activation | None:
        return final_activation(self.outputs[output].name, self.graph.makers.get)

    def unzip_maps(self) -> None:
        """Describe what a ZipMap gives, a map of scores for each row, as the table that it was."""
        for index, port in enumerate(self.outputs):
            if port.instead and (keys := self.graph.map_keys.get(port.name)):
                self.outputs[index] = ModelPort(port.name, (UNKNOWN, len(keys)), "float32")

    def open(self, feeds: Sequence[Feed | None]) -> Session:
        names = [port.name for port in self.inputs]
        given, results = self.session.get_inputs(), self.session.get_outputs()
        has_bfloat16 = any(argument.type == _BFLOAT16 for argument in (*given, *results))
        zipped = {
            index: self.graph.map_keys[port.name]
            for index, (port, result) in enumerate(zip(self.outputs, results, strict=True))
            if result.type.startswith("seq") and not port.instead
        }

        def run(arrays: Sequence[Any]) -> Any:
            tensors = {
                name: array if feed is None else feed.to_tensor(array)
                for name, feed, array in zip(names, feeds, arrays, strict=True)
            }
            if has_bfloat16:
                values = {each.name: _to_value(tensors[each.name], each.type) for each in given}
                return list(map(_from_value, self.session.run_with_ort_values(None, values)))
            answer = self.session.run(None, tensors)
            for index, keys in zipped.items():  # The maps come sorted, not in the classes' order.
                rows = [[row[key] for key in keys] for row in answer[index]]
                answer[index] = np.array(rows, np.float32).reshape(-1, len(keys))
            return answer

        return lambda requests: [run(arrays) for arrays in requests]


def _to_value(array: Any, onnx_type: str) -> Any:
    if onnx_type != _BFLOAT16:
        return ort.OrtValue.ortvalue_from_numpy(array)
    bits = array.view(np.uint32).astype(np.uint64)
    nearest = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16  # Halves go to even.
    halves = np.where(np.isnan(array), 0x7FC0, nearest).astype(np.uint16)
    return ort.OrtValue.ortvalue_from_numpy_with_onnx_type(halves, _BFLOAT16_CODE)


def _from_value(value: Any) -> Any:
    if value.data_type() != _BFLOAT16:
        return value.numpy() if value.is_tensor() else None
    data = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
    bits = np.frombuffer(data, np.uint16).astype(np.uint32) << 16
    return bits.view(np.float32).reshape(value.shape())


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
        inputs, outputs = with_quantization(file.path, inputs, outputs)
        engine = OnnxEngine(inputs, outputs, precision, session, file.path, device=device)
        engine.metadata = session.get_modelmeta().custom_metadata_map
        engine.unzip_maps()
        return engine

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
        # And by default it times every algorithm for each new size of image or batch.
        how = {"device_id": device.number, "use_tf32": 0, "cudnn_conv_algo_search": "HEURISTIC"}
        usual = {"CUDAExecutionProvider": how}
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
    dtype = {"float": "float32", "bfloat16": "float32", "double": "float64"}.get(dtype, dtype)
    shape = tuple(
        size if isinstance(size, int) and size >= 0 else UNKNOWN for size in argument.shape
    )
    # An unknown rank is reported like a scalar's.
    port = ModelPort(argument.name, shape or None, dtype)
    if dtype in DTYPES:
        return port
    return replace(port, dtype="", instead=argument.type.replace("seq(", "sequence("))


def create(context: Context) -> OnnxRuntime:
    return OnnxRuntime(context)
