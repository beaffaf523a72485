"""Reads a function's annotations as kinds of value, and its results as data of those kinds."""

import dataclasses
import inspect
import os
from collections import abc
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from skerry.errors import GraphError
from skerry.schema import masks
from skerry.schema.detections import EXTRAS, Role
from skerry.worker.graph.ir.data import copied
from skerry.worker.graph.ir.elements import sketch
from skerry.worker.graph.ir.frames import VideoFrame
from skerry.worker.graph.ir.values import AnyArray, Array, Image, Opaque, Scalar, Tensor, Value

_PLAIN = {bool: "bool", int: "int", float: "float", str: "string"}
_LISTS = (list, abc.Sequence, abc.Iterable, abc.Iterator, abc.Generator, abc.Collection)
_TUPLES = {(int,) * 4: "rect", (int,) * 2: "point", (float,) * 2: "point2f"}
_ELEMENTS = {"boxes": "rect", "scores": "float", "events": "event"} | {
    role: extra.element for role, extra in EXTRAS.items()
}


@dataclass(frozen=True)
class Input:
    name: str
    kinds: tuple[Value, ...]
    nullable: bool
    optional: bool
    variadic: bool


@dataclass(frozen=True)
class Parameter:
    name: str
    hint: Any  # What the graph's JSON must hold for it.
    default: Any  # As the graph holds it. None also stands for a default that JSON lacks.
    has_default: bool
    is_path: bool


@dataclass(frozen=True)
class Result:
    kind: Value
    nullable: bool

    def read(self, data: Any) -> Any:
        """In memory of its own, since a function may fill the same buffer for the next item."""
        if data is None and self.nullable:
            return None
        try:
            return self.kind.read(_as_data(self.kind, data))
        except ValueError as error:
            fix = ". Annotate it with `| None` to allow that" if data is None else ""
            raise ValueError(f"its result {error}{fix}") from None


def hints_of(function: Callable[..., Any]) -> dict[str, Any]:
    try:
        return get_type_hints(function, include_extras=True)
    except (NameError, AttributeError, TypeError) as error:
        raise GraphError(f"its annotations cannot be read: {error}") from None


def read_input(argument: inspect.Parameter, hint: Any) -> Input:
    arms = _arms(hint)
    kinds = tuple(kind for arm in arms if arm is not NoneType for kind in _accepted(arm))
    optional = argument.default is not argument.empty
    variadic = argument.kind is argument.VAR_POSITIONAL
    return Input(argument.name, kinds or _accepted(Any), NoneType in arms, optional, variadic)


def read_parameter(argument: inspect.Parameter, hint: Any) -> Parameter:
    is_path = any(isinstance(arm, type) and issubclass(arm, os.PathLike) for arm in _arms(hint))
    has_default = argument.default is not argument.empty
    default = argument.default if is_plain(argument.default) else None
    hint = hint if _fits_json(hint) else Any
    if has_default and default is None:
        hint = Union[hint, None]  # noqa: UP007
    return Parameter(argument.name, hint, default, has_default, is_path)


def read_results(hint: Any, roles: Sequence[Role | None]) -> tuple[list[Result], bool]:
    """The results, and whether the function returns them as a tuple."""
    arms = _arms(hint)
    given = [arm for arm in arms if arm is not NoneType]
    if not given:
        raise GraphError("it is annotated to return nothing, so no output can come of it")
    parts = _parts(given[0]) if len(given) == 1 else ()
    if given == [Any] or given == [tuple]:
        parts = (Any,) * len(roles) if len(roles) > 1 else ()
    if not parts or (len(parts) == 4 and tuple(roles) == ("boxes",)):
        return [_result(hint, roles[0] if roles else None, False)], False
    each_role = [*roles, *[None] * len(parts)]
    return [_result(p, each_role[n], NoneType in arms) for n, p in enumerate(parts)], True


def is_plain(data: Any) -> bool:
    """Whether JSON holds it."""
    if type(data) in (list, tuple):
        return all(map(is_plain, data))
    if type(data) is dict:
        return all(type(key) is str and is_plain(value) for key, value in data.items())
    return data is None or (type(data) in _PLAIN and (type(data) is not float or data - data == 0))


def _arms(hint: Any) -> list[Any]:
    hint = getattr(hint, "__value__", hint)  # An alias made with `type`.
    if get_origin(hint) in (Union, UnionType):
        return [arm for each in get_args(hint) for arm in _arms(each)]
    if get_origin(hint) is Annotated and _declared(hint) is None:
        return _arms(get_args(hint)[0])
    if get_origin(hint) is Literal:
        return list(dict.fromkeys(map(type, get_args(hint))))
    return [hint]


def _declared(hint: Any) -> Value | None:
    """The kind that an annotation gives in Skerry's own terms."""
    if get_origin(hint) is Annotated and get_args(hint)[0] in (Array, Opaque):
        kind: Value = get_args(hint)[0](of=get_args(hint)[1])
        return kind
    if isinstance(hint, type) and issubclass(hint, Value):
        return hint()
    return hint if isinstance(hint, Value) else None


def _parts(hint: Any) -> tuple[Any, ...]:
    """Of a tuple of a fixed length."""
    if isinstance(hint, type) and issubclass(hint, tuple) and hasattr(hint, "_fields"):
        return tuple(hints_of(hint).get(name, Any) for name in hint._fields)
    return get_args(hint) if get_origin(hint) is tuple and ... not in get_args(hint) else ()


def _kind(hint: Any) -> Value:
    arms = [arm for arm in _arms(hint) if arm is not NoneType]
    if len(arms) != 1:
        kinds = {str(kind): kind for kind in map(_kind, arms)}
        if kinds.keys() == {"int", "float"}:
            return kinds["float"]
        return kinds.popitem()[1] if len(kinds) == 1 else Opaque()
    (hint,) = arms
    base, inner = get_origin(hint) or hint, get_args(hint)
    if (declared := _declared(hint)) is not None:
        return declared
    if base in _LISTS or (base is tuple and ... in inner):
        nullable = inner and NoneType in _arms(inner[0])
        return Array(of=_kind(inner[0]) if inner and not nullable else "any")
    if base is tuple:
        return Opaque(of=_TUPLES.get(inner, "any"))
    if not isinstance(base, type):
        return Opaque()
    if issubclass(base, np.ndarray) or base.__module__ == "torch":
        return AnyArray()
    for number, plain in ((np.bool_, bool), (np.integer, int), (np.floating, float)):
        base = plain if issubclass(base, number) else base
    return Opaque(of=_PLAIN.get(base, "any"))


def _accepted(hint: Any) -> tuple[Value, ...]:
    """A function gets plain data, so it takes whatever is of the Python type that it names."""
    kind = _kind(hint)
    if hint in (Any, object):
        return Opaque(), Tensor(), Array(), Scalar(), VideoFrame()
    if _declared(hint) is not None or isinstance(kind, Tensor):
        return (kind,)
    if isinstance(kind, Array):
        return Array(), Scalar()
    if str(kind) == "float":
        return kind, Opaque(of="int")
    return (kind,) if str(kind) in _PLAIN.values() else (Opaque(), Scalar())


def _result(hint: Any, role: Role | None, nullable: bool) -> Result:
    kind = _kind(hint)
    is_open = isinstance(kind, Array | Tensor) or (str(kind) == "any" and role != "scores")
    if _parts(hint) and role == "boxes":
        kind = Opaque(of="rect")
    elif role in _ELEMENTS and is_open and _declared(hint) is None:
        kind = Array(of=_ELEMENTS[role])
    elif role == "labels" and isinstance(kind, Tensor):
        kind = Array()
    elif role in ("mask", "embedding") and str(kind) in ("tensor", "any"):
        kind = Image() if role == "mask" else Tensor()
    return Result(kind, nullable or hint is Any or NoneType in _arms(hint))


def _fits_json(hint: Any) -> bool:
    base = get_origin(hint) or hint
    if base in (list, tuple, dict, Union, UnionType):
        return all(map(_fits_json, get_args(hint)))
    return base in (*_PLAIN, NoneType, Literal, Any, ...)


def _as_data(kind: Value, data: Any) -> Any:
    """What people return, in the form that the kind reads."""
    if hasattr(data, "detach"):
        data = data.detach().cpu().numpy()
    if isinstance(kind, Array):
        if isinstance(data, abc.Iterable) and not isinstance(data, str | bytes | Mapping):
            return [_as_data(kind.item, element) for element in data]
        return data
    if not isinstance(kind, Opaque):
        return copied(data)
    if kind.of == "mask" and isinstance(data, np.ndarray) and data.ndim == 2:
        return masks.encode(data != 0, (0, 0), data.shape[::-1])
    if isinstance(data, np.ndarray | np.generic) and (kind.of != "any" or not data.ndim):
        data = data.item() if data.size == 1 else data.tolist()
    if kind.of in ("rect", "point") and isinstance(data, list | tuple):
        try:
            return [round(number) for number in data]
        except (TypeError, ValueError, OverflowError):
            return data  # The kind says what is wrong.
    return _any_data(data) if kind.of == "any" else data


def _any_data(data: Any) -> Any:
    if isinstance(data, Mapping):
        return {key: _as_data(_ANY, value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return (list if isinstance(data, list) else tuple)(_as_data(_ANY, each) for each in data)
    if isinstance(data, abc.Set):
        return _any_data(sorted(data, key=repr))
    if dataclasses.is_dataclass(data) and not isinstance(data, type):
        return _any_data(dataclasses.asdict(data))
    if isinstance(data, Enum):
        return _any_data(data.value)
    if isinstance(data, abc.Awaitable):
        raise ValueError(f"must be data, got {sketch(data)}")
    return os.fspath(data) if isinstance(data, os.PathLike) else copied(data)


_ANY = Opaque()
