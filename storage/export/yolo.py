"""YOLO text: a file of boxes for each image, the names of the classes, and an index."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import yaml

from skerry._internal.zip_streams import Member
from skerry.storage.export import spreadsheet
from skerry.storage.export.classes import Classes, images
from skerry.storage.export.names import stem_of
from skerry.storage.export.selection import Selection


def members(selection: Selection) -> Iterator[Member]:
    classes = Classes(selection, first=0)
    with tempfile.NamedTemporaryFile() as index:
        index.write(spreadsheet.heading(["labels", "source", "frame"]))
        for row, detections in images(selection, classes):
            name = f"labels/{stem_of(row['source'], row['frame'])}.txt"
            lines = [
                f"{one['class']} {place}\n"
                for one in detections
                if (place := _normalised(one["box"], row["width"], row["height"]))
            ]
            index.write(spreadsheet.line([name, row["source"], row["frame"]]))
            yield name, "".join(lines).encode()
        index.flush()
        yield "sources.csv", Path(index.name)
    named = classes.names
    # Trainers refuse a gap in the numbers.
    names = {number: named.get(number, str(number)) for number in range(max(named, default=-1) + 1)}
    data = {"train": "images", "val": "images", "nc": len(names), "names": names}
    yield "data.yaml", yaml.safe_dump(data, sort_keys=False, allow_unicode=True).encode()


def _normalised(box: Sequence[float], width: int, height: int) -> str | None:
    """The centre and size of the part that is inside the image, if any is."""
    x, y, across, down = box
    left, right = max(x, 0) / width, min(x + across, width) / width
    top, bottom = max(y, 0) / height, min(y + down, height) / height
    if right <= left or bottom <= top:
        return None
    return (
        f"{(left + right) / 2:.6f} {(top + bottom) / 2:.6f} {right - left:.6f} {bottom - top:.6f}"
    )
