"""Gives each node a backend, then groups the nodes into islands."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from skerry._internal.validation import quote
from skerry.errors import GraphError
from skerry.worker.graph.backend import CPU, Target
from skerry.worker.graph.ir.graph import IR, Guard, Island, Node

# A stage, and then what the nodes of a group share: backend, label, path and guards.
_Place = tuple[int, str, str, str, frozenset[Guard]]


def choose_kernels(graph: IR, target: Target) -> IR:
    """Put each node on the first backend that can run it. A network stays where it is loaded."""
    nodes, notes = [], []
    for node in graph.nodes:
        refusals = []
        for name in _candidates(node, target):
            if (reason := target.backends[name].refusal(node, graph)) is None:
                break
            refusals.append(f"{name}, as {reason}")
        else:
            raise GraphError(f"{node} cannot run on {'; nor on '.join(refusals)}.")
        if refusals:
            notes.append(f"{node} runs on {name}, not on {'; nor on '.join(refusals)}")
        nodes.append(replace(node, backend=name))
    return graph.after("choose_kernels", *notes, nodes=tuple(nodes))


def _candidates(node: Node, target: Target) -> Sequence[str]:
    if node.network is not None:
        return (node.network.backend,)
    if node.island and node.island in target.pins:
        return tuple(dict.fromkeys((target.pins[node.island], CPU)))
    return target.preferred


def form_islands(graph: IR, resident: Collection[str] = ()) -> IR:
    """Group the nodes that belong together, without making a cycle between the groups.

    A node's stage rises by one wherever its input crosses from another group. An island is a group
    within one stage, so every edge between islands leads to a later stage. A loop has its stages
    to itself. So has a stateful node, and those come in the order of the nodes in every plan.
    """
    place: dict[str, _Place] = {}
    members: defaultdict[_Place, list[Node]] = defaultdict(list)
    first_stage = 0
    loops: tuple[str, ...] = ()
    for node in graph.nodes:
        if node.loops != loops:
            first_stage, loops = max((key[0] + 1 for key in members), default=0), node.loops
        assert node.backend is not None, "choose_kernels comes first"
        group = (node.backend, _label(node, resident), node.path, node.guards)
        before = [place[name] for name in node.reads if name in place]
        stage = max([first_stage, *(key[0] + (key[1:] != group) for key in before)])
        if node.traits.stateful:
            stage = max([stage, *(key[0] + 1 for key in members)])
            first_stage = stage + 1
        members[stage, *group].append(node)
        place.update(dict.fromkeys(node.outputs, (stage, *group)))

    crossing = set(graph.outputs.values())
    crossing.update(guard.value for key in members for guard in key[-1])
    for key, nodes in members.items():
        crossing.update(name for node in nodes for name in node.sources if place.get(name) != key)

    islands = []
    uses: Counter[str] = Counter()
    for key in sorted(members, key=lambda key: key[0]):
        nodes, (_, backend, label, *_) = members[key], key
        uses[label] += 1
        read = dict.fromkeys(name for node in nodes for name in node.sources)
        islands.append(
            Island(
                name=label if uses[label] == 1 else f"{label}#{uses[label]}",
                backend=backend,
                nodes=tuple(nodes),
                inputs=tuple(n for n in read if place.get(n) != key and n not in graph.constants),
                outputs=tuple(name for node in nodes for name in node.outputs if name in crossing),
            )
        )
    notes = [
        f"island {quote(i.name)} on {i.backend} has {len(i.nodes)} node{'s' * (len(i.nodes) > 1)}"
        for i in islands
    ]
    return graph.after("form_islands", *notes, islands=tuple(islands))


def divide_island(island: Island, graph: IR, label: Callable[[Node], str]) -> list[Island]:
    """The island's nodes grouped by their labels, in an order in which the groups can run."""
    original = {node.name: node for node in island.nodes}
    nodes = tuple(replace(n, island=label(n), backend=island.backend) for n in island.nodes)
    inner = replace(graph, nodes=nodes, outputs={name: name for name in island.outputs})
    return [
        replace(part, nodes=tuple(original[node.name] for node in part.nodes))
        for part in form_islands(inner).islands
    ]


def _label(node: Node, resident: Collection[str]) -> str:
    tag = node.fused_with if node.network is None else node.network.tag
    if node.backend in resident:  # What passes between its networks stays on the device.
        tag = None
    return str(node.island or tag or node.path or node.backend)
