"""A plan as one `<svg>` element. It has no ids, scripts or style sheet, so a page can embed it.

Boxes stand in rows, so that every arrow points down and passes between them.
No library fits: Graphviz is a system program, and fast-sugiyama takes no sizes for its nodes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from html import escape
from itertools import pairwise
from statistics import fmean
from unicodedata import east_asian_width

from skerry.worker.graph.ir.graph import IR
from skerry.worker.graph.viz.diagram import Arrow, Box, Diagram, diagram_of, shortened, tint

# The font is monospaced, so that a line's width is known without measuring it.
_LETTER, _LINE, _PADDING, _MARGIN = 7.3, 16, 8, 16
_INK = "#334155"
_OUTLINES = {
    "input": 'rx="14"',
    "constant": 'stroke-dasharray="4 3"',
    "node": 'rx="3"',
    "output": 'rx="14" stroke-width="2"',
}
_GAP, _ROW_GAP = 20, 44
# An arrow takes a lane in each row that it passes. Beyond so many lanes, arrows go straight.
_MAX_LANES = 20_000


@dataclass(eq=False)
class Place:
    width: float
    height: float
    row: int = 0
    x: float = 0  # Of the centre.
    top: float = 0
    floor: float = 0  # Where its row ends.
    above: list["Place"] = field(default_factory=list, repr=False)
    below: list["Place"] = field(default_factory=list, repr=False)


def as_svg(plan: IR) -> str:
    return draw(diagram_of(plan))


def draw(diagram: Diagram) -> str:
    places, routes = lay_out(
        [_size(box) for box in diagram.boxes], [arrow[:2] for arrow in diagram.arrows]
    )
    parts = [
        _arrow(arrow, places[arrow.tail], lanes, places[arrow.head])
        for arrow, lanes in zip(diagram.arrows, routes, strict=True)
    ]
    parts += map(_box, diagram.boxes, places)
    y = max(place.floor for place in places) + _LINE
    for index, title in enumerate(diagram.islands):
        swatch = f'<rect y="{y + 2:.0f}" width="12" height="12" fill="{tint(index)}"'
        parts += [f'{swatch} stroke="{_INK}"/>', _text(title, 20, y)]
        y += _LINE
    for note in diagram.journal:
        y += _LINE
        parts.append(_text(note, 0, y))
    edges = [place.x + place.width / 2 for route in (places, *routes) for place in route]
    edges += [20 + _width(line) for line in (*diagram.islands, *diagram.journal)]
    width, height = round(max(edges)) + 2 * _MARGIN, round(y) + _LINE + 2 * _MARGIN
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="monospace" font-size="12">\n'
        f'<rect width="{width}" height="{height}" fill="#ffffff"/>\n'
        f'<g transform="translate({_MARGIN} {_MARGIN})">\n' + "\n".join(parts) + "\n</g>\n</svg>\n"
    )


def _width(line: str) -> float:
    return _LETTER * sum(2 if east_asian_width(char) in "WF" else 1 for char in line)


def _shown(box: Box) -> list[str]:
    return [shortened(line, 48) for line in box.lines]


def _size(box: Box) -> tuple[float, float]:
    return max(map(_width, _shown(box))) + 2 * _PADDING, len(box.lines) * _LINE + 2 * _PADDING


def _text(line: str, x: float, top: float, *, bold: bool = False) -> str:
    weight = ' font-weight="bold"' if bold else ""
    return f'<text x="{x:.0f}" y="{top + 12:.0f}" fill="#0f172a"{weight}>{escape(line)}</text>'


def _box(box: Box, place: Place) -> str:
    left, whole = place.x - place.width / 2, escape("\n".join(box.lines))
    texts = (
        _text(line, left + _PADDING, place.top + _PADDING + index * _LINE, bold=not index)
        for index, line in enumerate(_shown(box))
    )
    return (
        f'<g class="{box.role}"><title>{whole}</title>'
        f'<rect x="{left:.0f}" y="{place.top:.0f}" width="{place.width:.0f}" '
        f'height="{place.height:.0f}" fill="{tint(box.island)}" stroke="{_INK}" '
        f"{_OUTLINES[box.role]}/>{''.join(texts)}</g>"
    )


def _arrow(arrow: Arrow, tail: Place, lanes: list[Place], head: Place) -> str:
    """It bends only between rows, where there is no box."""
    x, y = tail.x + (arrow.tail_share - 0.5) * tail.width, tail.floor
    path = f"M{x:.0f} {tail.top + tail.height:.0f} V{y:.0f}"
    stops = [(lane.x, lane.top, lane.floor) for lane in lanes]
    stops.append((head.x + (arrow.head_share - 0.5) * head.width, head.top - 7, head.top - 7))
    for to, top, floor in stops:
        middle = (y + top) / 2
        path += f" C{x:.0f} {middle:.0f} {to:.0f} {middle:.0f} {to:.0f} {top:.0f} V{floor:.0f}"
        x, y = to, floor
    return (
        f'<g class="arrow"><path d="{path}" fill="none" stroke="{_INK}"/>'
        f'<path d="M{x - 4:.0f} {y:.0f} h8 l-4 7 z" fill="{_INK}"/></g>'
    )


def lay_out(
    sizes: Sequence[tuple[float, float]], links: Sequence[tuple[int, int]]
) -> tuple[list[Place], list[list[Place]]]:
    """Each box's place, and the lanes that each link takes. Links come in their heads' order."""
    boxes = [Place(*size) for size in sizes]
    _assign_rows(boxes, links)
    routes, spare = [], _MAX_LANES
    for tail, head in links:
        passed = range(boxes[tail].row + 1, boxes[head].row)
        routes.append([Place(0, 0, row) for row in passed] if len(passed) <= spare else [])
        spare -= len(routes[-1])
        for upper, lower in pairwise([boxes[tail], *routes[-1], boxes[head]]):
            upper.below.append(lower)
            lower.above.append(upper)
    places = [*boxes, *(lane for route in routes for lane in route)]
    rows: list[list[Place]] = [[] for _ in range(max(box.row for box in boxes) + 1)]
    for place in places:
        rows[place.row].append(place)
    for downwards in (True, False, True, False, True):
        for row in rows if downwards else reversed(rows):
            _arrange(row, downwards)
    left, top = min(place.x - place.width / 2 for place in places), 0.0
    for row in rows:
        floor = top + max((place.height for place in row), default=0)
        for place in row:
            place.x, place.top, place.floor = place.x - left, top, floor
        top = floor + _ROW_GAP
    return boxes, routes


def _assign_rows(boxes: Sequence[Place], links: Sequence[tuple[int, int]]) -> None:
    """A box goes below all that it reads; one that reads nothing, just above its first reader."""
    for tail, head in links:
        boxes[head].row = max(boxes[head].row, boxes[tail].row + 1)
    first_reader: dict[int, int] = {}
    for tail, head in links:
        if boxes[tail].row == 0:
            first_reader[tail] = min(boxes[head].row, first_reader.get(tail, len(boxes)))
    for tail, row in first_reader.items():
        boxes[tail].row = row - 1


def _arrange(row: list[Place], downwards: bool) -> None:
    """Move each place towards its neighbours in the row before, which untangles the arrows."""
    for place in row:
        if neighbours := place.above if downwards else place.below:
            place.x = fmean(neighbour.x for neighbour in neighbours)
    row.sort(key=lambda place: place.x)
    wanted = sum(place.x for place in row)
    for left, right in pairwise(row):
        right.x = max(right.x, left.x + (left.width + right.width) / 2 + _GAP)
    pushed = sum(place.x for place in row) - wanted
    for place in row:
        place.x -= pushed / len(row)
