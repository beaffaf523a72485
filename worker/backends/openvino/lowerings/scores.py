import math

import numpy as np

from skerry.worker.backends.openvino.library import Flow, opset
from skerry.worker.backends.openvino.lowering import Condition, Site, lowering
from skerry.worker.backends.openvino.numbers import (
    cast,
    floats,
    ints,
    reshaped,
    unless_nan,
)
from skerry.worker.graph.ops.networks import scores as ops

COUNTABLE = Condition("up to 2^24 scores", lambda site: math.prod(site.source.shape) <= 2**24)
# Among floats, a NaN would tie with minus infinity and could take its place.
INTEGERS = Condition("integer scores", lambda site: site.source.dtype != "float32")


def _nan_last(scores: Flow) -> Flow:
    return unless_nan(scores, scores, floats(-np.inf))


@lowering(ops.softmax)
def softmax(site: Site, scores: Flow, *, axis: int) -> Flow:
    # OpenVINO's exponential turns NaN into a number, which would pass for an answer.
    ordinary = opset.reduce_logical_and(opset.less(scores, floats(np.inf)), ints([axis]), True)
    possible = opset.reduce_logical_or(opset.greater(scores, floats(-np.inf)), ints([axis]), True)
    sound = opset.logical_and(ordinary, possible)
    return opset.select(sound, opset.softmax(scores, axis), floats(np.nan))


@lowering(ops.sigmoid)
def sigmoid(site: Site, scores: Flow) -> Flow:
    return unless_nan(scores, opset.sigmoid(scores), scores)


@lowering(ops.argmax, needs=COUNTABLE, indexes=True)
def argmax(site: Site, scores: Flow, *, axis: int) -> Flow:
    shape, scores = site.source.shape, cast(scores)
    places = np.arange(shape[axis]).reshape(-1, *[1] * (len(shape) - 1 - axis % len(shape)))
    best = opset.topk(_nan_last(scores), ints(1), axis, "max", "value").output(0)
    candidates = opset.select(opset.equal(scores, best), floats(places), floats(shape[axis]))
    first = opset.reduce_min(candidates, ints([axis]), False)
    return cast(opset.select(opset.less(first, floats(shape[axis])), first, floats(-1)), "int32")


@lowering(
    ops.top_k,
    needs=COUNTABLE,
    exact=INTEGERS,
    to_lists=(lambda best: best[~np.isnan(best)].tolist(), lambda at: at[at >= 0].tolist()),
)
def top_k(site: Site, scores: Flow, *, k: int) -> list[Flow]:
    flat, count = cast(reshaped(scores, (-1,))), min(k, math.prod(site.source.shape))
    places = opset.topk(_nan_last(flat), ints(count), 0, "max", "value", stable=True).output(1)
    best = opset.gather(flat, places, ints(0))
    return [best, unless_nan(best, places, ints(-1))]
