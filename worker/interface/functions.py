"""Hands the user's functions to the child processes of a local run. It loads nothing by itself."""

from pathlib import Path


def pack_functions(document: str, path: Path) -> bool:
    """Write the code of a graph's own ops, as this process has it. False if it has none.

    Raises:
        GraphError: A function uses something that cannot be sent to another process.
    """
    from skerry.worker.graph.serde import json_format

    nodes = [node for node in json_format.loads(document.encode()).nodes if node.plugin]
    if not nodes:
        return False
    from skerry.worker.plugins.packing import pack

    return pack(nodes, path)


def load_functions(path: Path) -> None:
    """Declare what a parent packed. A failure is raised later, when a graph is compiled."""
    from skerry.worker.plugins.packing import load

    load(path)
