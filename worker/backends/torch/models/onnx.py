"""Runs an ONNX file through ONNX Runtime, on tensors that stay on the device."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from mmap import ACCESS_READ, mmap
from typing import Any

import numpy as np

from skerry.errors import ModelError
from skerry.schema.job import Network
from skerry.worker.backends import Context
from skerry.worker.backends.onnxruntime.backend import OnnxEngine, OnnxRuntime
from skerry.worker.backends.torch.cuda import driver
from skerry.worker.backends.torch.device import Accelerator, lacks_memory, torch
from skerry.worker.backends.torch.models import ports
from skerry.worker.backends.torch.models.engine import TorchEngine
from skerry.worker.models.files import ModelFile
from skerry.worker.models.formats.onnx_contents import read_contents

_TYPES = ("float", "float16", "double", "bool", "uint8", "int8", "int16", "int32", "int64")
# With these, the data decides the shapes, so the results of two items do not stack.
_SHAPED_BY_DATA = {"Compress", "Loop", "NonMaxSuppression", "NonZero", "Unique"}
_SCALED_BY_BATCH = {"DynamicQuantizeLinear", "DynamicQuantizeMatMul"}
_TOLERANCE = 0.01  # Of the largest number. Another size of batch may get kernels that round apart.
_SIZES = range(1, 2**16)


@dataclass
class BoundSession(TorchEngine):
    """A free first axis need not work as a batch. So the first real batch is put to the test."""

    is_proven: bool = False

    def run(self, inputs: Sequence[Any], count: int) -> list[Any]:
        if self.batches and self.is_proven:
            return super().run(inputs, count)
        alone = [self.alone(inputs, item) for item in range(count)]
        results = [torch.cat(column) for column in zip(*alone, strict=True)]
        if self.batches and any(not torch.equal(t[0], t[-1]) for t in inputs):
            self.is_proven = self._gives(results, inputs, count)
            self.batches = self.batches if self.is_proven else None
        return results

    def _gives(self, results: Sequence[Any], inputs: Sequence[Any], count: int) -> bool:
        try:
            together = super().run(inputs, count)
        except Exception as error:
            if lacks_memory(error):
                raise
            self.accelerator.check_alive()
            return False
        return all(map(_agree, together, results))


def _agree(result: Any, expected: Any) -> bool:
    if result.shape != expected.shape:
        return False
    result, expected = result.double(), expected.double()
    largest = expected.nan_to_num(0, 0, 0).abs().max().item() if expected.numel() else 0
    return bool(torch.allclose(result, expected, 0, _TOLERANCE * largest, equal_nan=True))


def read_onnx(
    file: ModelFile, network: Network, device: Accelerator, context: Context
) -> TorchEngine:
    if network.providers:
        raise ModelError("`providers` are for the onnxruntime backend")
    ops = _ops_in(file)
    if found := ops & _SHAPED_BY_DATA:
        raise ModelError(f"its {min(found)} makes the shapes depend on the data. Use onnxruntime")
    inner = OnnxRuntime(context).read(file, network)
    assert isinstance(inner, OnnxEngine)
    given, results = inner.session.get_inputs(), inner.session.get_outputs()
    for argument, port in zip((*given, *results), (*inner.inputs, *inner.outputs), strict=True):
        if port.quantization or argument.type not in (f"tensor({name})" for name in _TYPES):
            raise ModelError(f"it cannot hold {port} on the device. Use onnxruntime")
    shapes = {argument.name: _shape(argument) for argument in given}
    batch = ports.batch_name(shapes, network.constants)
    has_rows = all(each.shape and not isinstance(each.shape[0], int) for each in results)
    if not has_rows or ops & _SCALED_BY_BATCH:
        batch = None
    return BoundSession(
        inner.inputs,
        inner.outputs,
        inner.precision,
        device,
        partial(_run, inner, device),
        _SIZES if batch else None,
        ports.shared_inputs(shapes, batch),
        inner.activation,
        device=inner.device,
        metadata=inner.metadata,
    )


def _ops_in(file: ModelFile) -> set[str]:
    try:
        with file.path.open("rb") as model, mmap(model.fileno(), 0, access=ACCESS_READ) as data:
            return set(read_contents(data).ops)
    except (OSError, ValueError):
        return set()  # ONNX Runtime has the words for it.


def _shape(argument: Any) -> ports.Shape:
    """Exporters leave free sizes nameless, or name each apart. A first one is taken for a batch."""
    sizes = enumerate(argument.shape)
    return tuple(n if isinstance(n, int) else "other" if axis else "batch" for axis, n in sizes)


def _run(engine: OnnxEngine, device: Accelerator, *tensors: Any) -> list[Any]:
    place = ("cuda", device.number) if device.is_gpu else ("cpu", 0)
    binding, given = engine.session.io_binding(), [tensor.contiguous() for tensor in tensors]
    for port, tensor in zip(engine.inputs, given, strict=True):
        dtype, shape = np.dtype(port.dtype).type, tuple(tensor.shape)
        binding.bind_input(port.name, *place, dtype, shape, tensor.data_ptr())
    for port in engine.outputs:
        binding.bind_output(port.name, *place)
    device.wait()  # ONNX Runtime has a stream of its own.
    engine.session.run_with_iobinding(binding)
    binding.synchronize_outputs()
    results = []
    for port, value in zip(engine.outputs, binding.get_outputs(), strict=True):
        dtype = getattr(torch, port.dtype)
        results.append(result := torch.empty(value.shape(), dtype=dtype, device=device.name))
        if result.numel():
            driver.fill(result, value.data_ptr())
    device.wait()  # Before its memory is given back.
    return results
