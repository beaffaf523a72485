"""Turns a network into one that computes in int8, with NNCF."""

import io
import logging
import os
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib import metadata
from pathlib import Path
from typing import Any

from skerry.errors import ModelError
from skerry.worker.backends.openvino.library import gist, ov
from skerry.worker.backends.telemetry import import_silenced
from skerry.worker.graph.backend import Quantization


def versions() -> dict[str, str]:
    """Of the libraries that decide a quantized model. It does not load NNCF, which is slow."""
    try:
        return {"openvino": ov.__version__, "nncf": metadata.version("nncf")}
    except metadata.PackageNotFoundError:
        raise ModelError("calibrating for int8 needs NNCF: pip install 'skerry[int8]'") from None


def is_quantized(model: Any) -> bool:
    """Whether it has quantizers, or a product or convolution whose weights are bytes."""
    return any(
        node.get_type_name() == "FakeQuantize"
        or (node.get_type_name().endswith(("Convolution", "MatMul")) and _from_bytes(node, 1))
        for node in model.get_ops()
    )


def _from_bytes(node: Any, index: int) -> bool:
    source = node.input_value(index).get_node()
    if source.get_type_name() in ("Convert", "Subtract", "Multiply", "Reshape", "Transpose"):
        return _from_bytes(source, 0)
    is_constant = source.get_type_name() == "Constant"
    return is_constant and source.get_element_type().get_type_name() in ("i8", "u8")


def port_quantizations(model: Any) -> list[list[Quantization | None]]:
    """Of the inputs and of the outputs of an IR, such as one that was converted from TFLite.

    Beside a quantized port it has a conversion, then a FakeQuantize from one range to the other.
    """

    def after(node: Any) -> Any:
        readers = [reader.get_node() for reader in node.output(0).get_target_inputs()]
        return readers[0] if len(readers) == 1 else node

    def before(node: Any) -> Any:
        return node.input_value(0).get_node() if node.get_input_size() else node

    return [
        [
            _between(after(node), after(after(node)), (1, 2, 3, 4))
            for node in model.get_parameters()
        ],
        [
            _between(before(node), before(before(node)), (3, 4, 1, 2))
            for node in model.get_results()
        ],
    ]


def _between(conversion: Any, quantizer: Any, places: Sequence[int]) -> Quantization | None:
    """`places` are those of the integers' range among the quantizer's inputs, then the reals'."""
    if (conversion.get_type_name(), quantizer.get_type_name()) != ("Convert", "FakeQuantize"):
        return None
    ends = [quantizer.input_value(place).get_node() for place in places]
    if not all(end.get_type_name() == "Constant" and end.get_data().size == 1 for end in ends):
        return None
    first, last, low, high = (float(end.get_data().item()) for end in ends)
    if last - first != quantizer.get_attributes()["levels"] - 1 or high <= low:
        return None
    scale = (high - low) / (last - first)
    return Quantization(scale, round(first - low / scale))


def quantize(model: Any, requests: Sequence[Any], to_tensors: Any, path: Path) -> None:
    """Write the quantized model as IR. `to_tensors` makes the model's inputs of a request."""
    os.environ["NNCF_CI"] = "1"  # Only then does NNCF leave its telemetry's sender out.
    nncf = import_silenced("nncf")
    nncf.set_log_level(logging.ERROR)
    ranges = import_silenced("nncf.quantization.range_estimator").RangeEstimatorParametersSet
    advanced = nncf.AdvancedQuantizationParameters(
        # Without VNNI, sums of 8-bit products saturate. Any host may run this model, so its
        # weights keep to 7 bits wherever it is made.
        overflow_fix=nncf.OverflowFix.ENABLE,
        # The default is the mean of the items' maxima, which clips the rare item that matters.
        activations_range_estimator_params=ranges.MINMAX,
    )
    try:
        with redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
            quantized = nncf.quantize(
                model.clone(),
                nncf.Dataset(requests, to_tensors),
                preset=nncf.QuantizationPreset.MIXED,
                subset_size=len(requests),
                advanced_parameters=advanced,
            )
    except Exception as error:  # NNCF's errors share no base class.
        raise ModelError(f"NNCF cannot quantize it: {gist(error)}. Use f32 or auto") from None
    if not is_quantized(quantized):
        raise ModelError("none of its layers can compute in int8. Use f32 or auto")
    try:
        ov.save_model(quantized, path, compress_to_fp16=False)
    except RuntimeError as error:
        raise OSError(gist(error)) from None
