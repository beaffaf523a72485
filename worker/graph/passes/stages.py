"""Cuts a graph with state into the stages in which a job runs a video.

Only small values cross from one stage to the next. What a stage needs besides, such as pixels or
the inside of a loop, it computes again.
"""

import hashlib
import math
from collections.abc import Collection, Container, Iterable, Mapping
from dataclasses import dataclass, replace

from skerry.worker.graph.ir.graph import IR, MAIN, Node
from skerry.worker.graph.ir.values import Array, Image, Opaque, Scalar, Tensor, Value
from skerry.worker.graph.passes.guards import resolve_guards
from skerry.worker.graph.passes.simplify import drop_unused, identity_of

PURE, ORDERED, RENDER = "pure", "ordered", "render"
SMALL_NUMBERS = 4096  # Enough for an embedding.


@dataclass(frozen=True, eq=False)
class Part:
    """A stage's nodes. Unless it is the last, its outputs are the `carried` of the next."""

    name: str
    graph: IR
    carried: tuple[str, ...]  # The inputs that the stage before has stored.
    decodes: bool
    upstream: IR  # All that its outputs come from, in this stage and the earlier ones.
    digest: str  # Of how they are computed, whatever the nodes are named.


def cut_stages(graph: IR, shapes: Mapping[str, Value], media: str) -> list[Part]:
    """In their order, or none for a graph without state. It has been through `PREPARE`."""
    if not any(node.traits.stateful for node in graph.nodes):
        return []
    after_state = _following(graph.nodes, (), {n for n in graph.nodes if n.traits.stateful})
    varying = after_state | _following(graph.nodes, [media], ())
    cutter = _Cutter(graph, shapes, media, varying)
    stages = [(PURE, varying), (ORDERED, after_state)]
    if (rendered := cutter.rendered(after_state)) is not None:
        stages.append((RENDER, rendered))
    parts, outputs = [], graph.outputs
    for name, nodes in reversed(stages):
        if outputs:
            parts.append(cutter.part(name, nodes, outputs))
            outputs = {value: value for value in parts[-1].carried}
    return parts[::-1]


def _following(nodes: Iterable[Node], values: Collection[str], seeds: Container[Node]) -> set[Node]:
    """The seeds, and all that reads from them or from those values."""
    found, reached = set(), set(values)
    for node in nodes:
        if node in seeds or not reached.isdisjoint(node.reads):
            found.add(node)
            reached.update(node.outputs)
    return found


def _is_small(kind: Value) -> bool:
    if isinstance(kind, Array):
        return _is_small(kind.item)
    if isinstance(kind, Tensor) and not isinstance(kind, Image):
        return kind.exact and math.prod(kind.shape) <= SMALL_NUMBERS
    return isinstance(kind, Opaque | Scalar)


class _Cutter:
    def __init__(
        self, graph: IR, shapes: Mapping[str, Value], media: str, varying: Collection[Node]
    ) -> None:
        self._graph, self._shapes, self._media = graph, shapes, media
        # The compiler checks such a node against the network that feeds it.
        tied = {
            name
            for node in graph.nodes
            if node.traits.check_model
            for name in node.sources
            if isinstance(shapes[name], Tensor)
        }
        self._may_cross = {
            name
            for node in varying
            if len(node.loops) == (node.traits.loop == "closes")
            for name in node.outputs
            if _is_small(shapes[name]) and name not in tied
        }
        self._digests = _digests(graph)

    def rendered(self, after_state: set[Node]) -> set[Node] | None:
        """The nodes of the render stage. None if the ordered stage is the last."""
        graph = self._graph
        stateful = {node for node in after_state if node.traits.stateful}
        with_state, of_state = self._inseparable((), stateful)
        with_pixels, of_pixels = self._inseparable([self._media], ())
        if not of_state.isdisjoint(graph.outputs.values()):
            return None
        in_order = drop_unused(
            replace(graph, outputs={n: n for s in with_state for n in s.outputs})
        )
        nodes = _following(graph.nodes, (), (after_state & with_pixels) - set(in_order.nodes))
        return nodes if nodes or not of_pixels.isdisjoint(graph.outputs.values()) else None

    def _inseparable(
        self, values: Collection[str], seeds: Container[Node]
    ) -> tuple[set[Node], set[str]]:
        """As `_following`, but only along the values that cannot cross. Also gives those."""
        found, reached = set(), set(values)
        for node in self._graph.nodes:
            if node in seeds or not reached.isdisjoint(node.reads):
                found.add(node)
                reached.update(set(node.outputs) - self._may_cross)
        return found, reached

    def part(self, name: str, own: Container[Node], outputs: Mapping[str, str]) -> Part:
        graph, needed = self._graph, set(outputs.values())
        nodes: list[Node] = []
        carried: list[str] = []
        nullable: list[str] = []
        for node in reversed(graph.nodes):
            wanted = needed.intersection(node.outputs)
            if wanted and (node in own or not wanted <= self._may_cross):
                needed.update(node.reads)
                nodes.append(replace(node, guards=frozenset()))
                continue
            carried += wanted
            if node.guards or node.traits.gives_null or node.path != MAIN:
                nullable += wanted
        carried.sort(key=self._digests.__getitem__)
        # The first stage decodes even if nothing reads the pixels, to learn what frames there are.
        if decodes := self._media in needed or not carried:
            needed.add(self._media)
        inputs = {n: kind for n, kind in graph.inputs.items() if n in needed}
        part = replace(
            graph,
            inputs=inputs | {value: self._shapes[value] for value in carried},
            constants={n: fixed for n, fixed in graph.constants.items() if n in needed},
            nodes=tuple(reversed(nodes)),
            outputs=outputs,
        )
        return Part(
            name,
            resolve_guards(part, nullable),
            tuple(carried),
            decodes,
            drop_unused(replace(graph, outputs=outputs)),
            _hash(name, [self._digests[value] for value in outputs.values()]),
        )


def _digests(graph: IR) -> dict[str, str]:
    """For each value, a hash of all the nodes and constants that it comes from."""
    digests = {name: _hash("input", name, str(kind)) for name, kind in graph.inputs.items()}
    for name, fixed in graph.constants.items():
        digests[name] = _hash(str(fixed.kind), identity_of(fixed.data))
    for node in graph.nodes:
        params = {**node.params, **({"network": node.network.tag} if node.network else {})}
        reads = [digests.get(name or "") for name in node.inputs]
        place = sorted(digests[name] for name in node.when), graph.branches.get(node.path)
        for index, name in enumerate(node.outputs):
            digests[name] = _hash(node.op, node.version, params, reads, place, node.island, index)
    return digests


def _hash(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()
