"""Gives the streaming ops their meaning: a frame's index and time, and branches that may lag."""

from collections.abc import Mapping
from dataclasses import replace

from skerry._internal.validation import quote
from skerry.errors import GraphError
from skerry.worker.graph.ir.graph import IR, MAIN, Node, blaming
from skerry.worker.graph.ir.values import Opaque

# The ops that read a frame's stamp, and the hidden input through which the executor supplies it.
STAMPS = {"frame_index": ("(frame index)", "int"), "frame_time": ("(frame time)", "float")}


def resolve_intrinsics(graph: IR) -> IR:
    """Put each node on its path, and wire the stamp to the ops that ask for it."""
    paths = dict.fromkeys(graph.inputs, MAIN)  # What comes only from constants is on no path.
    inputs, branches, nodes = dict(graph.inputs), dict(graph.branches), []
    for node in graph.nodes:
        with blaming(node, graph):
            path = _path_of(node, paths, branches)
        if path is not None:
            paths.update(dict.fromkeys(node.outputs, path))
        if node.op in STAMPS:
            name, element = STAMPS[node.op]
            inputs[name] = Opaque(of=element)
            node = replace(node, inputs=(name,))
        nodes.append(replace(node, path=path) if path else node)
    notes = [f"the branch {quote(name)} may lag" for name in branches]
    return graph.after(
        "resolve_intrinsics", *notes, inputs=inputs, branches=branches, nodes=tuple(nodes)
    )


def _path_of(node: Node, paths: Mapping[str, str], branches: dict[str, int]) -> str | None:
    # A branch has the main path's values of its own frame, so it may obey a condition from there.
    conditions = {paths[name] for name in node.when if name in paths}
    fed = {paths[name] for name in node.sources if name in paths}
    arriving = sorted(fed | (conditions - {MAIN}) or conditions)
    if len(arriving) > 1:
        raise GraphError(
            f"it joins {_words(arriving[0])} and {_words(arriving[1])}, which may be on different "
            "frames. Pass all that a branch needs through desync, under one `branch` name"
        )
    if node.op != "desync":
        return arriving[0] if arriving else MAIN if node.op in STAMPS else None
    if arriving and arriving != [MAIN]:
        raise GraphError(f"it is on {_words(arriving[0])} already, and branches do not nest")
    branch: str = node.params["branch"] or node.name
    if branches.setdefault(branch, node.params["every"]) != node.params["every"]:
        raise GraphError(f"every must be the same wherever {_words(branch)} starts")
    return branch


def _words(path: str) -> str:
    return "the main path" if path == MAIN else f"the branch {quote(path)}"
