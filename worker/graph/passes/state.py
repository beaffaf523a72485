"""Refuses stateful nodes in places where they would not see a source's frames in order."""

from skerry.worker.graph.ir.graph import IR, MAIN, blaming
from skerry.worker.graph.ir.registry import require


def check_state(graph: IR) -> IR:
    """Needs each node's path and loops."""
    stateful = [node for node in graph.nodes if node.traits.stateful]
    for node in stateful:
        with blaming(node, graph):
            require(
                not node.loops,
                "it keeps state from frame to frame, so it cannot run on each region. "
                "Gather the regions first",
            )
            require(
                node.path == MAIN or not node.traits.looks_ahead,
                "it looks ahead, which a branch that may lag cannot do. Leave out desync",
            )
            require(
                node.sources,
                "it keeps state from frame to frame, so it needs an input. Give it the frame_index",
            )
    notes = [f"{node} keeps state, and sees each source's frames in order" for node in stateful]
    return graph.after("check_state", *notes)
