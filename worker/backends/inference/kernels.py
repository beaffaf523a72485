"""The kernels of the inference ops. They are the same on every runtime."""

from collections.abc import Sequence
from typing import Any

from skerry.worker.backends.cpu.rects import region
from skerry.worker.backends.cpu.video.frames import pixels_of
from skerry.worker.backends.inference.model import BoundModel, Outputs
from skerry.worker.backends.inference.runtime import ANY_RUNTIME
from skerry.worker.graph.ir.values import Opaque
from skerry.worker.graph.kernels import Shapes, kernel
from skerry.worker.graph.ops.networks import inference as ops


@kernel(ops.infer, on=ANY_RUNTIME)
def infer(*inputs: Any, network: BoundModel, outputs: Outputs, shapes: Shapes) -> Any:
    (results,) = network.route(shapes.inputs, outputs).run([list(map(pixels_of, inputs))])
    return _unwrapped(results)


@kernel(ops.infer_roi, on=ANY_RUNTIME)
def infer_roi(
    image: Any, roi: Any, *, network: BoundModel, outputs: Outputs, shapes: Shapes
) -> Any:
    route = network.route(shapes.inputs[:1], outputs)
    (results,) = route.run([[region(pixels_of(image), roi)]])
    return _unwrapped(results)


@kernel(ops.infer_list, on=ANY_RUNTIME)
@kernel(ops.infer_list2, on=ANY_RUNTIME)
def infer_list(
    image: Any, *arrays: list[Any], network: BoundModel, outputs: Outputs, shapes: Shapes
) -> Any:
    whole, *described = shapes.inputs
    is_region = [isinstance(array.item, Opaque) for array in described]
    pixels = pixels_of(image) if arrays[0] and any(is_region) else None
    columns: list[list[Any]] = [[] for _ in shapes.outputs]
    rows = [
        [region(pixels, data) if flag else data for data, flag in zip(row, is_region, strict=True)]
        for row in zip(*arrays, strict=True)
    ]
    if rows:
        kinds = [
            whole if flag else array.item.describe(data)
            for array, flag, data in zip(described, is_region, rows[0], strict=True)
        ]
        results = network.route(kinds, outputs).run(rows)
        columns = [list(column) for column in zip(*results, strict=True)]
    return _unwrapped(columns)


def _unwrapped(results: Sequence[Any]) -> Any:
    return results[0] if len(results) == 1 else results
