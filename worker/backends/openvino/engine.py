"""A network, with layout, colour order, scale and mean inside the compiled model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skerry.errors import ModelError
from skerry.schema.job import Network
from skerry.worker.backends.inference.feeding import Feed, ModelPort
from skerry.worker.backends.inference.quantized_ports import marked, with_quantization
from skerry.worker.backends.inference.runtime import Engine, Session
from skerry.worker.backends.openvino.device import OpenVinoDevice
from skerry.worker.backends.openvino.library import Flow, add_extension, core, gist, opset, ov
from skerry.worker.backends.openvino.quantizing import is_quantized, port_quantizations
from skerry.worker.backends.openvino.wide_integers import (
    layers_that_may_wrap,
    refusing_overflow,
    with_overflow_flag,
)
from skerry.worker.graph.backend import Activation
from skerry.worker.graph.ir.sizes import UNKNOWN
from skerry.worker.graph.ir.values import DTYPES
from skerry.worker.models.files import ModelFile
from skerry.worker.models.formats.activations import Layer, final_activation

# The element types that NumPy has. OpenVINO gives it the bits of others under a false name.
_NATIVE = {ov.Type(np.dtype(name)).get_type_name() for name in DTYPES}


@dataclass
class OpenVinoEngine(Engine):
    model: Any
    target: OpenVinoDevice
    options: Mapping[str, Any]
    lanes: int = 1  # How many items are worth running at once. Known once it is compiled.

    @property
    def can_fuse(self) -> bool:
        """Not where something must be done between the model and its neighbours."""
        quantized = any(port.quantization for port in (*self.inputs, *self.outputs))
        return not (quantized or self.last_resort or self.model.get_sinks())

    def activation(self, output: int) -> Activation | None:
        return final_activation(self.model.get_results()[output].input_value(0), _maker)

    def open(self, feeds: Sequence[Feed | None]) -> Session:
        try:
            model = self.with_preprocessing(feeds)
            model = with_overflow_flag(model) if self.last_resort else model
        except RuntimeError as error:
            self.failed = True
            raise ModelError(f"OpenVINO cannot compile it: {gist(error)}") from None
        return refusing_overflow(self.compile(model)) if self.last_resort else self.compile(model)

    def compile(self, model: Any) -> Session:
        """Compile a model that holds this network."""
        try:
            pool = self.target.compile(model, self.precision, self.options, store=True)
        except ModelError:
            self.failed = True
            raise
        self.lanes = pool.depth
        return pool

    def with_preprocessing(self, feeds: Sequence[Feed | None]) -> Any:
        """A copy of the model, sharing its weights, that takes images as `Feed.fit` leaves them."""
        model = self.model.clone()
        parameters: list[Any] = []
        for parameter, feed in zip(model.get_parameters(), feeds, strict=True):
            if feed is not None:
                shape = [feed.batch, feed.height or -1, feed.width or -1, feed.channels]
                # The name is part of the disk cache's key, and a default one differs every time.
                name = f"skerry_image_{len(parameters)}"
                image = opset.parameter(shape, np.dtype(feed.source_dtype), name=name)
                substitute(parameter, _to_tensor(image, feed))
                parameter = image
            parameters.append(parameter)
        name = model.get_friendly_name()
        joined = ov.Model(model.get_results(), model.get_sinks(), parameters, name)
        joined.validate_nodes_and_infer_types()
        return joined


def _maker(value: Any) -> Layer:
    node = value.get_node()
    op = node.get_type_name().lower()
    return Layer(
        op, node.input_values(), node.get_attributes()["axis"] if op == "softmax" else None
    )


def substitute(parameter: Any, node: Flow) -> None:
    """Make all that reads the parameter read the node instead."""
    for reader in parameter.output(0).get_target_inputs():
        reader.replace_source_output(node.output(0))


def _to_tensor(node: Any, feed: Feed) -> Any:
    """`Feed.to_tensor` in OpenVINO's ops."""
    to_planes = np.array([0, 3, 1, 2])
    if feed.full_layout == "nhwc":
        node = _to_numbers(node, feed, axis=3)
    elif feed.width and feed.height:
        # Convolutions on the CPU want channels last, so OpenVINO drops a transposition that comes
        # right before one. It does so only for a fixed size.
        node = _to_numbers(node, feed, axis=3)
        types = feed.source_dtype, feed.model_dtype
        if types == ("uint8", "float32") and not feed.changes_numbers:
            node = opset.relu(node)  # It changes no pixel, but keeps the conversion from moving.
        node = opset.transpose(node, to_planes)
    else:
        node = _to_numbers(opset.transpose(node, to_planes), feed, axis=1)
    if absent := [index for index, name in enumerate(feed.full_layout) if name not in feed.layout]:
        node = opset.squeeze(node, np.array(absent))
    return node


def _to_numbers(node: Any, feed: Feed, axis: int) -> Any:
    """The model's numbers, from pixels whose channels lie along `axis`."""
    if feed.swap:
        node = opset.gather(node, np.array(feed.channel_order), np.array(axis))
    if feed.changes_numbers:
        shape = [-1 if index == axis else 1 for index in range(4)]
        node = opset.convert(node, "f32")
        node = opset.multiply(node, feed.factors.reshape(shape))
        node = opset.add(node, feed.offsets.reshape(shape))
    if feed.limits:
        node = opset.clamp(opset.round(node, "half_to_even"), *feed.limits)
    return opset.convert(node, ov.Type(np.dtype(feed.model_dtype)))


def read_engine(file: ModelFile, network: Network, device: OpenVinoDevice) -> OpenVinoEngine:
    precision = device.resolve_precision(network.precision)
    if "INFERENCE_PRECISION_HINT" in network.options:
        raise ModelError("set `precision` instead of the option INFERENCE_PRECISION_HINT")
    try:
        for library in device.context.libraries.get("openvino", ()):
            add_extension(library)
        model = core().read_model(file.path)
        inputs, outputs = list(map(_port, model.inputs)), list(map(_port, model.outputs))
        model = _with_native_types(model)
    except RuntimeError as error:
        raise ModelError(gist(error)) from None
    if file.path.suffix.lower() == ".xml":
        inputs, outputs = map(marked, (inputs, outputs), port_quantizations(model))
    else:
        inputs, outputs = with_quantization(file.path, inputs, outputs)
    options = {**network.options, **device.context.options.get("openvino", {})}
    engine = OpenVinoEngine(inputs, outputs, precision, model, device, options, device=device.label)
    engine.uncalibrated = precision == "int8" and not is_quantized(model)
    engine.last_resort = bool(layers_that_may_wrap(model))
    if model.has_rt_info(["framework"]):  # Where ONNX's metadata goes.
        said = model.get_rt_info(["framework"]).value
        engine.metadata = {k: str(v) for k, v in said.items()} if isinstance(said, dict) else {}
    return engine


def _native_type(element: Any) -> Any:
    """The type that holds the same numbers, for one such as bf16 or i4."""
    if element.is_dynamic() or element.get_type_name() in (*_NATIVE, "string"):
        return element
    return ov.Type.f32 if element.is_real() else ov.Type.i8 if element.is_signed() else ov.Type.u8


def _with_native_types(model: Any) -> Any:
    ports = (*model.inputs, *model.outputs)
    if all(_native_type(port.element_type) == port.element_type for port in ports):
        return model
    steps = ov.preprocess.PrePostProcessor(model)
    for side, step in ((model.inputs, steps.input), (model.outputs, steps.output)):
        for index, port in enumerate(side):
            step(index).tensor().set_element_type(_native_type(port.element_type))
    return steps.build()


def _port(port: Any) -> ModelPort:
    partial = port.partial_shape
    shape = None
    if partial.rank.is_static:
        shape = tuple(size.get_length() if size.is_static else UNKNOWN for size in partial)
    node = port.get_node()
    # An output has the names of all the tensors that were merged into it; prefer the model's own.
    own = node.get_friendly_name().removesuffix("/sink_port_0")
    name = own if own in port.names or not port.names else port.any_name
    element, described = _native_type(port.element_type), ModelPort(name, shape, "")
    if element.get_type_name() in _NATIVE:
        return replace(described, dtype=element.to_dtype().name)
    return described if element.is_dynamic() else replace(described, instead="strings")
