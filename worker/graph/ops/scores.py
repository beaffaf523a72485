"""Ops that turn a classifier's scores into answers."""

import math
from typing import Annotated

from pydantic import Field

from skerry.worker.graph.ops.rules import FLOATS, Count, require_dtype
from skerry.worker.graph.registry import op, require
from skerry.worker.graph.sizes import known, smallest, spell
from skerry.worker.graph.values import Array, Floats, Ints, Strings, Tensor


@op("softmax")
def softmax(scores: Tensor, *, axis: int = -1) -> Tensor:
    """Turn scores into probabilities that sum to 1 along `axis`."""
    require_dtype("scores", scores, *FLOATS)
    rank = len(scores.shape)
    require(-rank <= axis < rank, f"scores has no axis {axis}: it is {scores}")
    return scores


@op("top_k")
def top_k(scores: Tensor, *, k: Count = 5) -> tuple[Floats, Ints]:
    """The `k` highest scores and their indices, best first; of equal scores, the first.

    The scores are one vector, such as 1000 or 1x1000. If it is shorter than `k`, all are given.
    """
    long_axes = [size for size in scores.shape if known(size) and size != 1]
    require(len(long_axes) <= 1, f"scores must be one vector, got {spell(scores.shape)}")
    length = smallest(k, math.prod(scores.shape))
    return Array(of="float", length=length), Array(of="int", length=length)


@op("lookup")
def lookup(indices: Ints, *, labels: Annotated[tuple[str, ...], Field(min_length=1)]) -> Strings:
    """The label of each index. An index without one fails the item."""
    return Array(of="string", length=indices.length)
