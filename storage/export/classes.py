"""What COCO and YOLO share: the images with their boxes, each with the number of its class."""

import re
from collections.abc import Iterator
from typing import Any

from skerry._internal.validation import quote
from skerry.errors import UsageError
from skerry.schema.detections import detections
from skerry.storage.export.selection import ClassList, Row, Selection
from skerry.storage.results import result_index

UNLABELLED = "object"
_INDEX = re.compile(r"0|[1-9][0-9]{0,4}")


class Classes:
    """A class's number is its place in the graph's list, whatever the job happened to find.

    Where sets of boxes have different lists, each list follows the one before. Labels that are on
    no list come last, sorted, unless they are a model's own numbers.
    """

    def __init__(self, selection: Selection, first: int) -> None:
        """`first` is the first number for a job that has neither a list nor numbers."""
        self._selection, self._first = selection, first
        self.names: dict[int, str] = {}
        self._lists: dict[str, ClassList] = {}
        self._starts: dict[tuple[str, ...], int] = {}
        self._places: dict[tuple[str, ...], dict[str, list[int]]] = {}
        self._unlisted: dict[str, int] = {}
        known, seen = selection.class_lists(), _labels_of(selection)
        for output, role in selection.job.roles.items():
            if role == "labels" and output in known:
                self._add_list(output, known[output], seen)
        others = seen.difference(self.names.values())
        if not self.names and all(map(_INDEX.fullmatch, others)):
            self._unlisted = {name: int(name) for name in sorted(others, key=int)}
            self.names = {number: name for name, number in self._unlisted.items()}
        for name in sorted(others):
            self._unlisted_number(name)

    def of(self, row: Row) -> Iterator[dict[str, Any]]:
        """The row's boxes that the filter keeps, each with its `class`."""
        outputs, roles = dict(row["outputs"] or {}), self._selection.job.roles
        for output, known in self._lists.items():
            numbers = (row["outputs"] or {}).get(known.numbers)
            outputs[output] = self._numbered(output, outputs.get(output), numbers)
        # The same reading twice, so each label meets the box that it has in the row.
        named = detections(row["outputs"], roles)
        numbered = detections(outputs, roles) if self._lists else named
        for one, twin in zip(named, numbered, strict=True):
            if one["box"] and self._selection.filter.keeps(one):
                listed = isinstance(label := twin["label"], _Listed)
                number = int(label or 0) if listed else self._unlisted_number(one["label"])
                yield {**one, "class": number}

    def _add_list(self, output: str, known: ClassList, seen: set[str]) -> None:
        self._lists[output] = known
        if known.names not in self._starts:
            self._starts[known.names] = start = len(self.names)
            self.names |= dict(enumerate(known.names, start))
            places = self._places[known.names] = {}
            for place, name in enumerate(known.names):
                places.setdefault(name, []).append(place)
        if known.numbers is None:
            for name in sorted(seen.intersection(known.names)):
                self._place_of(output, name)

    def _numbered(self, output: str, labels: Any, numbers: Any) -> Any:
        if isinstance(labels, list):
            numbers = numbers if isinstance(numbers, list) else [None] * len(labels)
            return [self._numbered(output, *pair) for pair in zip(labels, numbers, strict=True)]
        if labels in (None, "", -1):
            return labels
        place = self._place_of(output, labels) if numbers is None else numbers
        return _Listed(self._starts[self._lists[output].names] + place)

    def _place_of(self, output: str, name: str) -> int:
        first, *others = self._places[self._lists[output].names][name]
        if others:
            raise UsageError(
                f"classes {first} and {others[0]} are both called {quote(name)}, and the output "
                f"{quote(output)} does not tell which a box is. Add the class numbers to the "
                "graph's outputs or rename one class, and run the job again"
            )
        return first

    def _unlisted_number(self, label: str | None) -> int:
        name = UNLABELLED if label is None else label
        if name not in self._unlisted:
            self._unlisted[name] = max(self.names, default=self._first - 1) + 1
            self.names[self._unlisted[name]] = name
        return self._unlisted[name]


class _Listed(str):
    """A class's number, in the place of its label."""


def _labels_of(selection: Selection) -> set[str]:
    """All of the job's, so that a filter changes no number."""
    return result_index.labels(selection.database, selection.job.id)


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
