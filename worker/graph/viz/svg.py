"""A plan as one `<svg>` element. It has no ids, scripts or style sheet, so a page can embed it."""

from html import escape
from unicodedata import east_asian_width

from skerry.worker.graph.ir.graph import IR
from skerry.worker.graph.viz.diagram import Arrow, Box, Diagram, diagram_of, shortened, tint
from skerry.worker.graph.viz.layout import Place, lay_out

# The font is monospaced, so that a line's width is known without measuring it.
_LETTER, _LINE, _PADDING, _MARGIN = 7.3, 16, 8, 16
_INK = "#334155"
_OUTLINES = {
    "input": 'rx="14"',
    "constant": 'stroke-dasharray="4 3"',
    "node": 'rx="3"',
    "output": 'rx="14" stroke-width="2"',
}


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
