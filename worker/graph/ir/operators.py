"""Python's operators on placeholders. Each stands for the op that it names."""

from collections.abc import Callable
from typing import Any, NoReturn

from skerry.errors import GraphError
from skerry.worker.graph.ir.catalog import built_in_ops

_COMPARING = {"greater": ">", "greater_equal": ">=", "less": "<", "less_equal": "<="}
_COMPARING |= {"equal": "==", "not_equal": "!="}
_COMBINING = {"bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor", "bitwise_not": "xor"}


def _op(id: str, *operands: Any, **params: Any) -> Any:
    """Single numbers and conditions have ops of their own, which give true or false."""
    held = {getattr(operand, "of", type(operand).__name__) for operand in operands}
    if id in _COMPARING and all(name.startswith(("int", "float")) for name in held):
        id, params = "compare_numbers", {"test": _COMPARING[id]}
    elif id in _COMBINING and held == {"bool"}:
        id, params, operands = "combine_conditions", {"test": _COMBINING[id]}, (*operands, True)[:2]
    return built_in_ops()[id](*operands, **params)


def _forward(id: str) -> Callable[[Any, Any], Any]:
    return lambda self, other: _op(id, self, other)


def _reflected(id: str) -> Callable[[Any, Any], Any]:
    return lambda self, other: _op(id, other, self)


def _equality(id: str) -> Callable[[Any, Any], Any]:
    """Python also asks for equality when it searches a list; only placeholders make a node."""

    def compare(self: Any, other: Any) -> Any:
        if self.origin is None or other is None or isinstance(other, str):
            return NotImplemented
        return _op(id, self, other)

    return compare


class Operators:
    __array_ufunc__ = None  # So that `array + placeholder` comes here, and not element by element.

    __add__, __radd__ = _forward("add"), _reflected("add")
    __rsub__ = _reflected("subtract")
    __mul__, __rmul__ = _forward("multiply"), _reflected("multiply")
    __truediv__, __rtruediv__ = _forward("divide"), _reflected("divide")
    __and__, __rand__ = _forward("bitwise_and"), _reflected("bitwise_and")
    __or__, __ror__ = _forward("bitwise_or"), _reflected("bitwise_or")
    __xor__, __rxor__ = _forward("bitwise_xor"), _reflected("bitwise_xor")
    __gt__, __ge__ = _forward("greater"), _forward("greater_equal")
    __lt__, __le__ = _forward("less"), _forward("less_equal")
    __eq__, __ne__ = _equality("equal"), _equality("not_equal")
    __hash__ = object.__hash__

    def __sub__(self, other: Any) -> Any:
        """`image - 127.5` centres the pixels, as in NumPy. Integers would lose the darker half."""
        numbers = other if isinstance(other, tuple | list) else [other]
        if any(isinstance(number, float) for number in numbers):
            return _op("subtract", self, other, dtype="float")
        return _op("subtract", self, other)

    def __invert__(self) -> Any:
        return _op("bitwise_not", self)

    def __neg__(self) -> Any:
        return _op("subtract", 0, self, dtype="signed")

    def __abs__(self) -> Any:
        return _op("absdiff", self, 0)

    def __getitem__(self, _: object) -> NoReturn:
        raise GraphError("a placeholder cannot be indexed. Use ops.crop, ops.slice or ops.split")

    def __iter__(self) -> NoReturn:
        raise GraphError("this op has one result. For a network with several, give `outputs=`")
