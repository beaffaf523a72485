"""The public `Graph`: traced from placeholders or loaded from a file, and immutable after."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from skerry._internal.files import is_gapi_blob, replacing
from skerry._internal.validation import quote
from skerry.errors import GraphError, UsageError, cause
from skerry.schema.job import JobSpec, Network, anchor_model
from skerry.worker.graph.ir.catalog import built_in_ops
from skerry.worker.graph.ir.elements import sketch
from skerry.worker.graph.ir.graph import IR, Constant, Node, verified
from skerry.worker.graph.ir.registry import BoundCall
from skerry.worker.graph.ir.values import Call, Fixed, Value
from skerry.worker.graph.serde import json_format


class Graph:
    """What to compute, from ordered inputs to named outputs. It holds no code and no weights.

    A graph is immutable. `skerry.compile` runs it here, and a job runs it over a data set.

    Args:
        inputs: Named placeholders, in the order in which a compiled graph takes their data.
        outputs: The results of ops, by the names that they get in a result.
        networks: Default bindings: for a tag, a `Network` or just its model. A job's own outrank
            them. The blocks of `skerry.tasks` bring theirs.

    Raises:
        GraphError: An output needs a placeholder that is not in `inputs`, a name is used twice, or
            no node has a tag of `networks`.

    Example:
        >>> image = skerry.Image("image")
        >>> skerry.Graph([image], {"edges": skerry.ops.canny(image, low=50, high=150)})
        <Graph (image) -> (edges), 1 nodes>
    """

    def __init__(
        self,
        inputs: Sequence[Value],
        outputs: Mapping[str, Value],
        networks: Mapping[str, Network | str | os.PathLike[str]] | None = None,
    ) -> None:
        traced = verified(_Tracer(inputs).trace(outputs))
        self._ir = replace(traced, networks={**traced.networks, **as_networks(networks)})
        json_format.check_names(self._ir)
        json_format.check_bindings(self._ir)

    @classmethod
    def _of(cls, ir: IR) -> Self:
        graph = cls.__new__(cls)
        graph._ir = ir
        return graph

    @property
    def inputs(self) -> tuple[str, ...]:
        """The names of the inputs, in order."""
        return tuple(self._ir.inputs)

    @property
    def outputs(self) -> tuple[str, ...]:
        """The names of the outputs, in order."""
        return tuple(self._ir.outputs)

    @property
    def networks(self) -> dict[str, Network]:
        """The default bindings, by tag."""
        return dict(self._ir.networks)

    @property
    def deserialized(self) -> bool:
        """Whether the graph was loaded rather than built."""
        return self._ir.deserialized

    @property
    def digest(self) -> str:
        """The graph's address: `sha256:` and the hash of its canonical JSON."""
        return json_format.digest(self._ir)

    def to_json(self) -> str:
        """Write the graph in the versioned JSON format.

        Returns:
            The text that `save` writes and `load_graph` reads.

        Raises:
            GraphError: The graph is past a limit of the format, or has a constant that JSON lacks.
        """
        return json_format.dumps(self._ir)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the graph to a JSON file, whole or not at all.

        Args:
            path: The file. One that exists is replaced.

        Raises:
            GraphError: As for `to_json`.
            UsageError: The file cannot be written.
        """
        try:
            with replacing(Path(path)) as file:
                file.write(self.to_json().encode())
        except OSError as error:
            raise UsageError(f"cannot write {path}: {cause(error)}") from None

    def __repr__(self) -> str:
        inputs, outputs = ", ".join(self.inputs), ", ".join(self.outputs)
        return f"<Graph ({inputs}) -> ({outputs}), {len(self._ir.nodes)} nodes>"


def as_networks(given: Mapping[str, Network | str | os.PathLike[str]] | None) -> dict[str, Network]:
    return {
        tag: network if isinstance(network, Network) else Network(network)
        for tag, network in (given or {}).items()
    }


def ir_of(graph: Graph) -> IR:
    if not isinstance(graph, Graph):
        raise GraphError(f"expected a skerry.Graph, got {sketch(graph)}; see skerry.load_graph")
    return graph._ir


def load_graph(source: str | os.PathLike[str] | bytes) -> Graph:
    """Read a saved graph: Skerry's JSON, or a blob that G-API serialized.

    Args:
        source: The file's path, or its bytes. A `str` is a path, never JSON. The relative paths
            of a file's default bindings start from its folder.

    Returns:
        The graph. The ops and parameters in JSON are checked when it is compiled or submitted.

    Raises:
        GraphError: The file cannot be read, is no graph, or is past a limit of its format.

    Example:
        >>> skerry.load_graph("edges.json").outputs
        ('edges',)
    """
    if isinstance(source, bytes):
        if not is_gapi_blob(source):
            return Graph._of(json_format.loads(source))
        from skerry.worker.graph.gapi import reader  # Its tables are slow to build.

        return Graph._of(reader.loads(source))
    try:
        with Path(source).open("rb") as file:
            graph = load_graph(file.read(json_format.MAX_BYTES + 1))
    except (OSError, ValueError, GraphError) as error:
        text = str(error) if isinstance(error, GraphError) else cause(error)
        raise GraphError(f"{os.fspath(source)}: {text}") from None
    return Graph._of(replace(graph._ir, networks=bindings_of(graph._ir, Path(source).parent)))


def bindings_of(graph: IR, folder: Path) -> dict[str, Network]:
    """The default bindings, with their relative paths made absolute from `folder`."""
    return {
        tag: network.model_copy(update={"model": anchor_model(network.model, folder)})
        for tag, network in graph.networks.items()
    }


def with_bindings(spec: JobSpec, graph: IR) -> JobSpec:
    """The job with its graph's default binding for each tag that it does not bind itself."""
    if not graph.networks:
        return spec
    return spec.model_copy(update={"networks": bindings_of(graph, Path.cwd()) | spec.networks})


class _Tracer:
    """Walks back from the outputs, and names every node and constant on the way."""

    def __init__(self, inputs: Sequence[Value]) -> None:
        self.inputs: dict[str, Value] = {}
        if not isinstance(inputs, list | tuple):
            raise GraphError("inputs must be a list of placeholders, as in inputs=[image]")
        for value in inputs:
            if not (isinstance(value, Value) and isinstance(value.origin, str)):
                raise GraphError('inputs must be named placeholders, such as skerry.Image("image")')
            if value.origin in self.inputs:
                raise GraphError(f"two inputs are named {quote(value.origin)}")
            self.inputs[value.origin] = value
        self.constants: dict[str, Constant] = {}
        self.names: dict[Any, str] = {}
        self.taken = set(self.inputs)
        self.uses: Counter[str] = Counter()
        self.networks: dict[str, Network] = {}
        self.unbound: set[str] = set()

    def trace(self, outputs: Mapping[str, Value]) -> IR:
        if not isinstance(outputs, Mapping):
            raise GraphError('outputs must map names to results, as in outputs={"edges": edges}')
        for name, value in outputs.items():
            if not isinstance(value, Value) or value.origin is None:
                fix = "; unpack the op's results" if isinstance(value, tuple) else ""
                raise GraphError(f"output {quote(name)} must be the result of an op{fix}")
        calls = _calls_behind(outputs.values())
        self.taken.update(call.name for call in calls if call.name)
        plain = (call for call in calls if not isinstance(call, BoundCall))
        self.unbound = {call.params["network"] for call in plain if call.op.signature.takes_network}
        nodes = tuple(self._node(call) for call in calls)
        named = {name: self._name_of(value) for name, value in outputs.items()}
        inputs = {
            name: json_format.input_as_saved(name, kind) for name, kind in self.inputs.items()
        }
        return IR(inputs, self.constants, nodes, named, networks=self.networks)

    def _node(self, call: Call) -> Node:
        inputs = tuple(None if value is None else self._name_of(value) for value in call.arguments)
        name = call.name or self._fresh(call.op.id)
        outputs = tuple(f"{name}.{index}" for index in range(call.results))
        outputs = (name,) if call.results == 1 else outputs
        self.names.update({(call, index): output for index, output in enumerate(outputs)})
        op, plugin = call.op, call.op.id not in built_in_ops()
        return Node(
            name,
            op.id,
            op.version,
            inputs,
            outputs,
            call.params | {"network": self._tag(call)}
            if isinstance(call, BoundCall)
            else call.params,
            call.island,
            restored=op,
            plugin=plugin,
            when=tuple(dict.fromkeys(map(self._name_of, call.when))),
        )

    def _tag(self, call: BoundCall) -> str:
        """Two blocks may bind one tag to different models. The later gets a number."""
        tag, number = call.params["network"], 1
        while tag in self.unbound or self.networks.setdefault(tag, call.network) != call.network:
            number += 1
            tag = f"{call.params['network']}_{number}"
        return str(tag)

    def _name_of(self, value: Value) -> str:
        origin = value.origin
        if isinstance(origin, str):
            if self.inputs.get(origin) is not value:
                raise GraphError(f"the graph uses {quote(origin)}, but it is not among the inputs")
            return origin
        if isinstance(origin, Fixed) and origin not in self.names:
            self.names[origin] = self._fresh("constant")
            self.constants[self.names[origin]] = Constant(value.coming_from(None), origin.data)
        return self.names[origin]

    def _fresh(self, stem: str) -> str:
        name = stem
        while name in self.taken:
            self.uses[stem] += 1
            name = f"{stem}_{self.uses[stem] + 1}"
        self.taken.add(name)
        return name


def _calls_behind(values: Iterable[Value]) -> list[Call]:
    """Each call after those that feed it. A loop, since chains outgrow Python's stack."""

    def makers(among: Iterable[Value | None]) -> list[tuple[Call, bool]]:
        origins = [value.origin for value in among if value is not None]
        return [(origin[0], False) for origin in reversed(origins) if isinstance(origin, tuple)]

    ordered: list[Call] = []
    seen: set[Call] = set()
    stack = makers(values)
    while stack:
        call, fed = stack.pop()
        if fed:
            ordered.append(call)
        elif call not in seen:
            seen.add(call)
            stack += [(call, True), *makers((*call.when, *call.arguments))]
    return ordered
