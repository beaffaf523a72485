"""Works out what must hold for each node to run: its own `when`, and those of all that feed it."""

from collections.abc import Collection
from dataclasses import replace

from skerry._internal.validation import quote
from skerry.worker.graph.ir.graph import IR, Guard


def resolve_guards(graph: IR, nullable: Collection[str] = ()) -> IR:
    """Give each node its guards. Nodes with the same guards run, or are skipped, together.

    `nullable` are the inputs that may be null, as they come from an earlier stage.
    """
    if not nullable and not any(node.when or node.traits.gives_null for node in graph.nodes):
        return graph
    null_unless: dict[str | None, frozenset[Guard]] = {}
    null_unless |= {name: frozenset([Guard(name, condition=False)]) for name in nullable}
    depths: dict[str, int] = {}  # Within how many loops each value lives.
    nodes = []
    for node in graph.nodes:
        traits = node.traits
        needed = [name for port, name in enumerate(node.inputs) if port not in traits.takes_null]
        inherited = (null_unless.get(name, ()) for name in (*needed, *node.when))
        guards = frozenset(Guard(name, condition=True) for name in node.when).union(*inherited)
        nodes.append(replace(node, guards=guards))
        depth = len(node.loops) - (traits.loop == "closes")
        # A region that is skipped adds nothing to what is gathered, and makes none of it null.
        passed = frozenset(guard for guard in guards if depths.get(guard.value, 0) <= depth)
        for index, name in enumerate(node.outputs):
            own = [Guard(name, condition=False)] if index in traits.gives_null else []
            null_unless[name], depths[name] = passed.union(own), depth
    conditions = dict.fromkeys(name for node in nodes for name in node.when)
    notes = [f"some nodes run only where {quote(name)} holds" for name in conditions]
    return graph.after("resolve_guards", *notes, nodes=tuple(nodes))
