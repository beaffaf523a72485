"""A plan in Graphviz's language."""

from collections import defaultdict
from collections.abc import Iterable

from skerry.worker.graph.ir.graph import IR
from skerry.worker.graph.viz.diagram import diagram_of, tint

_STYLES = {
    "input": "rounded,filled",
    "constant": "dashed,filled",
    "node": "filled",
    "output": "rounded,filled,bold",
}
# Graphviz reads escapes such as \N, and HTML's entities, even in a quoted label.
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})


def as_dot(plan: IR) -> str:
    diagram = diagram_of(plan)
    members: defaultdict[int | None, list[str]] = defaultdict(list)
    for index, box in enumerate(diagram.boxes):
        members[box.island].append(f'n{index} [{_label(box.lines)}, style="{_STYLES[box.role]}"]')
    lines = [
        'graph [fontname="Helvetica", fontsize=10, labeljust=l]',
        'node [fontname="Helvetica", fontsize=11, shape=box, fillcolor=white]',
        *members[None],
    ]
    for index, title in enumerate(diagram.islands):
        inside = [_label([title]), f'bgcolor="{tint(index)}"', *members[index]]
        lines += [f"subgraph cluster_{index} {{", *(f"  {line}" for line in inside), "}"]
    lines += [f"n{arrow.tail} -> n{arrow.head}" for arrow in diagram.arrows]
    lines.append(_label(diagram.journal))  # Last, or the clusters would inherit it.
    return "digraph {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def _label(lines: Iterable[str]) -> str:
    # One string a line, since Graphviz limits a string's length.
    return "label=" + " + ".join(f'"{line.translate(_ESCAPES)}\\l"' for line in lines)
