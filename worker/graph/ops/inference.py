"""Ops that run a network. The graph holds only its tag; the model is bound when compiling."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field

from skerry.worker.graph.registry import op
from skerry.worker.graph.signature import NETWORK
from skerry.worker.graph.values import Tensor

Tag = Annotated[Any, NETWORK]
Outputs = (
    Annotated[int, Field(ge=1, le=256)]
    | Annotated[tuple[str, ...], Field(min_length=1, max_length=256)]
)
EachOutput = Annotated[Any, Tensor()]  # One value, or a tuple of as many as `outputs` asks for.


def _count(params: Mapping[str, Any]) -> int:
    outputs = params["outputs"]
    return outputs if isinstance(outputs, int) else len(outputs)


@op("infer", count=_count)
def infer(network: Tag, /, *inputs: Tensor, outputs: Outputs = 1) -> EachOutput:
    """Run a network on one value for each of its inputs.

    An image is resized and laid out for the model; a tensor passes untouched. `outputs` is the
    number of the model's outputs, or the names of those wanted.
    """
    return tuple(network.describe(inputs, outputs))
