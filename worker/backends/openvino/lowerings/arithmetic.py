from collections.abc import Callable
from typing import Any

import numpy as np

from skerry.worker.backends.cpu.operands import laid_over
from skerry.worker.backends.openvino.library import Flow, opset
from skerry.worker.backends.openvino.lowering import Condition, Site, lowering
from skerry.worker.backends.openvino.numbers import (
    cast,
    floats,
    saturated,
)
from skerry.worker.graph.ops.elementwise import arithmetic as ops


def _scalars(site: Site) -> list[float]:
    return [number for data in site.constants if isinstance(data, tuple) for number in data]


def _modest(site: Site) -> bool:
    factors = [value for value in site.params.values() if isinstance(value, float)]
    return all(n == 0 or 1e-6 <= abs(n) <= 1e6 for n in (*_scalars(site), *factors))


def _whole_product(site: Site) -> bool:
    factors = (*_scalars(site), site.params["scale"])
    return "float32" not in site.dtypes and all(float(n).is_integer() for n in factors)


# The CPU kernels take to float64 for the others.
MODEST = Condition("numbers from 1e-6 to 1e6 in size", _modest)
FLOATS = Condition("float results", lambda site: site.gives_floats)
INTEGERS = Condition("integers", lambda site: "float32" not in site.dtypes)
SUMS = Condition(
    "float results, or integers alone", lambda site: site.gives_floats or INTEGERS.holds(site)
)
PRODUCTS = Condition(
    "float results, or whole factors", lambda site: site.gives_floats or _whole_product(site)
)


def _operands(site: Site, *sides: Any, additive: bool = False) -> list[Flow]:
    rounds = additive and "float32" not in site.dtypes
    return [
        floats(laid_over(tuple(np.rint(side)) if rounds else side, site.result))
        if isinstance(side, tuple)
        else cast(side)
        for side in sides
    ]


def _result(site: Site, flow: Flow) -> Flow:
    return saturated(flow, site.result.dtype, maybe_nan="float32" in site.dtypes)


def _additive(combine: Callable[[Flow, Flow], Flow]) -> Callable[..., Flow]:
    def build(site: Site, a: Any, b: Any, **_: Any) -> Flow:
        return _result(site, combine(*_operands(site, a, b, additive=True)))

    return build


lowering(ops.add, needs=MODEST, exact=SUMS)(_additive(opset.add))
lowering(ops.subtract, needs=MODEST, exact=SUMS)(_additive(opset.subtract))
lowering(ops.absdiff, needs=MODEST)(_additive(lambda a, b: opset.abs(opset.subtract(a, b))))
# Among floats, these differ from the CPU kernels in which side a NaN wins from.
lowering(ops.minimum, needs=MODEST, exact=INTEGERS)(_additive(opset.minimum))
lowering(ops.maximum, needs=MODEST, exact=INTEGERS)(_additive(opset.maximum))


@lowering(ops.multiply, needs=MODEST, exact=PRODUCTS)
def multiply(site: Site, a: Any, b: Any, *, scale: float, **_: Any) -> Flow:
    return _result(site, opset.multiply(opset.multiply(*_operands(site, a, b)), floats(scale)))


@lowering(ops.divide, needs=MODEST, exact=FLOATS)
def divide(site: Site, a: Any, b: Any, *, scale: float, **_: Any) -> Flow:
    a, b = _operands(site, a, b)
    quotient = opset.divide(opset.multiply(a, floats(scale)), b)
    if not site.gives_floats:
        quotient = opset.select(opset.equal(b, floats(0)), floats(0), quotient)
    return _result(site, quotient)


@lowering(ops.add_weighted, needs=MODEST, exact=FLOATS)
def add_weighted(
    site: Site, a: Flow, b: Flow, *, alpha: float, beta: float, gamma: float, **_: Any
) -> Flow:
    a, b = opset.multiply(cast(a), floats(alpha)), opset.multiply(cast(b), floats(beta))
    return _result(site, opset.add(opset.add(a, b), floats(gamma)))


@lowering(ops.sqrt)
def sqrt(site: Site, value: Flow) -> Flow:
    return opset.sqrt(value)
