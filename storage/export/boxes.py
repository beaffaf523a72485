"""What COCO and YOLO share: the pictures with their boxes, and a number for each label."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from sqlalchemy import select

from skerry.errors import UsageError
from skerry.storage.export.selection import Row, Selection
from skerry.storage.tables import ResultCountRow

UNLABELLED = "object"
_INDEX = re.compile(r"0|[1-9][0-9]{0,4}")


def pictures(selection: Selection) -> Iterator[tuple[Row, list[dict[str, Any]]]]:
    """A failed item is left out: with no boxes, it would pass for a picture of nothing."""
    for row in selection.rows():
        if row["status"] != "ok":
            continue
        if not (row["width"] and row["height"]):
            raise UsageError(
                f"{row['source']} is not a picture, so its boxes have no frame. "
                "Export JSON Lines, CSV or Parquet"
            )
        yield row, [one for one in selection.detections(row) if one["box"]]


class Classes:
    """Numbered from all of a job's labels, so that a filter changes no number."""

    def __init__(self, labels: Iterable[str], first: int) -> None:
        names = sorted(labels)
        self._first = first
        if all(map(_INDEX.fullmatch, names)):  # A model's own class numbers are kept.
            self.numbers = {name: int(name) for name in sorted(names, key=int)}
        else:
            self.numbers = {name: number for number, name in enumerate(names, first)}

    def number(self, label: str | None) -> int:
        name = UNLABELLED if label is None else label
        if name not in self.numbers:  # It is UNLABELLED, or new in a running job.
            self.numbers[name] = max(self.numbers.values(), default=self._first - 1) + 1
        return self.numbers[name]


def classes_of(selection: Selection, first: int) -> Classes:
    counted = ResultCountRow.job_id == selection.job.id, ResultCountRow.kind == "label"
    with selection.database.read() as connection:
        return Classes(connection.scalars(select(ResultCountRow.name).where(*counted)), first)
