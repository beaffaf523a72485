"""Ops that turn a classifier's scores into answers."""

import math
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import Field

from skerry.worker.graph.ir.registry import Params, op, require
from skerry.worker.graph.ir.sizes import UNKNOWN, known, smallest, spell
from skerry.worker.graph.ir.traits import Traits
from skerry.worker.graph.ir.values import (
    Array,
    Floats,
    Ints,
    OneFloat,
    OneInt,
    Opaque,
    Strings,
    Tensor,
)
from skerry.worker.graph.ops.rules import FLOATS, Count, require_axis, require_dtype


def _require_vector(scores: Tensor) -> None:
    long_axes = [size for size in scores.shape if known(size) and size != 1]
    require(len(long_axes) <= 1, f"scores must be one vector, got {spell(scores.shape)}")


def require_label_count(labels: int, classes: int) -> None:
    fix = "Give a label for each class, in the model's order"
    if abs(labels - classes) == 1:
        fix = "Often only one of the two counts a background class, which comes first or last"
        fix += ". Give it a label" if labels < classes else ". Remove its label"
    require(labels == classes, f"there are {labels} labels for {classes} classes. {fix}")


@op("softmax", geometry="keeps")
@Traits(activation=True)
def softmax(scores: Tensor, *, axis: int = -1) -> Tensor:
    """Turn scores into probabilities that sum to 1 along `axis`.

    The scores of a model that ends in a softmax are probabilities already, and pass as they are.
    """
    require_dtype("scores", scores, *FLOATS)
    require_axis("scores", scores, axis)
    return scores


@op("sigmoid", geometry="keeps")
@Traits(activation=True)
def sigmoid(scores: Tensor) -> Tensor:
    """Turn each score by itself into a probability: 1 / (1 + exp(-score)).

    The scores of a model that ends in a sigmoid pass as they are.
    """
    require_dtype("scores", scores, *FLOATS)
    return scores


@op("l2_normalize", roles="embedding", geometry="keeps")
def l2_normalize(tensor: Tensor, *, axis: int = -1) -> Tensor:
    """Scale each vector along `axis`, such as an embedding, to length 1. Zeros stay zeros."""
    require_dtype("tensor", tensor, *FLOATS)
    require_axis("tensor", tensor, axis)
    return tensor


@op("argmax", geometry="keeps")
def argmax(scores: Tensor, *, axis: int = -1) -> Tensor:
    """The int32 index of the highest score along `axis`, which is removed; of equals, the first.

    NaN is passed over. Where there is no other score, as for an empty region, the index is -1.
    """
    require_axis("scores", scores, axis)
    shape = list(scores.shape)
    del shape[axis]
    return Tensor(shape=shape, dtype="int32")


def _vector_length(_: Params, inputs: Sequence[Any]) -> int:
    if not inputs[0].ranked:
        return UNKNOWN
    long: list[int] = [size for size in inputs[0].shape if known(size) and size != 1]
    return long[0] if long else 1 if known(*inputs[0].shape) else UNKNOWN


@op("top_k", roles=("scores", "labels"))
@Traits(class_count=_vector_length)
def top_k(scores: Tensor, *, k: Count = 5) -> tuple[Floats, Ints]:
    """The `k` highest scores and their indices, best first; of equal scores, the first.

    The scores are one vector, such as 1000 or 1x1000. If it is shorter than `k`, all are given.
    NaN is left out, so an empty region gives empty arrays.
    """
    _require_vector(scores)
    length = UNKNOWN if scores.dtype in FLOATS else smallest(k, math.prod(scores.shape))
    return Array(of="float", length=length), Array(of="int", length=length)


@op("best_class", roles=("scores", "labels"), geometry="keeps")
@Traits(class_count=_vector_length)
def best_class(scores: Tensor) -> tuple[OneFloat, OneInt]:
    """The highest of one vector of scores, and its index; NaN and -1 for an empty region.

    After `infer_list` this gives a score and a class for each region, as `draw_boxes` takes them.
    """
    _require_vector(scores)
    return Opaque(of="float"), Opaque(of="int")


@op("lookup", roles="labels")
@Traits(names_classes=True)
def lookup(indices: Ints, *, labels: Annotated[tuple[str, ...], Field(min_length=1)]) -> Strings:
    """The label of each index. An empty region's -1 gives ""; any other without one is an error.

    Where the indices are a network's classes, there must be exactly one label for each class.
    """
    return Array(of="string", length=indices.length)
