"""A network, with layout, colour order, scale and mean inside the compiled model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from skerry.errors import ModelError
from skerry.spec import Network
from skerry.worker.backends.inference.feeding import Feed, ModelPort
from skerry.worker.backends.inference.model_files import ModelFile
from skerry.worker.backends.inference.runtime import Engine, Session
from skerry.worker.backends.openvino.device import OpenVinoDevice
from skerry.worker.backends.openvino.library import Flow, add_extension, core, gist, opset, ov
from skerry.worker.backends.openvino.quantizing import is_quantized
from skerry.worker.graph.sizes import UNKNOWN
from skerry.worker.graph.values import DTYPES


@dataclass
class OpenVinoEngine(Engine):
    model: Any
    target: OpenVinoDevice
    options: Mapping[str, Any]
    lanes: int = 1  # How many items are worth running at once. Known once it is compiled.

    def open(self, feeds: Sequence[Feed | None]) -> Session:
        try:
            model = self.with_preprocessing(feeds)
        except RuntimeError as error:
            raise ModelError(f"OpenVINO cannot compile it: {gist(error)}") from None
        return self.compile(model)

    def compile(self, model: Any) -> Session:
        """Compile a model that holds this network."""
        pool = self.target.compile(model, self.precision, self.options, store=True)
        self.lanes = pool.depth
        return pool

    def with_preprocessing(self, feeds: Sequence[Feed | None]) -> Any:
        """A copy of the model, sharing its weights, that takes images as `Feed.fit` leaves them."""
        model = self.model.clone()
        parameters: list[Any] = []
        for parameter, feed in zip(model.get_parameters(), feeds, strict=True):
            if feed is not None:
                shape = [1, feed.height or -1, feed.width or -1, feed.channels]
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


def substitute(parameter: Any, node: Flow) -> None:
    """Make all that reads the parameter read the node instead."""
    for reader in parameter.output(0).get_target_inputs():
        reader.replace_source_output(node.output(0))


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


def read_engine(file: ModelFile, network: Network, device: OpenVinoDevice) -> OpenVinoEngine:
    precision = device.resolve_precision(network.precision)
    if "INFERENCE_PRECISION_HINT" in network.options:
        raise ModelError("set `precision` instead of the option INFERENCE_PRECISION_HINT")
    try:
        for library in device.context.libraries.get("openvino", ()):
            add_extension(library)
        model = core().read_model(file.path)
    except RuntimeError as error:
        raise ModelError(gist(error)) from None
    inputs = [_port(port) for port in model.inputs]
    outputs = [_port(port) for port in model.outputs]
    options = {**network.options, **device.context.options.get("openvino", {})}
    engine = OpenVinoEngine(inputs, outputs, precision, model, device, options, device=device.label)
    engine.uncalibrated = precision == "int8" and not is_quantized(model)
    return engine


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
