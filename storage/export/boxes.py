"""What COCO and YOLO share: the images with their boxes."""

from collections.abc import Iterator
from typing import Any

from skerry.errors import UsageError
from skerry.storage.export.classes import Classes
from skerry.storage.export.selection import Row, Selection


def images(selection: Selection, classes: Classes) -> Iterator[tuple[Row, list[dict[str, Any]]]]:
    """A failed item is left out: with no boxes, it would pass for an image of nothing."""
    for row in selection.rows():
        if row["status"] != "ok":
            continue
        if not (row["width"] and row["height"]):
            raise UsageError(
                f"{row['source']} is not a picture, so its boxes have no frame. "
                "Export JSON Lines, CSV or Parquet"
            )
        yield row, list(classes.of(row))
