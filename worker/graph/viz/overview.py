"""An SVG of a graph or a plan that stays small and quick to make, however large the graph is."""

from dataclasses import replace

from skerry.worker.graph.ir.graph import IR
from skerry.worker.graph.viz.diagram import (
    Arrow,
    Box,
    Diagram,
    diagram_of,
    shortened,
    title_of,
)
from skerry.worker.graph.viz.svg import draw

MAX_BOXES, MAX_ARROWS = 300, 600
_MAX_LINES, _MAX_LETTERS = 12, 200


def overview(plan: IR) -> str:
    """Every node if there are few, else a box for each island, else only the counts."""
    boxes = sum(map(len, (plan.inputs, plan.constants, plan.nodes, plan.outputs)))
    arrows = len(plan.outputs) + sum(len(node.inputs) for node in plan.nodes)
    if boxes <= MAX_BOXES and arrows <= MAX_ARROWS:
        return draw(_trimmed(diagram_of(replace(plan, journal=()))))
    if 0 < len(plan.islands) <= MAX_BOXES and len((few := _by_island(plan)).arrows) <= MAX_ARROWS:
        return draw(_trimmed(few))
    islands = f" in {len(plan.islands):,} islands" if plan.islands else ""
    return notice("Too large to draw", f"{len(plan.nodes):,} nodes{islands}")


def notice(*lines: str) -> str:
    return draw(Diagram([Box("constant", lines)], [], [], []))


def _by_island(plan: IR) -> Diagram:
    makers = {name: index for index, island in enumerate(plan.islands) for name in island.outputs}
    boxes, arrows = [], []
    for index, island in enumerate(plan.islands):
        count = f"{len(island.nodes):,} node{'s' * (len(island.nodes) > 1)}"
        boxes.append(Box("node", (title_of(island), count), index))
        tails = sorted({makers[name] for name in island.inputs if name in makers})
        arrows += [Arrow(tail, index, 0.5, 0.5) for tail in tails]
    return Diagram(boxes, arrows, [], [])


def _trimmed(diagram: Diagram) -> Diagram:
    boxes = [
        replace(box, lines=tuple(shortened(line, _MAX_LETTERS) for line in box.lines[:_MAX_LINES]))
        for box in diagram.boxes
    ]
    islands = [shortened(title, _MAX_LETTERS) for title in diagram.islands]
    return replace(diagram, boxes=boxes, islands=islands)
