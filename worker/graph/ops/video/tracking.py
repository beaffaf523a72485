"""Ops that follow objects through a video, and count them at lines and zones."""

from typing import Annotated

from skerry.schema.places import PATIENCE, Anchor, Line, Patience, PlaceName, Zone
from skerry.worker.graph.ir.registry import Inputs, Params, op
from skerry.worker.graph.ir.traits import Ahead, Traits
from skerry.worker.graph.ir.values import Array, Call, Floats, Ints, Rects, Strings, Value
from skerry.worker.graph.ops.networks.regions import require_in_step

Events = Annotated[Array, "event"]


def frames_held(patience: float) -> Ahead:
    """A second more than a track may be missing, so that its last frame is still at hand."""
    return Ahead(seconds=patience + 1)


def _held(params: Params) -> Ahead:
    return frames_held(params.get("patience", PATIENCE))


def _is_of_labels(call: Call, index: int) -> bool:
    """Whether that result holds labels, by its op's word or by that of what it passes on."""
    traits, roles = call.op.traits, call.op.roles
    if index < len(roles) or traits.names_classes:
        return bool(traits.names_classes or roles[index] == "labels")
    if traits.carries is None and not traits.identity:
        return False
    origin = getattr(call.arguments[(traits.carries or 0) + index], "origin", None)
    return isinstance(origin, tuple) and _is_of_labels(*origin)


def _classes_of(boxes: Value | None) -> Value | None:
    """Those that the op which made the boxes gave with them."""
    if boxes is None or not isinstance(boxes.origin, tuple):
        return None
    call = boxes.origin[0]
    if call.op.traits.same_boxes or call.op.traits.identity:
        return _classes_of(call.arguments[0])
    if call.op.roles.count("boxes") > 1:
        return None
    for index, kind in enumerate(call.op.kinds_of_results(call.arguments, call.results)):
        fits = Array(of="int").admits(kind) or Array(of="string").admits(kind)
        if fits and _is_of_labels(call, index):
            classes: Value = kind.coming_from((call, index))
            return classes
    return None


def _with_classes(inputs: Inputs) -> Inputs:
    classes = _classes_of(inputs[0]) if len(inputs) == 2 else None
    return inputs if classes is None else (*inputs, classes)


def _in_step(*arrays: Array | None) -> None:
    require_in_step(*(array for array in arrays if array is not None))


@op("track", roles="tracks", stateful=True)
@Traits(completes=_with_classes)
def track(
    boxes: Rects,
    scores: Floats,
    labels: Ints | Strings | None = None,
    *,
    threshold: float = 0.5,
    patience: Patience = PATIENCE,
    alike: tuple[int | str, ...] = (),
) -> Ints:
    """The number of each box's object: from 1 in each source, and 0 while it has none yet.

    A box with a score below `threshold` can continue a track, but starts none. A new object gets
    its number with its second box, or at once in a source's first frame and where frames are more
    than 0.15 s apart. It keeps it while it is hidden for up to `patience` seconds. Boxes of
    different `labels` never share a track, unless both are among `alike`. By default, the labels
    are the classes that came with the boxes. A frame whose boxes are null was not observed, and
    ends no track.
    """
    _in_step(boxes, scores, labels)
    return Array(of="int", length=boxes.length)


@op("line_events", roles="events", stateful=True, looks_ahead=_held)
def line_events(
    boxes: Rects,
    tracks: Ints,
    labels: Ints | Strings | None = None,
    *,
    name: PlaceName,
    line: Line,
    anchor: Anchor = "center",
) -> Events:
    """An event for each track that crosses the `line` between two points, in pixels or fractions.

    It is "forward" from the left hand to the right hand of someone who walks along the line on the
    picture, from its first point to its second, and else "backward". The box's `anchor` is what
    crosses: its center, or the middle of its bottom edge. Once it has, it must get clear of the
    line by a third of its size to count again. The op looks 3 seconds ahead, to put the event on
    the first frame that shows the object across.
    """
    _in_step(boxes, tracks, labels)
    return Array(of="event")


@op("zone_events", roles="events", stateful=True, looks_ahead=_held)
def zone_events(
    boxes: Rects,
    tracks: Ints,
    labels: Ints | Strings | None = None,
    *,
    name: PlaceName,
    zone: Zone,
    anchor: Anchor = "center",
    patience: Patience = PATIENCE,
) -> Events:
    """Events for tracks that "enter" and "leave" the polygon `zone`, in pixels or fractions.

    A "leave" has the `dwell`, in seconds. It stands once the box's `anchor` is clear of the zone by
    a third of the box's size. A track that starts inside enters, and one that goes missing there
    for `patience` seconds leaves where it was last seen. One that is inside when the source ends
    has not left. The op looks ahead by a second more than `patience`.
    """
    _in_step(boxes, tracks, labels)
    return Array(of="event")


@op("join_events", roles="events")
def join_events(*events: Events) -> Events:
    """The events of several lines and zones as one array, in their order."""
    return Array(of="event")
