"""How a job feeds its graph."""

from skerry.errors import GraphError
from skerry.validation import quote
from skerry.worker.graph.ir import IR
from skerry.worker.graph.values import Image, Tensor, Value


def media_shapes(graph: IR) -> dict[str, Value]:
    """The graph's input as a job's media will fill it: a colour picture of any size."""
    if len(graph.inputs) != 1:
        raise GraphError(f"a job's graph takes one input, but this one takes {len(graph.inputs)}")
    ((name, declared),) = graph.inputs.items()
    picture = Image(channels=3, dtype="uint8")
    if not (
        isinstance(declared, Tensor)
        and declared.dtype in ("", picture.dtype)
        and (not declared.ranked or declared.shape == picture.shape)
    ):
        raise GraphError(
            f"input {quote(name)} is declared as {declared}, but a job feeds it 8-bit BGR images"
        )
    return {
        name: picture if isinstance(declared, Image) else Tensor(shape=picture.shape, dtype="uint8")
    }
