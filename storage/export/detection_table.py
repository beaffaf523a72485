"""A task's results with a row for each detection, in columns that a spreadsheet can sort."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

from skerry.schema.detections import extra_keys
from skerry.schema.events import has_events
from skerry.storage.export.selection import Row
from skerry.storage.export.table import OWN, Table

_ITEM = ("source", "frame", "time")
_BOX = ("x", "y", "width", "height")
_OUTCOME = {"width": "image_width", "height": "image_height", "status": "status", "error": "error"}


@dataclass(frozen=True)
class DetectionTable:
    """An item that failed, or on which nothing was found, keeps one row with empty cells.

    Events stand beside their track's box. Those of a track that has none there get a row.
    """

    items: Table
    box: tuple[str, ...]
    extras: list[str]

    @classmethod
    def of(cls, items: Table) -> Self:
        """With boxes, the detections say all that the outputs do. Else, the lesser labels stay."""
        roles = items.selection.job.roles
        if "boxes" not in roles.values():
            return cls(items, (), [])
        others = [name for name in items.outputs if name not in roles]
        return cls(
            replace(items, outputs=others), _BOX, extra_keys(roles) + ["events"] * has_events(roles)
        )

    def headings(self) -> list[str]:
        own = [*_ITEM, "label", "score", *self.box, *self.extras, *_OUTCOME.values()]
        further = self.items.headings()[len(OWN) :]
        taken = {heading.casefold() for heading in (*own, *further)}
        for n, heading in enumerate(further):
            if heading.casefold() in own:
                while further[n].casefold() in taken:
                    further[n] = f"columns.{further[n]}"
        return own + further

    def records(self) -> Iterator[list[Any]]:
        keeps, no_box = self.items.selection.filter.keeps, [None] * len(self.box)
        rows = map(_with_events, self.items.selection.rows())
        items = replace(self.items, selection=replace(self.items.selection, snapshot=rows))
        for cells in items.records():
            item = dict(zip(OWN, cells, strict=False))
            nothing: dict[str, Any] = {}
            for found in list(filter(keeps, item["detections"])) or [nothing]:
                yield [
                    *map(item.get, _ITEM),
                    found.get("label"),
                    found.get("score"),
                    *(found.get("box") or no_box),
                    *map(found.get, self.extras),
                    *map(item.get, _OUTCOME),
                    *cells[len(OWN) :],
                ]


def _with_events(row: Row) -> Row:
    """A track's events are one text, such as "gate forward; door leave 2.5 s"."""
    if not row.get("events"):
        return row
    listed = [dict(one) for one in row["detections"]]
    by_track = {one.get("track"): one for one in listed}
    for event in row["events"]:
        if (track := event["track"]) not in by_track:
            by_track[track] = {"label": event["label"], "score": None, "track": track}
            listed.append(by_track[track])
        dwell = "" if event["dwell"] is None else f" {event['dwell']} s"
        said = by_track[track].get("events"), f"{event['name']} {event['kind']}{dwell}"
        by_track[track]["events"] = "; ".join(filter(None, said))
    return row | {"detections": listed}
