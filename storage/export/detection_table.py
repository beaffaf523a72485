"""A task's results with a row for each detection, in columns that a spreadsheet can sort."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

from skerry.schema.detections import extra_keys
from skerry.storage.export.table import OWN, Table

_ITEM = ("source", "frame", "time")
_BOX = ("x", "y", "width", "height")
_OUTCOME = {"width": "image_width", "height": "image_height", "status": "status", "error": "error"}


@dataclass(frozen=True)
class DetectionTable:
    """An item that failed, or on which nothing was found, keeps one row with empty cells."""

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
        return cls(replace(items, outputs=others), _BOX, extra_keys(roles))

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
        for cells in self.items.records():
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
