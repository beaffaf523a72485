"""Finds the softmax or sigmoid that a model's output ends in, whatever the model's format."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from skerry.worker.graph.backend import Activation

# The layers that hand their first input's numbers on, as ONNX, OpenVINO and PyTorch call them.
_KEEP_AXES = {
    *("identity", "dropout", "cast", "quantizelinear", "dequantizelinear", "zipmap"),
    *("convert", "convertlike", "fakequantize"),
    *("alias", "clone", "contiguous", "detach", "to", "to_copy", "type_as"),
}
_MOVE_AXES = {"flatten", "permute", "reshape", "squeeze", "transpose", "unsqueeze", "view"}
_SUMS = {"reducesum", "sum"}


class Layer(NamedTuple):
    op: str  # In lower case.
    inputs: Sequence[Any]
    axis: int | None = None


def final_activation(value: Any, maker: Callable[[Any], Layer | None]) -> Activation | None:
    """`maker` gives the layer that computes a value of the model, or None for an input."""
    moved = False
    while (layer := maker(value)) and layer.inputs:
        if layer.op in ("softmax", "sigmoid"):
            return Activation(layer.op, None if moved else layer.axis)
        if layer.op in ("div", "divide"):
            return Activation("softmax") if _is_spelled_out_softmax(layer, maker) else None
        if layer.op not in _KEEP_AXES | _MOVE_AXES:
            break
        value, moved = layer.inputs[0], moved or layer.op in _MOVE_AXES
    return None


def _is_spelled_out_softmax(division: Layer, maker: Callable[[Any], Layer | None]) -> bool:
    powers, total = (maker(value) for value in division.inputs[:2])
    if not (powers and total and powers.op == "exp" and total.op in _SUMS):
        return False
    return bool(total.inputs[0] == division.inputs[0])
