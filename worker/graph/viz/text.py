"""A plan as lines of text."""

from collections.abc import Iterable, Iterator, Sequence

from skerry.worker.graph.ir.graph import IR, Node
from skerry.worker.graph.viz.diagram import journal_of, printable, settings_of, title_of

Row = tuple[str, str, str]  # A value's name, its shape, and where it comes from.
_WIDEST_COLUMN = 44  # One long name should not push every row aside.


def shapes_as_text(plan: IR) -> str:
    return _table(plan, [("nodes", list(_rows(plan, plan.nodes)))])


def as_text(plan: IR) -> str:
    islands = [(title_of(island), list(_rows(plan, island.nodes))) for island in plan.islands]
    return _table(plan, islands) + "journal\n" + "".join(f"  {n}\n" for n in journal_of(plan))


def _rows(plan: IR, nodes: Iterable[Node]) -> Iterator[Row]:
    for node in nodes:
        arguments = ["None" if name is None else name for name in node.inputs]
        call = f"{node.op}({', '.join([*arguments, *settings_of(node)])})"
        # Errors use the node's name, so show it where its results do not.
        call += "" if node.outputs[0] in (node.name, f"{node.name}.0") else f" in {node.name}"
        call += f" when {' and '.join(node.when)}" if node.when else ""
        for port, name in enumerate(node.outputs):
            yield name, str(plan.shapes[name]), "" if port else call


def _table(plan: IR, middle: Sequence[tuple[str, list[Row]]]) -> str:
    sections = [
        ("inputs", [(name, str(plan.shapes[name]), "") for name in plan.inputs]),
        ("constants", [(name, str(plan.shapes[name]), "") for name in plan.constants]),
        *middle,
        ("outputs", [(out, str(plan.shapes[name]), name) for out, name in plan.outputs.items()]),
    ]
    first, second = (
        min(max(len(row[column]) for _, rows in sections for row in rows), _WIDEST_COLUMN)
        for column in (0, 1)
    )
    lines = []
    for title, rows in sections:
        lines += [title] if rows else []
        lines += [f"  {name:{first}}  {shape:{second}}  {source}" for name, shape, source in rows]
    return "".join(f"{printable(line.rstrip())}\n" for line in lines)
