"""Reads an op's ports and parameters off the signature of its function."""

import inspect
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from types import NoneType, UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from skerry._internal.validation import explain, quote, suggest
from skerry.errors import GraphError
from skerry.worker.graph.ir.elements import sketch
from skerry.worker.graph.ir.sizes import UNKNOWN
from skerry.worker.graph.ir.traits import NO_TRAITS
from skerry.worker.graph.ir.values import Image, Value, dtype_name

# Marks the first argument of an inference op: a tag to the caller, and a model to the shape rule.
NETWORK = object()

_PARAMS = ConfigDict(strict=True, allow_inf_nan=False, protected_namespaces=())


@dataclass(frozen=True, eq=False)
class Port:
    """A positional argument of an op: an edge of the graph."""

    name: str
    kinds: tuple[Value, ...]
    optional: bool
    variadic: bool
    annotation: Any

    def admits(self, value: Value) -> bool:
        return any(kind.admits(value) for kind in self.kinds)

    @cached_property
    def needs_image(self) -> bool:
        kinds = {kind.kind for kind in self.kinds}
        return Image.kind in kinds and "tensor" not in kinds

    def __str__(self) -> str:
        return " or ".join(map(str, self.kinds))


class Signature:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.python = inspect.signature(function)
        hints = get_type_hints(function, include_extras=True)
        if missing := {*self.python.parameters, "return"} - set(hints):
            raise GraphError(f"op {function.__name__}: annotate {', '.join(sorted(missing))}")
        self.ports: list[Port] = []
        self.params: dict[str, tuple[Any, Any]] = {}
        self.takes_network = False
        for name, argument in self.python.parameters.items():
            has_default = argument.default is not argument.empty
            if NETWORK in getattr(hints[name], "__metadata__", ()):
                self.takes_network = True
                self.params["network"] = (Annotated[str, Field(min_length=1, max_length=200)], ...)
            elif argument.kind is argument.KEYWORD_ONLY:
                self.params[name] = (hints[name], argument.default if has_default else ...)
            else:
                kinds = _kinds(hints[name], f"op {function.__name__}: {name}")
                variadic = argument.kind is argument.VAR_POSITIONAL
                self.ports.append(Port(name, kinds, has_default, variadic, hints[name]))
        traits = getattr(function, "traits", NO_TRAITS)
        # The first of the inputs that each give a result. The last port may then be left empty.
        self.carried: int | None = 0 if traits.selects else traits.carries

        returned = hints["return"]
        annotations = get_args(returned) if get_origin(returned) is tuple else (returned,)
        self.results = [
            self._result(annotation, f"op {function.__name__}: the result")
            for annotation in annotations
            if annotation is not ...
        ]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "model"}

    def _result(self, annotation: Any, where: str) -> Value | int:
        """A result's kind or, for a type variable, the index of the port that it takes after."""
        if isinstance(annotation, TypeVar):
            return [port.annotation for port in self.ports].index(annotation)
        return _kinds(annotation, where)[0]

    def ports_for(self, count: int) -> list[Port]:
        """The port that each of `count` inputs feeds."""
        if count == len(self.ports):
            return self.ports
        least = sum(not port.optional for port in self.ports) - (self.carried is not None)
        variadic = bool(self.ports) and self.ports[-1].variadic
        if count < least or (count > len(self.ports) and not variadic):
            names = ", ".join(port.name for port in self.ports) or "no inputs"
            raise GraphError(f"takes {names}, but has {count} input{'s' * (count != 1)}")
        return (self.ports + self.ports[-1:] * count)[:count]

    @cached_property
    def model(self) -> type[BaseModel]:
        # Fields get neutral names, since a parameter may be called `copy` or `schema`.
        fields: dict[str, Any] = {
            f"field_{index}": (annotation, Field(default, alias=name))
            for index, (name, (annotation, default)) in enumerate(self.params.items())
        }
        return create_model("Params", __config__=_PARAMS, **fields)

    def read_params(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Check parameters and fill in the defaults.

        They go through JSON even when they come from Python, so that a built graph and its saved
        copy cannot differ.
        """
        for name in given:
            if name not in self.params:
                raise GraphError(f"unknown parameter {quote(name)}{suggest(name, self.params)}")
        try:
            checked = self.model.model_validate_json(json.dumps(dict(given), default=_as_json))
        except ValidationError as error:
            raise GraphError(explain(error)) from None
        except (TypeError, ValueError, RecursionError) as error:
            raise GraphError(str(error)) from None
        return dict(zip(self.params, vars(checked).values(), strict=True))


def _as_json(data: Any) -> Any:
    if isinstance(data, Value):
        raise TypeError("a parameter is fixed when the graph is built; it cannot be a placeholder")
    if data is UNKNOWN:
        raise TypeError("a parameter is fixed when the graph is built; that size is not known yet")
    if name := dtype_name(data):
        return name
    if hasattr(data, "tolist"):
        return data.tolist()
    raise TypeError(f"parameters must be plain data, got {sketch(data)}")


def _kinds(annotation: Any, where: str) -> tuple[Value, ...]:
    if isinstance(annotation, Value):
        return (annotation,)
    if isinstance(annotation, TypeVar):
        return _kinds(annotation.__bound__, where)
    if get_origin(annotation) in (Union, UnionType):
        arms = (arm for arm in get_args(annotation) if arm is not NoneType)
        return tuple(kind for arm in arms for kind in _kinds(arm, where))
    if get_origin(annotation) is Annotated:
        cls, of = get_args(annotation)[:2]
        return (of if isinstance(of, Value) else cls(of=of),)
    if isinstance(annotation, type) and issubclass(annotation, Value):
        return (annotation(),)
    raise GraphError(f"{where} must be a value such as skerry.Image. Parameters go after `*`.")
