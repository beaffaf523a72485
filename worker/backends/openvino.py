"""Networks on OpenVINO, with layout, colour order, scale and mean inside the compiled model."""

import functools
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
from filelock import FileLock

from skerry.errors import ModelError, cause
from skerry.spec import Network
from skerry.worker.backends import Context
from skerry.worker.backends.inference.feeding import Feed, ModelPort
from skerry.worker.backends.inference.model_files import ModelFile
from skerry.worker.backends.inference.runtime import Engine, Runtime, Session
from skerry.worker.backends.telemetry import import_silenced
from skerry.worker.graph.sizes import UNKNOWN
from skerry.worker.graph.values import DTYPES

ov = import_silenced("openvino")
opset = ov.opset13

_CAPABILITY = {"f32": "FP32", "bf16": "BF16", "f16": "FP16"}


@functools.cache
def _core() -> Any:
    return ov.Core()


@functools.cache
def _add_extension(library: str) -> None:
    _core().add_extension(library)


@dataclass
class OpenVinoEngine(Engine):
    model: Any
    context: Context
    options: Mapping[str, Any]

    def open(self, feeds: Sequence[Feed | None]) -> Session:
        config = {
            # Without the hint, OpenVINO computes in bf16 on any CPU that can.
            "INFERENCE_PRECISION_HINT": self.precision,
            "INFERENCE_NUM_THREADS": self.context.threads,
            "NUM_STREAMS": "1",
            "ENABLE_CPU_PINNING": False,  # The worker has pinned this process already.
        }
        lock: AbstractContextManager[Any] = nullcontext()
        if self.context.cache is not None:
            config["CACHE_DIR"] = str(self.context.cache / "openvino")
            # Workers start together, and OpenVINO would read a file that another is writing.
            lock = FileLock(self.context.cache / "openvino.lock")
        try:
            model = _with_preprocessing(self.model, feeds)
            with lock:
                return _Requests(_core().compile_model(model, "CPU", {**config, **self.options}))
        except RuntimeError as error:
            raise ModelError(f"OpenVINO cannot compile it: {_gist(error)}") from None


class _Requests:
    """Runs a compiled model. Each concurrent caller gets an infer request of its own."""

    def __init__(self, compiled: Any) -> None:
        self._compiled = compiled
        self._idle: list[Any] = []

    def __call__(self, requests: Iterable[Sequence[Any]]) -> list[list[Any]]:
        try:
            request = self._idle.pop()
        except IndexError:
            request = self._compiled.create_infer_request()
        answers = []
        for arrays in requests:
            _refuse_wide_integers(arrays)
            answers.append(list(request.infer(list(arrays), share_inputs=True).values()))
        self._idle.append(request)
        return answers


def _refuse_wide_integers(arrays: Sequence[Any]) -> None:
    """OpenVINO computes int64 in 32 bits, and says nothing when the result is wrong."""
    for array in arrays:
        if array.dtype.kind in "iu" and array.itemsize == 8 and (array != array.astype("i4")).any():
            raise ModelError(
                "OpenVINO cannot compute with integers beyond 32 bits. Use onnxruntime"
            )


def _with_preprocessing(model: Any, feeds: Sequence[Feed | None]) -> Any:
    """A copy of the model that takes images as `Feed.fit` leaves them."""
    model = model.clone()
    parameters: list[Any] = []
    for parameter, feed in zip(model.get_parameters(), feeds, strict=True):
        if feed is not None:
            shape = [1, feed.height or -1, feed.width or -1, feed.channels]
            # The name is part of the disk cache's key, and a default one differs every time.
            name = f"skerry_image_{len(parameters)}"
            image = opset.parameter(shape, np.dtype(feed.source_dtype), name=name)
            tensor = _to_tensor(image, feed).output(0)
            for reader in parameter.output(0).get_target_inputs():
                reader.replace_source_output(tensor)
            parameter = image
        parameters.append(parameter)
    joined = ov.Model(model.get_results(), model.get_sinks(), parameters, model.get_friendly_name())
    joined.validate_nodes_and_infer_types()
    return joined


def _to_tensor(node: Any, feed: Feed) -> Any:
    """`Feed.to_tensor` in OpenVINO's ops."""
    axis = feed.full_layout.index("c")
    if axis == 1:
        node = opset.transpose(node, np.array([0, 3, 1, 2]))
    if feed.swap:
        node = opset.gather(node, np.array(feed.channel_order), np.array(axis))
    if feed.changes_numbers:
        shape = [-1 if index == axis else 1 for index in range(4)]
        node = opset.convert(node, "f32")
        node = opset.multiply(node, feed.factors.reshape(shape))
        node = opset.add(node, feed.offsets.reshape(shape))
    if absent := [index for index, name in enumerate(feed.full_layout) if name not in feed.layout]:
        node = opset.squeeze(node, np.array(absent))
    return opset.convert(node, ov.Type(np.dtype(feed.model_dtype)))


class OpenVino(Runtime):
    name = "openvino"
    version = ov.__version__.split("-")[0]

    def read(self, file: ModelFile, network: Network) -> Engine:
        precision = _resolve_precision(network.precision)
        if "INFERENCE_PRECISION_HINT" in network.options:
            raise ModelError("set `precision` instead of the option INFERENCE_PRECISION_HINT")
        try:
            for library in self.context.libraries.get(self.name, ()):
                _add_extension(library)
            model = _core().read_model(file.path)
        except RuntimeError as error:
            raise ModelError(_gist(error)) from None
        inputs = [_port(port) for port in model.inputs]
        outputs = [_port(port) for port in model.outputs]
        return OpenVinoEngine(inputs, outputs, precision, model, self.context, network.options)


def _resolve_precision(wanted: str) -> str:
    if wanted == "auto":
        return str(_core().get_property("CPU", "INFERENCE_PRECISION_HINT").get_type_name())
    # OpenVINO would take the hint and quietly compute in f32.
    if _CAPABILITY.get(wanted) not in _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
        raise ModelError(f"it cannot compute in {wanted} on this device. Use f32 or auto")
    return wanted


def _port(port: Any) -> ModelPort:
    partial = port.partial_shape
    shape = None
    if partial.rank.is_static:
        shape = tuple(size.get_length() if size.is_static else UNKNOWN for size in partial)
    node = port.get_node()
    # An output has the names of all the tensors that were merged into it; prefer the model's own.
    own = node.get_friendly_name().removesuffix("/sink_port_0")
    name = own if own in port.names or not port.names else port.any_name
    dtype = "" if port.element_type.is_dynamic() else port.element_type.to_dtype().name
    return ModelPort(name, shape, dtype if dtype in DTYPES else "")


def _gist(error: Exception) -> str:
    """OpenVINO's message without its trail of source files."""
    return cause(
        RuntimeError(re.sub(r"(Exception from|Check '.*' failed at) src/\S+", "", str(error)))
    )


def create(context: Context) -> OpenVino:
    return OpenVino(context)
