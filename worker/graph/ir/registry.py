"""Ops: the `op` decorator, the table that it fills, and how a shape rule is applied."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, ParamSpec, TypeVar, cast, get_args

from skerry._internal.validation import quote, suggest
from skerry.errors import GraphError
from skerry.schema.detections import Role
from skerry.schema.job import Network
from skerry.worker.graph.ir.catalog import built_in_ops
from skerry.worker.graph.ir.conditions import CONDITIONS
from skerry.worker.graph.ir.data import frozen
from skerry.worker.graph.ir.frames import Frame, VideoFrame
from skerry.worker.graph.ir.signature import Port, Signature
from skerry.worker.graph.ir.sizes import known
from skerry.worker.graph.ir.traits import NO_TRAITS, Ahead, Geometry, Traits
from skerry.worker.graph.ir.values import Array, Call, Fixed, Image, Opaque, Scalar, Tensor, Value

P = ParamSpec("P")
R = TypeVar("R")

Inputs = Sequence[Value | None]
Params = Mapping[str, Any]
# From the parameters that were given, and the data of each input that is a constant or else None,
# to the parameters that those imply. Given its own result, it must change nothing.
Implies = Callable[[Params, Sequence[Any]], Params]
Upgrade = Callable[[Params], Params]

_OPS: dict[str, dict[int, "Op"]] = {}
_UPGRADES: dict[tuple[str, int], Upgrade] = {}
_ISLAND: ContextVar[str | None] = ContextVar("island", default=None)
_BINDINGS: ContextVar[Mapping[str, Network] | None] = ContextVar("bindings", default=None)


def require(condition: object, message: str) -> None:
    """In a shape rule, state what must hold.

    Args:
        condition: Any comparison with a size that is not known yet is true.
        message: Start it with the port or parameter, and the error says what feeds that port.

    Raises:
        GraphError: The condition is false.

    Example:
        >>> skerry.require(image.channels == 3, f"image must have 3 channels, got {image}")
    """
    if not condition:
        raise GraphError(message)


@contextmanager
def island(name: str) -> Iterator[None]:
    """Put the nodes made in this block into a named island, which a job can pin to a backend.

    Args:
        name: The island's. Several blocks may give the same one.

    Returns:
        A context manager.

    Raises:
        GraphError: The name is empty, or is no string.

    Example:
        >>> with skerry.island("prepare"):
        ...     small = skerry.ops.resize(image, size=(224, 224))
    """
    require(isinstance(name, str) and name, "an island needs a name")
    token = _ISLAND.set(name)
    try:
        yield
    finally:
        _ISLAND.reset(token)


@contextmanager
def default_bindings(networks: Mapping[str, Network]) -> Iterator[None]:
    """The inference nodes made in this block bring their tag's binding into any graph."""
    token = _BINDINGS.set({**(_BINDINGS.get() or {}), **networks})
    try:
        yield
    finally:
        _BINDINGS.reset(token)


@dataclass(eq=False, kw_only=True)
class BoundCall(Call):
    """A use of an inference op that has a default binding."""

    network: Network


class Op:
    """What a node means: its ports, its parameters and its shape rule. Kernels are elsewhere."""

    def __init__(
        self,
        id: str,
        version: int,
        rule: Callable[..., Any],
        count: Callable[[Params], int] | None,
        roles: tuple[Role | None, ...] = (),
        implies: Implies | None = None,
        geometry: Geometry = "unknown",
    ) -> None:
        self.id, self.version, self.rule = id, version, rule
        self._implies = implies
        self.signature = Signature(rule)
        self._count, self.roles = count, roles
        self.geometry = geometry
        self.traits: Traits = getattr(rule, "traits", NO_TRAITS)
        if geometry not in get_args(Geometry):
            choices = ", ".join(map(quote, get_args(Geometry)))
            raise GraphError(f"op {quote(id)}: geometry must be one of {choices}, got {geometry!r}")
        for role in roles:
            if role is not None and role not in get_args(Role):
                hint = suggest(role, get_args(Role))
                raise GraphError(f"op {quote(id)}: unknown role {quote(role)}{hint}")
        results = len(self.signature.results)
        require(
            self.counts_results or len(roles) in (0, results),
            f"op {quote(id)}: roles must have an entry for each of its {results} results, "
            f"got {len(roles)}. Give None for a result with no role",
        )

    def keep_state(
        self, stateful: bool, looks_ahead: Ahead | Callable[[Params], Ahead] | None
    ) -> None:
        require(stateful, f"op {quote(self.id)}: looks_ahead needs stateful=True")
        self.traits = replace(self.traits, stateful=True)
        if looks_ahead is None:
            return
        require(
            isinstance(looks_ahead, Ahead) or callable(looks_ahead),
            f"op {quote(self.id)}: looks_ahead must be such as skerry.Ahead(frames=5), "
            f"got {looks_ahead!r}",
        )
        # It sees every frame, or it could not tell when those that it holds are due.
        self.traits = replace(
            self.traits,
            looks_ahead=functools.partial(_constantly, looks_ahead)
            if isinstance(looks_ahead, Ahead)
            else looks_ahead,
            takes_null=tuple(range(len(self.signature.ports))),
            gives_null=tuple(range(len(self.signature.results))),
        )

    @property
    def counts_results(self) -> bool:
        """Whether the parameters or the inputs decide how many results there are."""
        return self._count is not None or self.signature.carried is not None

    def count_results(self, params: Params, inputs: int) -> int:
        if self.signature.carried is not None:
            return inputs - self.signature.carried
        return self._count(params) if self._count else len(self.signature.results)

    def read_params(self, given: Params, constants: Sequence[Any]) -> dict[str, Any]:
        """Check a node's parameters, and fill in what they imply and the defaults."""
        params = self.signature.read_params(given)
        if self._implies:
            params |= self._implies({name: params[name] for name in given}, constants)
        return params

    def call(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Value, ...]:
        """Record a use of the op, and return placeholders for its results."""
        args, params = list(args), dict(kwargs)
        if self.signature.takes_network and args:
            require(isinstance(args[0], str), "the network's tag comes first, as a string")
            params["network"] = args.pop(0)
        if len(args) > len(self.signature.ports) and self.signature.params:
            ports = self.signature.ports
            name = next(iter(self.signature.params))
            require(ports and ports[-1].variadic, f"give parameters by name, as in {name}=...")
        for port in self.signature.ports[len(args) :]:
            args.append(params.pop(port.name, None))
        while args and args[-1] is None:
            args.pop()
        for arg in args:
            if isinstance(arg, tuple) and arg and all(isinstance(part, Value) for part in arg):
                raise GraphError(
                    f"got a tuple of {len(arg)} results as one input; "
                    "pick one of them, or pass them all with *"
                )
        ports = self.signature.ports_for(len(args))
        inputs = tuple(_as_value(port, arg) for port, arg in zip(ports, args, strict=True))
        if self.traits.completes:
            inputs = tuple(self.traits.completes(inputs))
        origins = [getattr(value, "origin", None) for value in inputs]
        params = self.read_params(params, [getattr(origin, "data", None) for origin in origins])
        call = Call(self, inputs, params, self.count_results(params, len(inputs)), _ISLAND.get())
        call.when = CONDITIONS.get()
        if self.signature.takes_network and params["network"] in (bound := _BINDINGS.get() or {}):
            call = BoundCall(**vars(call), network=bound[params["network"]])
        kinds = self.kinds_of_results(inputs, call.results)
        if not self.rule.__module__.startswith("skerry.") and any(map(_is_vague, kinds)):
            kinds = self._with_elements(kinds, inputs, params)
        return tuple(kind.coming_from((call, index)) for index, kind in enumerate(kinds))

    def _with_elements(self, kinds: list[Value], inputs: Inputs, params: Params) -> list[Value]:
        """An annotation such as `Array` does not say what a result holds, but the rule does.

        It is asked about the usual images, and believed where its answers agree.
        """
        answers = []
        for dtype in ("uint8", "float32"):
            for channels in (1, 3):
                usual = Image(channels=channels, dtype=dtype)
                with suppress(Exception):  # The rule is applied in earnest when shapes are known.
                    answers.append(
                        self.infer([_or_usual(v, usual) for v in inputs], params, len(kinds))
                    )
        said = [{str(a[i].bare()): a[i].bare() for a in answers} for i in range(len(kinds))]
        return [
            next(iter(each.values())) if _is_vague(kind) and len(each) == 1 else kind
            for kind, each in zip(kinds, said, strict=True)
        ]

    def code(self, params: Params) -> str:
        """The digest of a user's function as it is now. Other ops have none."""
        return ""

    def spread(self, inputs: Inputs) -> list[bool]:
        """Which inputs are arrays where one value is wanted. The op then runs on each element."""
        flags = []
        for port, value in zip(self.signature.ports_for(len(inputs)), inputs, strict=True):
            if value is None:
                require(port.optional, f"{port.name} is missing")
                flags.append(False)
            elif port.admits(value):
                flags.append(False)
            elif isinstance(value, Array) and port.admits(value.item):
                flags.append(True)
            else:
                raise GraphError(f"{port.name} must be {port}, got {value}")
        return flags

    def kinds_of_results(self, inputs: Inputs, count: int) -> list[Value]:
        """What the signature alone says of the results."""
        flags = self.spread(inputs)
        single = elements(inputs, flags)
        declared = (self.signature.results * count)[:count]
        if self.traits.selects:
            fixed = self.signature.ports[:-1]
            declared = [port.kinds[0] for port in fixed]
            declared += [cast(Value, value).bare() for value in single[len(fixed) :]]
        elif (first := self.traits.carries) is not None:
            carried = [cast(Value, value).bare() for value in single[first + len(self.roles) :]]
            declared[len(self.roles) :] = [
                v if isinstance(v, Array) else Array(of=v) for v in carried
            ]
        kinds = [self._widest(single, kind) if isinstance(kind, int) else kind for kind in declared]
        return [Array(of=kind) for kind in kinds] if any(flags) else kinds

    def _widest(self, inputs: Inputs, index: int) -> Value:
        """Of the inputs that share a type variable, an image leads, and then a tensor."""
        variable = self.signature.ports[index].annotation
        pairs = zip(self.signature.ports_for(len(inputs)), inputs, strict=True)
        peers = [value for port, value in pairs if port.annotation is variable]
        widest = max(peers, key=lambda value: isinstance(value, Tensor) + isinstance(value, Image))
        return cast(Value, widest).bare()

    def infer(self, inputs: Inputs, params: Params, count: int) -> list[Value]:
        """Describe the results, or raise GraphError if the inputs do not fit."""
        flags = self.spread(inputs)
        single = elements(inputs, flags)
        if not all(value is None or value.described for value in single):
            return self.kinds_of_results(inputs, count)
        if any(map(_may_be_image, self.signature.ports_for(len(single)), single)):
            return self.kinds_of_results(inputs, count)
        params = dict(params)
        network = [params.pop("network")] if self.signature.takes_network else []
        try:
            returned = self.rule(*network, *self.fit(single), **params)
        except TypeError:
            if all(value is None or value.exact for value in single):
                raise
            return self.kinds_of_results(inputs, count)  # The rule needs a size as a real integer.
        results = list(returned) if isinstance(returned, tuple) else [returned]
        require(
            len(results) == count and all(isinstance(result, Value) for result in results),
            f"its shape rule must return {count} of skerry.Image, skerry.Array and the like",
        )
        if not any(flags):
            return results
        lengths = [cast(Array, value).length for value in _chosen(inputs, flags)]
        sure = sorted({length for length in lengths if known(length)})
        require(len(sure) < 2, f"its arrays must be equally long, got {sure}")
        return [Array(of=result, length=(sure or lengths)[0]) for result in results]

    def fit(self, inputs: Inputs) -> list[Value | None]:
        """Show a tensor as an image to each port that needs one."""
        fitted = list(inputs)
        for index, port in enumerate(self.signature.ports_for(len(inputs))):
            value = inputs[index]
            if port.needs_image and isinstance(value, Tensor):
                fitted[index] = value.as_image()
                require(
                    fitted[index] is not None,
                    f"{port.name} must be height x width, or height x width x 2 to 4 channels, "
                    f"got {value}",
                )
        return fitted


def elements(inputs: Inputs, flags: Sequence[bool]) -> list[Value | None]:
    """The inputs as one run of a spread op sees them."""
    return [
        cast(Array, value).item if flag else value
        for value, flag in zip(inputs, flags, strict=True)
    ]


def _constantly(ahead: Ahead, _: Params) -> Ahead:
    return ahead


def _is_vague(kind: Value) -> bool:
    if isinstance(kind, Array):
        return _is_vague(kind.item)
    return isinstance(kind, Opaque) and kind.of == "any"


def _or_usual(value: Value | None, usual: Image) -> Value | None:
    if isinstance(value, Array):
        return Array(of=cast(Value, _or_usual(value.item, usual)))
    return usual if isinstance(value, Tensor) and not value.described else value


def _may_be_image(port: Port, value: Value | None) -> bool:
    """Whether a port that needs an image has a tensor whose channels are not known yet."""
    if not (port.needs_image and isinstance(value, Tensor)) or value.as_image() is not None:
        return False
    return len(value.shape) == 3 and not known(value.shape[2])


def _chosen(inputs: Inputs, flags: Sequence[bool]) -> list[Value | None]:
    return [value for value, flag in zip(inputs, flags, strict=True) if flag]


def _as_value(port: Port, argument: Any) -> Value | None:
    """Plain data given for an edge becomes a constant of the first kind that can read it."""
    if isinstance(argument, Value):
        require(argument.origin is not None, f"{port.name} is an input without a name")
        if (
            str(argument) in ("int", "float")
            and not port.admits(argument)
            and port.admits(Scalar())
        ):
            return cast(Value, built_in_ops()["to_scalar"](argument))
        return argument
    if argument is None:
        return None
    kinds = list(port.kinds)
    # Only a NumPy array means a tensor before it means a scalar, a rect or a list.
    is_array = bool(getattr(argument, "shape", ()))
    kinds.sort(key=lambda kind: isinstance(kind, Tensor) != is_array)
    problems = []
    for kind in kinds:
        try:
            return _constant(argument, kind)
        except ValueError as error:
            problems.append(error)
    raise GraphError(f"{port.name} {problems[0]}")


def constant(data: Any, kind: Value | None = None) -> Any:
    """Put fixed data into a graph. Ops do so by themselves when they are given data.

    Args:
        data: It is copied, and saved with the graph.
        kind: A description of the data. NumPy arrays, frames and numbers need none.

    Returns:
        A placeholder for the data.

    Raises:
        GraphError: The data is not of that kind.

    Example:
        >>> skerry.constant([(0, 0, 8, 8)], skerry.Array(of="rect"))
        <array of 1 rect>
    """
    if kind is None:
        kind = Image() if getattr(data, "shape", ()) else Scalar()
        kind = VideoFrame() if isinstance(data, Frame) else kind
    try:
        return _constant(data, kind)
    except ValueError as error:
        raise GraphError(f"constant: its data {error}") from None


def _constant(data: Any, kind: Value) -> Value:
    data = frozen(kind.read(data))
    return kind.describe(data).coming_from(Fixed(data))


def op(
    id: str,
    *,
    version: int = 1,
    count: Callable[[Params], int] | None = None,
    roles: Role | Sequence[Role | None] = (),
    geometry: Geometry = "unknown",
    implies: Implies | None = None,
    stateful: bool = False,
    looks_ahead: Ahead | Callable[[Params], Ahead] | None = None,
) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Declare an op. The function's body is its shape rule; calling it adds a node to a graph.

    Positional arguments are edges and keywords are parameters. Annotate all, and the result.

    Args:
        id: Its name in saved graphs. A plugin's has a prefix, as in "acme.invert".
        version: Raise it when the op's meaning changes, and keep the old one for saved graphs.
        count: Computes from the parameters how many results there are, where they decide that.
        roles: What each result is to queries, pictures and exports: "boxes", "labels", "scores",
            "masks", "keypoints", "polygons", "parent" or "tracks", with one element for each box;
            "events", "mask" or "embedding", of the whole image; or None. Boxes and their shapes are
            taken to be in the pixels of the op's input, and a mask to cover that input unless
            `geometry` is "moves".
        geometry: Where things lie in its resulting images. "keeps": at the same pixels as in the
            input. "stretches": the whole input fills the result, at another size. "moves":
            elsewhere, as after a crop or a flip. "unknown" never counts as keeping them: boxes
            found on such an image get no role, and none are drawn over it.
        implies: Chooses defaults that depend on other parameters, or on constant inputs.
        stateful: Its results depend on earlier frames. Its kernel is then a class, of which each
            source gets one instance, and that instance gets the source's frames in order.
        looks_ahead: For a stateful op whose results depend on later frames too, how far it looks:
            a `skerry.Ahead`, or a function from the parameters to one.

    Returns:
        The decorator.

    Raises:
        GraphError: The id is taken, an annotation is missing, or `roles` or `geometry` is wrong.

    Example:
        >>> @skerry.op("acme.invert", geometry="keeps")
        ... def invert(image: skerry.Image) -> skerry.Image:
        ...     skerry.require(image.dtype == "uint8", f"image must be uint8, got {image.dtype}")
        ...     return image
    """

    def register(rule: Callable[P, R]) -> Callable[P, R]:
        each_role = (roles,) if isinstance(roles, str) else tuple(roles)
        declared = Op(id, version, rule, count, each_role, implies, geometry)
        if stateful or looks_ahead is not None:
            declared.keep_state(stateful, looks_ahead)
        if not rule.__module__.startswith("skerry.") and id in built_in_ops():
            raise GraphError(f'op {quote(id)} is built in. Give yours a prefix, as in "acme.{id}"')
        known_op = _OPS.get(id, {}).get(version)
        if known_op and known_op.rule.__module__ != rule.__module__:
            raise GraphError(f"op {quote(id)} is already declared in {known_op.rule.__module__}")
        declare(declared)

        @functools.wraps(rule)
        def add_node(*args: P.args, **kwargs: P.kwargs) -> R:
            try:
                results = declared.call(args, kwargs)
            except GraphError as error:
                raise GraphError(f"{id}: {error}") from None
            return cast(R, results[0] if len(results) == 1 else results)

        vars(add_node)["op"] = declared
        return add_node

    return register


def declare(op: Op) -> None:
    """From now on, nodes of its id and version mean this op."""
    _OPS.setdefault(op.id, {})[op.version] = op


def upgrades(*functions: Callable[..., Any], since: int) -> Callable[[Upgrade], Upgrade]:
    """Register how the parameters of version `since` of some ops are said in the next version.

    A saved node keeps its version, and so its meaning and its graph's digest. It is upgraded when
    it is compiled, so backends need kernels for the newest version only.
    """

    def register(upgrade: Upgrade) -> Upgrade:
        _UPGRADES.update({(op_of(function).id, since): upgrade for function in functions})
        return upgrade

    return register


def upgraded(id: str, version: int, params: Params) -> Params:
    """A saved node's parameters, for the op that `find_op` gives."""
    built_in_ops()
    while upgrade := _UPGRADES.get((id, version)):
        version, params = version + 1, upgrade(params)
    return params


def op_of(function: Callable[..., Any]) -> Op:
    """The op behind a function that `op` returned."""
    declared = getattr(function, "op", None)
    if not isinstance(declared, Op):
        raise GraphError(f"{function!r} is not an op; declare it with @skerry.op")
    return declared


def is_declared(id: str) -> bool:
    return id in built_in_ops() or id in _OPS


def find_op(id: str, version: int) -> Op:
    """The op that runs a node of this version: a later one, if the node can be upgraded."""
    built_in_ops()
    while (id, version) in _UPGRADES:
        version += 1
    versions = _OPS.get(id)
    if versions is None:
        raise GraphError(f"unknown op {quote(id)}{suggest(id, _OPS)}")
    if version not in versions:
        raise GraphError(
            f"version {version} of this op is not known here, only "
            f"{', '.join(map(str, sorted(versions)))}. Upgrade Skerry or the op's plugin."
        )
    return versions[version]
