"""What happened at a line or a zone: an event's form, and how a row's events are read."""

import math
import operator
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias, get_args

from typing_extensions import TypedDict  # Pydantic refuses that of `typing` before Python 3.12.

from skerry.schema.detections import Detection

Kind: TypeAlias = Literal["forward", "backward", "enter", "leave"]
KINDS: tuple[Kind, ...] = get_args(Kind)


class Event(TypedDict):
    """A track crossed the line of this `name`, or entered or left the zone.

    `kind` is "forward" or "backward" for a line, and "enter" or "leave" for a zone. "forward" goes
    from the left hand to the right hand of someone who walks along the line on the picture, from
    its first point to its second. Only "leave" has a `dwell`: the seconds spent in the zone.
    """

    name: str
    track: int
    label: str | None
    kind: Kind
    dwell: float | None


def read_event(data: Any) -> Event:
    """An event with all its keys. TypeError if the data is none."""
    match data:
        case {"name": str(name), "track": track, "kind": str(kind)} if kind in KINDS:
            label, dwell = data.get("label"), data.get("dwell")
            dwell = None if dwell is None else dwell + 0.0
            if isinstance(label, str | None) and math.isfinite(dwell or 0):
                return {
                    "name": name,
                    "track": operator.index(track),
                    "label": label or None,
                    "kind": kind,
                    "dwell": None if dwell is None else float(dwell),
                }
    raise TypeError


def has_events(roles: Mapping[str, str]) -> bool:
    return "events" in roles.values()


def events(
    outputs: Mapping[str, Any] | None, roles: Mapping[str, str], found: Sequence[Detection]
) -> list[Event]:
    """Those of all outputs with the role, in their order. Whatever is no event is passed over.

    An event with no label of its own takes that of its track's box among `found`.
    """
    read = []
    for name, role in roles.items():
        listed = outputs.get(name) if outputs and role == "events" else None
        for data in listed if isinstance(listed, list | tuple) else ():
            try:
                event = read_event(data)
            except (TypeError, OverflowError):
                continue
            labels = (one["label"] for one in found if one.get("track") == event["track"])
            event["label"] = event["label"] or next(labels, None)
            read.append(event)
    return read
