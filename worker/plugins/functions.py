"""`skerry.function`: an op and its kernel, made of a plain function or class."""

import functools
import inspect
import json
import operator
import os
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, overload

from skerry._internal.validation import quote
from skerry.errors import GraphError
from skerry.schema.detections import Role
from skerry.worker.graph.backend import CPU
from skerry.worker.graph.ir.data import copied
from skerry.worker.graph.ir.elements import sketch
from skerry.worker.graph.ir.registry import Op, Params, declare
from skerry.worker.graph.ir.traits import Geometry, Traits, always
from skerry.worker.graph.ir.values import Value
from skerry.worker.graph.kernels import Kernel, add_users_kernel
from skerry.worker.plugins.annotations import hints_of, read_input, read_parameter, read_results
from skerry.worker.plugins.fingerprints import Fingerprint, fingerprint, is_importable

Roles = Role | Sequence[Role | None]


@overload
def function(target: Callable[..., Any], /) -> Callable[..., Any]: ...
@overload
def function(
    *, roles: Roles = (), geometry: Geometry = "unknown", stateful: bool = False
) -> Callable[[Callable[..., Any]], Callable[..., Any]]: ...
def function(
    target: Callable[..., Any] | None = None,
    /,
    *,
    roles: Roles = (),
    geometry: Geometry = "unknown",
    stateful: bool = False,
) -> Callable[..., Any]:
    """Make a function or a class of your own into a step of a graph.

    Called with a placeholder, it adds a node. Called with data, it runs as it always did.
    Positional arguments are each item's values, and those after `*` are fixed parameters.
    Annotations say what comes and goes: `np.ndarray`, `float`, `int`, `bool`, `str`, lists, dicts,
    or a tuple of several results. With `| None`, a value may be null.

    A class's `__init__` takes fixed parameters and runs once in each process. Its `__call__` runs
    on each item, and never in two threads at once. A job gives it items in no particular order,
    so a class that remembers earlier frames must be `stateful`.

    Args:
        target: The function or class.
        roles: What each result is to queries, pictures and exports, as for `skerry.op`.
        geometry: Where things lie in the images that it returns, as for `skerry.op`.
        stateful: Each source gets an instance of the class, which is called on its frames in
            order. If `__call__` has a keyword `stamp`, that is given the frame's `skerry.Stamp`.

    Returns:
        What to call in its place or, without `target`, the decorator.

    Raises:
        GraphError: It is no function and no class with `__call__`, `roles` do not fit it, or a
            plain function is to be `stateful`.

    Example:
        >>> @skerry.function
        ... def sharpness(image: np.ndarray) -> float:
        ...     return cv2.Laplacian(image, cv2.CV_64F).var()
    """
    if target is None:
        return functools.partial(function, roles=roles, geometry=geometry, stateful=stateful)
    if not inspect.isfunction(inspect.unwrap(target)) and not isinstance(target, type):
        raise GraphError(f"skerry.function takes a function or a class, got {sketch(target)}")
    try:
        each_role = (roles,) if isinstance(roles, str) else tuple(roles)
        return Function(target, each_role, geometry, stateful)
    except GraphError as error:
        raise GraphError(f"function {quote(target.__name__)}: {error}") from None


class Function:
    """What stands in the place of the user's function or class."""

    __name__: str
    __qualname__: str
    _stateful = _wants_stamp = False

    def __init__(
        self, target: Any, roles: tuple[Role | None, ...], geometry: Geometry, stateful: bool
    ) -> None:
        functools.update_wrapper(self, target, ("__module__", "__name__", "__qualname__"), ())
        self.__doc__, self._target = target.__doc__, target
        self._roles, self._geometry, self._id = roles, geometry, _id_of(target)
        is_class = isinstance(target, type)
        if is_class and "__call__" not in dir(target):
            raise GraphError("a class needs a __call__ method, which runs on each item")
        if stateful and not is_class:
            raise GraphError("only a class can be stateful. Keep the state in its instance")
        arguments, hints = _arguments(target.__call__ if is_class else target, is_class)
        if stateful:
            stamps = [a for a in arguments if a.name == "stamp" and a.kind is a.KEYWORD_ONLY]
            arguments = [a for a in arguments if a not in stamps]
            self._stateful, self._wants_stamp = True, bool(stamps)
        ports = [a for a in arguments if a.kind is not a.KEYWORD_ONLY]
        self._inputs = [read_input(a, hints.get(a.name, Any)) for a in ports]
        self._defaults = [None if a.default is a.empty else a.default for a in ports]
        fixed = [read_parameter(a, hints.get(a.name, Any)) for a in arguments if a not in ports]
        self._results, self._several = read_results(hints.get("return", Any), roles)
        self._call_names = {each.name for each in fixed}
        self._init_names: list[str] = []
        if is_class and inspect.isfunction(target.__init__):
            arguments, hints = _arguments(target.__init__, True)
            arguments = [a for a in arguments if a.kind is not a.VAR_POSITIONAL]
            self._init_names = [a.name for a in arguments]
            fixed += [read_parameter(a, hints.get(a.name, Any)) for a in arguments]
        self._parameters = {each.name: each for each in fixed}
        if twice := self._parameters.keys() & {each.name for each in self._inputs}:
            raise GraphError(f"__init__ and __call__ both take {quote(min(twice))}. Rename one")
        self.declare()

    def declare(self) -> None:
        """Make it the op of its id in this process, in the place of any earlier definition."""
        self._op = FunctionOp(self)
        self._instances: dict[str, tuple[Any, threading.Lock]] = {}
        self._loading = threading.Lock()
        declare(self._op)
        run = self._start if self._stateful else functools.partial(self._run, self._compute)
        entry = Kernel(run, False, wants_stamp=self._wants_stamp)
        add_users_kernel((CPU, self._id, 1), entry, self.__module__)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if any(map(_has_placeholder, (*args, *kwargs.values()))):
            return self._add_node(args, kwargs)
        if not isinstance(self._target, type):
            return self._target(*args, **kwargs)
        try:
            inspect.signature(self._target).bind(*args, **kwargs)
        except TypeError as error:
            raise GraphError(f"{self.__name__}: __init__: {error}") from None
        return _Configured(self, dict(zip(self._init_names, args, strict=False)) | kwargs)

    def _add_node(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        given = {n: os.fspath(v) if isinstance(v, os.PathLike) else v for n, v in kwargs.items()}
        try:
            if any(isinstance(arg, list) and _has_placeholder(arg) for arg in args):
                raise GraphError("got a list of placeholders as one input; pass them one by one")
            results = self._op.call(args, given)
        except GraphError as error:
            raise GraphError(f"{self.__name__}: {error}") from None
        return results if self._several else results[0]

    def _start(self, /, **params: Any) -> Callable[..., Any]:
        """The kernel of a stateful class for one source."""
        instance = None

        def compute(inputs: Sequence[Any], given: dict[str, Any], **stamp: Any) -> Any:
            nonlocal instance
            if instance is None:
                instance = self._target(**{n: given[n] for n in self._init_names if n in given})
            own = {name: given[name] for name in self._call_names & given.keys()}
            return instance(*self._filled(copied(inputs)), **own, **stamp)

        def run(*inputs: Any, **stamp: Any) -> Any:
            return self._run(functools.partial(compute, **stamp), *inputs, **params)

        return run

    def _run(self, compute: Callable[..., Any], /, *inputs: Any, **params: Any) -> Any:
        try:
            returned = compute(inputs, self._keywords(params) if params else params)
        except SystemExit as error:
            raise ValueError(f"it called exit({error.code!r})") from None
        results = self._results
        if not self._several:
            return results[0].read(returned)
        if returned is None and all(result.nullable for result in results):
            returned = [None] * len(results)
        if not isinstance(returned, tuple | list) or len(returned) != len(results):
            raise ValueError(f"it must return {len(results)} values, got {sketch(returned)}")
        read = [result.read(data) for result, data in zip(results, returned, strict=True)]
        return read if len(read) > 1 else read[0]

    def _keywords(self, params: Params) -> dict[str, Any]:
        known = self._parameters
        return {
            name: Path(value) if known[name].is_path and isinstance(value, str) else copied(value)
            for name, value in params.items()
            if not (value is None and known[name].has_default and known[name].default is None)
        }

    def _compute(self, inputs: Sequence[Any], params: dict[str, Any]) -> Any:
        """Other nodes read the same inputs, so it gets copies, on which it may draw."""
        if isinstance(self._target, type):
            instance, lock = self._instance({n: params[n] for n in self._init_names if n in params})
            with lock:
                own = {name: params[name] for name in self._call_names & params.keys()}
                return instance(*self._filled(copied(inputs)), **own)
        return self._target(*self._filled(copied(inputs)), **params)

    def _filled(self, inputs: Sequence[Any]) -> Sequence[Any]:
        """An optional port that is left open comes as None."""
        pairs = zip(inputs, (*self._defaults, *[None] * len(inputs)), strict=False)
        return [default if data is None else data for data, default in pairs]

    def _instance(self, params: Params) -> tuple[Any, threading.Lock]:
        key = json.dumps(params, default=str)
        with self._loading:
            if key not in self._instances:
                self._instances[key] = self._target(**params), threading.Lock()
            return self._instances[key]

    def __getattr__(self, name: str) -> Any:
        """A class's own methods may call it by its name, as in `Model.SIZE`."""
        if name.startswith("__") or "_target" not in vars(self):
            raise AttributeError(name)
        return getattr(self._target, name)

    def __mro_entries__(self, _: object) -> tuple[Any, ...]:
        return (self._target,)

    def __reduce__(self) -> Any:
        if is_importable(self):
            return self.__qualname__
        of_process = ("_op", "_instances", "_loading")
        state = {name: value for name, value in vars(self).items() if name not in of_process}
        return object.__new__, (Function,), state

    def __repr__(self) -> str:
        return f"<skerry.function {self._id}>"


class _Configured:
    """A class with the arguments of its `__init__`, as `Model("best.onnx")` gives it."""

    def __init__(self, function: Function, params: dict[str, Any]) -> None:
        self._function, self._params = function, params

    @functools.cached_property
    def _instance(self) -> Any:
        return self._function._target(**self._params)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if any(map(_has_placeholder, (*args, *kwargs.values()))):
            return self._function._add_node(args, self._params | kwargs)
        return self._instance(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._instance, name)


class FunctionOp(Op):
    def __init__(self, function: Function) -> None:
        rule = _rule_of(function)
        super().__init__(function._id, 1, rule, None, function._roles, None, function._geometry)
        self.function = function
        self._files: dict[str, str] = {}

    def fingerprint(self, params: Params) -> Fingerprint:
        own = self.function
        results = [(str(result.kind), result.nullable) for result in own._results]
        inputs = [(list(map(str, each.kinds)), each.nullable) for each in own._inputs]
        state = ["stateful"] * own._stateful
        found = fingerprint((own._target, inputs, results, *state), params)
        if any(self._files.get(file, digest) != digest for file, digest in found.files.items()):
            own._instances.clear()  # They have loaded a model that has changed since.
        self._files |= found.files
        return found

    def code(self, params: Params) -> str:
        return self.fingerprint(params).digest


def _rule_of(function: Function) -> Callable[..., Any]:
    """A shape rule that says what the annotations do, whatever the inputs are."""
    kinds = tuple(result.kind for result in function._results)

    def rule(*_: Any, **__: Any) -> tuple[Value, ...]:
        return kinds

    def annotated(some: Sequence[Value]) -> tuple[Any, ...]:
        return tuple(Annotated[Value, kind] for kind in some)

    argument, listed = inspect.Parameter, []
    hints: dict[str, Any] = {"return": tuple.__class_getitem__(annotated(kinds))}
    for port in function._inputs:
        how = argument.VAR_POSITIONAL if port.variadic else argument.POSITIONAL_OR_KEYWORD
        listed.append(argument(port.name, how, default=None if port.optional else argument.empty))
        hints[port.name] = functools.reduce(operator.or_, annotated(port.kinds))
    for name, each in function._parameters.items():
        default = each.default if each.has_default else argument.empty
        listed.append(argument(name, argument.KEYWORD_ONLY, default=default))
        hints[name] = each.hint
    vars(rule)["__signature__"] = inspect.Signature(listed)
    rule.__annotations__, rule.__name__ = hints, function.__name__
    rule.__module__ = function.__module__
    return Traits(
        any_size=always,
        fixed_results=True,
        stateful=function._stateful,
        takes_null=tuple(n for n, port in enumerate(function._inputs) if port.nullable),
        gives_null=tuple(n for n, result in enumerate(function._results) if result.nullable),
    )(rule)


def _arguments(
    function: Callable[..., Any], is_method: bool
) -> tuple[list[inspect.Parameter], dict[str, Any]]:
    if inspect.iscoroutinefunction(function):
        raise GraphError("it is async. Call asyncio.run inside a plain function")
    arguments = list(inspect.signature(function).parameters.values())[is_method:]
    return [a for a in arguments if a.kind is not a.VAR_KEYWORD], hints_of(function)


def _id_of(target: Any) -> str:
    """A script goes by its file's name, so it can be the plugin for the graph that it saves."""
    module = target.__module__
    if module == "__main__":
        main = sys.modules[module]
        file = getattr(main, "__file__", None)
        module = getattr(main.__spec__, "name", None) or (Path(file).stem if file else "main")
    name = f"{module}.{target.__name__.strip('<>')}"[-180:]
    if "<" not in target.__qualname__:
        return name
    return f"{name}_{fingerprint(target).digest[:8]}"  # One factory makes many of a name.


def _has_placeholder(data: Any) -> bool:
    if type(data) in (list, tuple):
        return any(isinstance(part, Value) for part in data)
    return isinstance(data, Value)
