"""The scale and zero point of each input and output that a quantized model keeps as integers."""

import math
import struct
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from flatbuffers import number_types
from flatbuffers.table import Table

from skerry.worker.backends.inference.feeding import ModelPort
from skerry.worker.graph.backend import Quantization
from skerry.worker.models.formats.onnx_graph import OnnxGraph, read_onnx_graph

QUANTIZED_DTYPES = ("uint8", "int8", "uint16", "int16")
Ports = list[ModelPort]
_Found = list[Quantization | None]


def with_quantization(path: Path, inputs: Ports, outputs: Ports) -> tuple[Ports, Ports]:
    """The ports of a TFLite or ONNX file, in its own order, with what the file says of them."""
    if not any(port.dtype in QUANTIZED_DTYPES for port in (*inputs, *outputs)):
        return inputs, outputs
    with path.open("rb") as file:
        is_tflite = file.read(8)[4:] == b"TFL3"
    if is_tflite:
        given, results = _of_tflite(path.read_bytes())
    else:
        graph = read_onnx_graph(path)
        given = [_of_onnx_input(graph, port.name) for port in inputs]
        results = [_of_onnx_output(graph, port.name) for port in outputs]
    return marked(inputs, given), marked(outputs, results)


def marked(ports: Ports, found: Sequence[Quantization | None]) -> Ports:
    """Integers with a scale of 1 and no zero point stand for themselves, as classes do."""
    return [
        replace(port, quantization=each)
        if port.dtype in QUANTIZED_DTYPES and each and each != (1, 0) and each.scale > 0
        else port
        for port, each in zip(ports, found, strict=True)
    ]


def _of_onnx_input(graph: OnnxGraph, name: str) -> Quantization | None:
    readers = [layer for layer in graph.makers.values() if name in layer.inputs]
    if not readers or any(layer.op != "dequantizelinear" for layer in readers):
        return None
    return _of_operands(graph, readers[0].inputs)


def _of_onnx_output(graph: OnnxGraph, name: str) -> Quantization | None:
    while (layer := graph.makers.get(name)) and layer.op == "identity":
        name = layer.inputs[0]
    return _of_operands(graph, layer.inputs) if layer and layer.op == "quantizelinear" else None


def _of_operands(graph: OnnxGraph, operands: Sequence[str]) -> Quantization | None:
    scale, zero, *_ = [*(graph.numbers.get(name, math.nan) for name in operands[1:] if name), 0]
    return Quantization(scale, int(zero)) if math.isfinite(scale + zero) else None


def _of_tflite(data: bytes) -> tuple[_Found, _Found]:
    """The numbers of the fields are those of TFLite's schema.fbs."""
    graph = _tables(Table(data, struct.unpack_from("<I", data)[0]), 2)[0]
    tensors = _tables(graph, 0)
    inputs, outputs = (
        [_of_tensor(tensors[index]) for index in _numbers(graph, side, number_types.Int32Flags)]
        for side in (1, 2)
    )
    return inputs, outputs


def _of_tensor(tensor: Table) -> Quantization | None:
    if not (offset := _offset(tensor, 4)):
        return None
    table = Table(tensor.Bytes, tensor.Indirect(tensor.Pos + offset))
    scales = _numbers(table, 2, number_types.Float32Flags)
    zeros = _numbers(table, 3, number_types.Int64Flags) or [0]
    return Quantization(scales[0], int(zeros[0])) if len(scales) == 1 else None


def _offset(table: Table, field: int) -> int:
    return int(table.Offset(4 + 2 * field))


def _tables(table: Table, field: int) -> list[Table]:
    offset = _offset(table, field)
    places = range(table.Vector(offset), table.Vector(offset) + 4 * table.VectorLen(offset), 4)
    return [Table(table.Bytes, table.Indirect(place)) for place in places]


def _numbers(table: Table, field: int, flags: type) -> list[int]:
    offset = _offset(table, field)
    return list(table.GetVectorAsNumpy(flags, offset).tolist()) if offset else []
