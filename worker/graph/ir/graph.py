"""The graph as immutable data. It knows no file format and no backend."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple, Self

from skerry._internal.validation import quote, suggest
from skerry.errors import GraphError, ModelError
from skerry.schema.detections import Role
from skerry.schema.job import Network
from skerry.worker.graph.ir.catalog import built_in_ops
from skerry.worker.graph.ir.registry import Op
from skerry.worker.graph.ir.traits import NO_TRAITS, Geometry, Traits
from skerry.worker.graph.ir.values import Value

MAX_NODES = 10_000
MAX_ENTRIES = 30_000  # Of inputs, of constants and of outputs.
MAIN = ""  # The path of every node that is not on a desynchronized branch.


@dataclass(frozen=True, eq=False)
class Constant:
    kind: Value
    data: Any


class Guard(NamedTuple):
    """A value that must not be null for a node to run. A condition must be true as well."""

    value: str
    condition: bool

    def passes(self, values: Mapping[str, Any]) -> bool:
        data = values[self.value]
        return bool(data) if self.condition else data is not None


@dataclass(frozen=True, eq=False)
class Node:
    """An op node. Its inputs and outputs are the names of data nodes, port by port."""

    name: str
    op: str
    version: int
    inputs: tuple[str | None, ...]  # None where an optional port is left open.
    outputs: tuple[str, ...]
    params: Mapping[str, Any]
    island: str | None = None
    restored: Op | None = None  # Absent in a deserialized graph, until the first pass.
    backend: str | None = None
    plugin: bool = False  # Whether its op may be missing where the graph is only checked.
    roles: tuple[Role | None, ...] = ()  # Those of a plugin's op, as the graph's file has them.
    geometry: Geometry = "unknown"  # Likewise.
    code: str = ""  # Likewise: the digest of the user's code when the file was written.
    when: tuple[str, ...] = ()  # The conditions under which it was made.
    guards: frozenset[Guard] = frozenset()  # Those, and all that can make an input null.
    path: str = MAIN
    loops: tuple[str, ...] = ()  # The nodes for whose every region it runs, the outermost first.
    fused_with: str | None = None  # The tag of the network whose model it is compiled into.
    proven: Mapping[str, int] = field(default_factory=dict)  # Keywords, if its kernel has them.

    @property
    def rule(self) -> Op:
        assert self.restored is not None, "restore_ops comes first"
        return self.restored

    @property
    def traits(self) -> Traits:
        """Known before the node is restored too, since only built-in ops have any."""
        op = self.restored or getattr(built_in_ops().get(self.op), "op", None)
        return op.traits if op else NO_TRAITS

    @property
    def sources(self) -> list[str]:
        return [name for name in self.inputs if name is not None]

    @property
    def reads(self) -> list[str]:
        """Its sources and its conditions: all that must be computed before it."""
        return [*self.sources, *self.when]

    @property
    def network(self) -> Any:
        """An inference node's tag or, once it is bound, its model. None on other nodes."""
        return self.params["network"] if self.rule.signature.takes_network else None

    def __str__(self) -> str:
        return f"node {quote(self.name)} ({self.op[:80]})"


@dataclass(frozen=True, eq=False)
class Strips:
    """Nodes that run together on a few rows at a time, so that their values stay in the cache."""

    nodes: tuple[Node, ...]
    margins: tuple[int, ...]  # For each node, the rows that it computes above and below a strip.
    rows: int
    outputs: tuple[str, ...]  # The values that are needed whole.
    offsets: Mapping[str, int]  # Where a strip of each buffered value lies in the scratch memory.
    scratch: int  # Bytes.


@dataclass(frozen=True, eq=False)
class Island:
    """Nodes that one backend runs together. Data moves between backends only at its border."""

    name: str
    backend: str
    nodes: tuple[Node, ...]
    inputs: tuple[str, ...]  # Constants are not among them: the backend takes those once.
    outputs: tuple[str, ...]
    strips: tuple[Strips, ...] = ()  # The nodes of each are adjacent in `nodes`.
    offsets: Mapping[str, int] = field(default_factory=dict)  # Of the values in pooled memory.
    pooled: int = 0  # Bytes.


@dataclass(frozen=True)
class Note:
    """A line of the compiler's journal."""

    step: str
    text: str


@dataclass(frozen=True, eq=False)
class IR:
    inputs: Mapping[str, Value]
    constants: Mapping[str, Constant]
    nodes: tuple[Node, ...]  # Each comes after the nodes that it reads from.
    outputs: Mapping[str, str]  # The name that the caller sees, and the data node behind it.
    deserialized: bool = False
    networks: Mapping[str, Network] = field(default_factory=dict)  # Default bindings, by tag.
    journal: tuple[Note, ...] = ()
    declared: Mapping[str, Value] = field(default_factory=dict)  # A plan's inputs, as written.
    # The compiler's passes fill these in.
    shapes: Mapping[str, Value] = field(default_factory=dict)
    # Why a guarded node cannot take these shapes. That fails only the items that reach it.
    unfit: Mapping[frozenset[Guard], GraphError | ModelError] = field(default_factory=dict)
    islands: tuple[Island, ...] = ()
    branches: Mapping[str, int] = field(default_factory=dict)  # Each runs on every n-th frame.

    def after(self, step: str, *notes: str, **changes: Any) -> Self:
        """This graph with a pass's changes made, and its notes in the journal."""
        journal = self.journal + tuple(Note(step, text) for text in notes)
        return replace(self, journal=journal, **changes)

    def shapes_of(self, names: tuple[str | None, ...]) -> list[Value | None]:
        return [None if name is None else self.shapes[name] for name in names]

    def source_of(self, name: str) -> str:
        """Words for where a data node's value comes from."""
        for node in self.nodes:
            if name in node.outputs:
                return f"node {quote(node.name)}"
        return f"{'input' if name in self.inputs else 'constant'} {quote(name)}"


@contextmanager
def blaming(node: Node, graph: IR) -> Iterator[None]:
    """Put the node's name on an error, and say what feeds the port that the error starts with."""
    try:
        yield
    except (GraphError, ModelError) as error:
        text = str(error)
        text += "" if text.endswith((".", "?")) else "."
        ports = node.restored.signature.ports if node.restored else []
        for port, name in zip(ports, node.inputs, strict=False):
            if name is not None and text.startswith(f"{port.name} "):
                problem, _, fix = text.partition(". ")
                text = f"{problem.rstrip('.')}. It comes from {graph.source_of(name)}. {fix}"
        raise type(error)(f"{node}: {text.strip()}") from None


def check_count(what: str, count: int) -> None:
    limit = MAX_NODES if what == "nodes" else MAX_ENTRIES
    if count > limit:
        raise GraphError(f"the graph has {count:,} {what}; the limit is {limit:,}")


def verified(graph: IR) -> IR:
    """Check that the names hold together, and return the graph with its nodes in order."""
    for what in ("nodes", "inputs", "constants", "outputs"):
        check_count(what, len(getattr(graph, what)))
    if not graph.outputs:
        raise GraphError("the graph has no outputs")
    makers = _makers(graph)
    nodes: dict[str, Node] = {}
    for node in graph.nodes:
        if nodes.setdefault(node.name, node) is not node:
            raise GraphError(f"two nodes are named {quote(node.name)}")
    readers: list[tuple[object, str]] = [(n, name) for n in graph.nodes for name in n.reads]
    readers += [(f"output {quote(output)}", name) for output, name in graph.outputs.items()]
    for reader, name in readers:
        if name not in makers:
            raise GraphError(
                f"{reader} reads {quote(name)}, which nothing makes{suggest(name, makers)}"
            )
    return replace(graph, nodes=_in_order(graph.nodes, makers))


def _makers(graph: IR) -> dict[str, Node | None]:
    makers: dict[str, Node | None] = {}
    given: list[tuple[str, Node | None]] = [(n, None) for n in (*graph.inputs, *graph.constants)]
    for name, maker in given + [(name, node) for node in graph.nodes for name in node.outputs]:
        if name in makers:
            raise GraphError(f"two values are named {quote(name)}")
        makers[name] = maker
    return makers


def _in_order(nodes: tuple[Node, ...], makers: Mapping[str, Node | None]) -> tuple[Node, ...]:
    sources = {node: [m for name in node.reads if (m := makers[name])] for node in nodes}
    position = {node: index for index, node in enumerate(nodes)}
    if all(position[maker] < position[node] for node in nodes for maker in sources[node]):
        return nodes  # Keeping a valid order keeps the digest.
    try:
        return tuple(TopologicalSorter(sources).static_order())
    except CycleError as error:
        names = [quote(node.name) for node in error.args[1]]
        shown = names if len(names) <= 8 else [*names[:6], "...", names[-1]]
        raise GraphError(f"the graph has a cycle: {' -> '.join(shown)}") from None
