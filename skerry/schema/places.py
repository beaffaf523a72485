"""Lines and zones as users give them, in pixels or in fractions of the image."""

from collections.abc import Sequence
from typing import Annotated, Literal, TypeAlias

from pydantic import AfterValidator, Field

Point: TypeAlias = tuple[float, float]
Anchor: TypeAlias = Literal["center", "bottom"]

_MOST_CORNERS = 1000
_FAR = 2**24


def are_fractions(points: Sequence[Sequence[float]]) -> bool:
    """A line may reach past the image's edge, and none is meant to be two pixels long."""
    return all(-1 <= number <= 2 for point in points for number in point)


def in_pixels(points: Sequence[Sequence[float]], size: tuple[int, int]) -> list[Point]:
    """`size` is the image's width and height."""
    across, down = size if are_fractions(points) else (1, 1)
    return [(x * across, y * down) for x, y in points]


def anchor_of(box: Sequence[float], anchor: Anchor) -> Point:
    """The point that stands for a box."""
    x, y, width, height = box
    return x + width / 2, y + (height if anchor == "bottom" else height / 2)


def leftness(start: Point, end: Point, point: Point) -> float:
    """Above 0 on the left hand of someone who walks from `start` to `end`, where y points down.

    It is the point's distance from their line, times the distance between them.
    """
    return (end[1] - start[1]) * (point[0] - start[0]) - (end[0] - start[0]) * (point[1] - start[1])


def separates(start: Point, end: Point, one: Point, other: Point) -> bool:
    """Whether two points lie on different sides of the endless line through `start` and `end`."""
    return leftness(start, end, one) * leftness(start, end, other) < 0


def _of_one_unit(points: tuple[Point, ...]) -> tuple[Point, ...]:
    numbers = [number for point in points for number in point]
    # A drawing tool may give 0.5 pixels, but only in passing: not as each x or as each y.
    for axis in (numbers[::2], numbers[1::2]):
        small = all(0 <= number <= 1 for number in axis) and any(n % 1 for n in axis)
        if small and not are_fractions(points):
            raise ValueError("mixes fractions and pixels. Give all from 0 to 1, or all in pixels")
    return points


def _line(points: tuple[Point, ...]) -> tuple[Point, ...]:
    if len(points) != 2:
        raise ValueError(f"must be two points, as in [[0, 300], [768, 300]], got {len(points)}")
    if points[0] == points[1]:
        raise ValueError("must be two different points")
    return _of_one_unit(points)


def _zone(points: tuple[Point, ...]) -> tuple[Point, ...]:
    if not 3 <= len(points) <= _MOST_CORNERS:
        raise ValueError(
            f"must have 3 to {_MOST_CORNERS:,} corners, as in [[10, 10], [200, 10], [200, 150]], "
            f"got {len(points):,}"
        )
    other = next((point for point in points if point != points[0]), points[0])
    if all(abs(leftness(points[0], other, point)) < 1e-12 for point in points):
        raise ValueError("has no area, since its corners lie on one line")
    edges = list(zip(points, (*points[1:], points[0]), strict=True))
    for n, (a, b) in enumerate(edges):
        for c, d in edges[:n]:
            if separates(a, b, c, d) and separates(c, d, a, b):
                raise ValueError("has edges that cross. Give its corners in their order around it")
    return _of_one_unit(points)


_Coordinate = Annotated[float, Field(ge=-_FAR, le=_FAR)]
_Points = tuple[tuple[_Coordinate, _Coordinate], ...]
Line = Annotated[_Points, AfterValidator(_line)]
Zone = Annotated[_Points, AfterValidator(_zone)]


def _name(name: str) -> str:
    if not (name.strip() and len(name) <= 100 and name.isprintable()):
        raise ValueError("a name must be 1 to 100 printable characters")
    return name


PlaceName = Annotated[str, AfterValidator(_name)]
Patience = Annotated[float, Field(ge=0, le=60)]
PATIENCE = 2.0
