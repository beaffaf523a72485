"""Places boxes in rows, so that every arrow points down and passes between the boxes.

No library fits: Graphviz is a system program, and fast-sugiyama takes no sizes for its nodes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean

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
