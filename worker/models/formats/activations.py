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
_MOVE_AXES = {
    *("flatten", "permute", "reshape", "squeeze", "transpose", "unsqueeze", "view"),
    *("gather", "slice", "stridedslice", "split", "variadicsplit"),
    *("resize", "interpolate", "upsample_bilinear2d", "upsample_nearest2d"),
}
_JOINS = {"cat", "concat"}
_SUMS = {"reducesum", "sum"}


class Layer(NamedTuple):
    op: str  # In lower case.
    inputs: Sequence[Any]
    axis: int | None = None


def final_activation(value: Any, maker: Callable[[Any], Layer | None]) -> Activation | None:
    """`maker` gives the layer that computes a value of the model, or None for an input."""
    if whole := _of_all(value, maker):
        return whole
    ends = [_of_all(part, maker) for part in _joined_parts(value, maker)]
    if ends[0] or ends[-1] or not any(end and end.function == "sigmoid" for end in ends):
        return None
    return Activation("sigmoid", amid=True)


def _joined_parts(value: Any, maker: Callable[[Any], Layer | None]) -> list[Any]:
    """The values that are concatenated to make this one, in order."""
    parts, waiting, opened = [], [value], set()
    while waiting:
        layer = maker(part := waiting.pop())
        if layer and layer.inputs and layer.op in _KEEP_AXES | _JOINS and part not in opened:
            opened.add(part)
            waiting += reversed(layer.inputs if layer.op in _JOINS else layer.inputs[:1])
        else:
            parts.append(part)
    return parts


def _of_all(value: Any, maker: Callable[[Any], Layer | None]) -> Activation | None:
    functions, axis, moved = set(), None, False
    waiting, seen = [value], {value}
    while waiting:
        layer = maker(waiting.pop())
        if layer is None or not layer.inputs:
            return None
        if layer.op in ("softmax", "sigmoid"):
            functions.add(layer.op)
            axis = layer.axis
        elif layer.op in ("div", "divide") and _is_spelled_out_softmax(layer, maker):
            functions.add("softmax")
        elif layer.op in _KEEP_AXES | _MOVE_AXES | _JOINS:
            parts = layer.inputs if layer.op in _JOINS else layer.inputs[:1]
            waiting += [part for part in parts if part not in seen]
            seen.update(parts)
            moved = moved or layer.op not in _KEEP_AXES
        else:
            return None
    return Activation(functions.pop(), None if moved else axis) if len(functions) == 1 else None


def _is_spelled_out_softmax(division: Layer, maker: Callable[[Any], Layer | None]) -> bool:
    powers, total = (maker(value) for value in division.inputs[:2])
    if not (powers and total and powers.op == "exp" and total.op in _SUMS):
        return False
    return bool(total.inputs[0] == division.inputs[0])
