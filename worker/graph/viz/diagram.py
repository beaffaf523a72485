"""A plan as boxes and arrows, which is all that a picture's format needs to know."""

import json
from dataclasses import dataclass
from typing import Literal, NamedTuple

from skerry.worker.graph.ir.graph import IR, Island, Node

_TINTS = ("#dbeafe", "#fde9c8", "#d9f2dc", "#f3dcf5", "#fbdcdc", "#d5f1f0", "#eeeec6")


@dataclass(frozen=True)
class Box:
    role: Literal["input", "constant", "node", "output"]
    lines: tuple[str, ...]  # The first is its name.
    island: int | None = None


class Arrow(NamedTuple):
    """From one box to a later one. The shares say where along each box's side it attaches."""

    tail: int
    head: int
    tail_share: float
    head_share: float


@dataclass(frozen=True)
class Diagram:
    boxes: list[Box]
    arrows: list[Arrow]
    islands: list[str]
    journal: list[str]


def printable(text: str) -> str:
    """Spell out what a terminal would obey, or XML would refuse."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit - 3]}..."


def tint(island: int | None) -> str:
    return "#ffffff" if island is None else _TINTS[island % len(_TINTS)]


def title_of(island: Island) -> str:
    return printable(f"island {island.name} on {island.backend}")


def journal_of(plan: IR) -> list[str]:
    return [printable(f"{note.step}: {note.text}") for note in plan.journal]


def settings_of(node: Node) -> list[str]:
    """The node's network, and each parameter that is not at its default."""
    network = node.network if node.restored else None
    return [
        f"{name}={shortened(json.dumps(value, ensure_ascii=False, default=str), 40)}"
        for name, given in node.params.items()
        for value in [given.tag if given is network and given is not None else given]
        if node.restored is None or value != node.rule.signature.params[name][1]
    ]


def diagram_of(plan: IR) -> Diagram:
    """A graph that is not compiled will do too, and has neither shapes nor islands."""
    boxes: list[Box] = []
    arrows: list[Arrow] = []
    makers: dict[str, tuple[int, float]] = {}

    def add(box: Box, reads: list[str], makes: tuple[str, ...]) -> None:
        for port, name in enumerate(reads, 1):
            tail, share = makers[name]
            arrows.append(Arrow(tail, len(boxes), share, port / (len(reads) + 1)))
        for port, name in enumerate(makes, 1):
            makers[name] = (len(boxes), port / (len(makes) + 1))
        boxes.append(Box(box.role, tuple(map(printable, box.lines)), box.island))

    def shape(name: str) -> list[str]:
        return [str(plan.shapes[name])] if name in plan.shapes else []

    for name in plan.inputs:
        add(Box("input", (name, *shape(name))), [], (name,))
    for name in plan.constants:
        add(Box("constant", (name, *shape(name))), [], (name,))
    placed = {node: index for index, island in enumerate(plan.islands) for node in island.nodes}
    for node in placed or plan.nodes:
        title = node.name if node.name == node.op else f"{node.name} ({node.op})"
        results = [f"\u2192 {text}" for name in node.outputs for text in shape(name)]
        box = Box("node", (title, *settings_of(node), *results), placed.get(node))
        add(box, node.reads, node.outputs)
    for output, name in plan.outputs.items():
        add(Box("output", (output, *shape(name))), [name], ())
    return Diagram(boxes, arrows, list(map(title_of, plan.islands)), journal_of(plan))
