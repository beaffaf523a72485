"""What the annotated exports share: a process that draws, and a list of what it could not."""

import tempfile
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

from skerry.detections import Detection
from skerry.errors import UnavailableError
from skerry.export_formats import LEFT_OUT
from skerry.scheduler.pictures.orders import Annotated, Mask, Picture, Reading
from skerry.scheduler.pictures.processes import Child
from skerry.storage import origins
from skerry.storage.export import spreadsheet
from skerry.storage.export.selection import Row, Selection
from skerry.zip_streams import Member

AT_ONCE = 4  # Each holds a process, and one of the threads that the API's routes share.
SECONDS = 600  # For one item. The first frame of a video costs a pass over the whole file.

# With no boxes and no word, a failed item would pass for a picture of nothing.
_FAILED: Detection = {"label": "failed", "score": None, "box": None}
_places = threading.BoundedSemaphore(AT_ONCE)


class Annotator:
    def __init__(self, selection: Selection, child: Child) -> None:
        self._selection, self._child = selection, child
        self._reading = Reading.of(selection.database, selection.job.id, selection.reach)
        self._masks = [name for name, role in selection.job.roles.items() if role == "mask"]
        self._origin: origins.Origin | None = None

    def draw(self, row: Row, canvas: tuple[int, int] | None = None) -> bytes:
        selection, source, outputs = self._selection, row["source"], row["outputs"] or {}
        if self._origin is None or self._origin.source != source:
            self._origin = origins.of_source(selection.database, selection.job.id, source)
        picture = Picture.of(self._origin, self._reading, row["frame"], row["width"], row["height"])
        found: list[Any] = selection.detections(row)
        order = Annotated(
            replace(picture, side=max(canvas) if canvas else None),
            found if row["status"] == "ok" else [_FAILED],
            [Mask(name, outputs[name]) for name in self._masks if outputs.get(name)],
            canvas,
        )
        return self._child.ask(order, source)


@contextmanager
def annotator_for(selection: Selection) -> Iterator[Annotator]:
    if not _places.acquire(blocking=False):
        raise UnavailableError(f"{AT_ONCE} annotated exports are under way. Try again after one")
    try:
        with closing(Child(selection.artifacts.root, SECONDS)) as child:
            yield Annotator(selection, child)
    finally:
        _places.release()


class Contents:
    """An archive's lists of what it holds and what it lacks. They grow on the disk."""

    def __init__(self, held: IO[bytes], lacking: IO[bytes]) -> None:
        self._held, self._lacking = held, lacking
        held.write(spreadsheet.heading(["file", "source", "frame"]))

    def add(self, name: str, row: Row) -> None:
        self._held.write(spreadsheet.line([name, row["source"], row["frame"]]))

    def leave_out(self, row: Row, reason: str) -> None:
        if not self._lacking.tell():
            self._lacking.write(spreadsheet.heading(["source", "frame", "error"]))
        self._lacking.write(spreadsheet.line([row["source"], row["frame"], reason]))

    def members(self) -> Iterator[Member]:
        for name, file in (("sources.csv", self._held), (LEFT_OUT, self._lacking)):
            if file.tell():
                file.flush()
                yield name, Path(file.name)


@contextmanager
def listing_contents() -> Iterator[Contents]:
    with tempfile.NamedTemporaryFile() as held, tempfile.NamedTemporaryFile() as lacking:
        yield Contents(held, lacking)
