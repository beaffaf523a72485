"""The kernels of the inference ops. They are the same on every runtime."""

from typing import Any

from skerry.worker.backends import RUNTIMES
from skerry.worker.backends.inference.model import BoundModel, Outputs
from skerry.worker.graph.kernels import Shapes, kernel
from skerry.worker.graph.ops import inference as ops


@kernel(ops.infer, on=RUNTIMES)
def infer(*inputs: Any, network: BoundModel, outputs: Outputs, shapes: Shapes) -> Any:
    results = network.route(shapes.inputs, outputs).run(inputs)
    return results[0] if len(results) == 1 else results
