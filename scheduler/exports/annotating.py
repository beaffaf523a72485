"""What the annotated exports share: a process that draws, and a list of what it could not."""

import tempfile
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import IO, Any

from skerry._internal.validation import quote
from skerry._internal.zip_streams import Member
from skerry.errors import UnavailableError
from skerry.scheduler.render.processes import Child
from skerry.scheduler.render.requests import Annotated, Mask, OutputImage, PixelAspect, WithSound
from skerry.scheduler.render.scenes import Scene, Scenes
from skerry.schema.detections import Detection
from skerry.schema.export_formats import LEFT_OUT
from skerry.storage.export import spreadsheet
from skerry.storage.export.selection import Row, Selection
from skerry.storage.export.table import Index
from skerry.storage.results import clips, origins
from skerry.worker.interface.items import Reading, SourceImage, with_square_pixels
from skerry.worker.interface.outputs import ImageOutput, image_output, size_of
from skerry.worker.interface.places import placed, places_of

AT_ONCE = 4  # Each holds a process, and one of the threads that the API's routes share.
SECONDS = 600  # For one item. The first frame of a video costs a pass over the whole file.

# With no boxes and no word, a failed item would pass for an image of nothing.
_FAILED: Detection = {"label": "failed", "score": None, "box": None}
_places = threading.BoundedSemaphore(AT_ONCE)


class Annotator:
    def __init__(self, selection: Selection, output: ImageOutput | None, child: Child) -> None:
        self._selection, self._output, self._child = selection, output, child
        self._reading = Reading.of(selection.database, selection.job.id, selection.policy)
        self._masks = [name for name, role in selection.job.roles.items() if role == "mask"]
        self._origin: origins.Origin | None = None
        self._aspect: Fraction | None = None  # Of the pixels of that origin.
        self._is_tracked = not {"tracks", "events"}.isdisjoint(selection.job.roles.values())
        self._places = (
            places_of(selection.database, selection.job.graph) if self._is_tracked else []
        )
        self._scenes: Scenes | None = None
        self._drawn = "", 0  # The source and the frame of the last scene.

    def withholds(self, row: Row) -> str | None:
        """Why an item is not shown, though its source could be."""
        if self._output is None or size_of((row["outputs"] or {}).get(self._output.name)):
            return None
        lack = f"it has no image {quote(self._output.name)} to show in the place of its source"
        return f"{lack}: {row['error']}" if row["error"] else lack

    def size(self, row: Row) -> tuple[int, int]:
        """Of the item as it is drawn."""
        own = size_of(row["outputs"][self._output.name]) if self._output else None
        return with_square_pixels(own or self._source(row).size, self._pixel_aspect(row))

    def draw(self, row: Row, canvas: tuple[int, int] | None = None) -> bytes:
        outputs, output = row["outputs"] or {}, None
        found: list[Any] = self._selection.detections(row) if row["status"] == "ok" else [_FAILED]
        masks = [Mask(name, outputs[name]) for name in self._masks if outputs.get(name)]
        scene = self._scene(row, found)
        if self._output is not None:
            name = self._output.name
            output = OutputImage(name, outputs[name], self._pixel_aspect(row))
            if not self._output.takes_overlays:
                found, masks = [one for one in found if one["box"] is None], []
                scene = scene and replace(scene, trails={}, places=())
        source = replace(self._source(row), side=max(canvas) if canvas else None)
        request = Annotated(source, found, masks, canvas, output, scene)
        drawn: bytes = self._child.ask(request, row["source"])
        return drawn

    def add_sound(self, first: Row, silent: Path, out: Path) -> None:
        """Copy a video that starts with this row, with the sound of its source."""
        self._child.ask(WithSound(self._source(first), silent, out, first["time"]), first["source"])

    def _scene(self, row: Row, found: list[Detection]) -> Scene | None:
        """The events are read apart, since a filter may pass over rows that have some."""
        if not self._is_tracked or row["time"] is None or not row["width"]:
            return None
        selection, (source, frame) = self._selection, self._drawn
        if self._scenes is None or source != row["source"] or frame >= row["frame"]:
            events = clips.events(selection.database, selection.job.id, row["source"])
            self._scenes = Scenes(self._places, events, selection.filter.label)
        self._drawn = row["source"], row["frame"]
        return self._scenes.at(row, found, placed(self._places, (row["width"], row["height"])))

    def _source(self, row: Row) -> SourceImage:
        selection, source = self._selection, row["source"]
        if self._origin is None or self._origin.source != source:
            self._origin = origins.of_source(selection.database, selection.job.id, source)
            self._aspect = None
        return SourceImage.of(
            self._origin, self._reading, row["frame"], row["width"], row["height"]
        )

    def _pixel_aspect(self, row: Row) -> Fraction:
        if row["time"] is None:
            return Fraction(1)
        request = PixelAspect(self._source(row))
        if self._aspect is None:
            self._aspect = Fraction(self._child.ask(request, row["source"]).decode())
        return self._aspect


@contextmanager
def annotator_for(selection: Selection) -> Iterator[Annotator]:
    output = image_output(selection)
    with decoding_child(selection) as child:
        yield Annotator(selection, output, child)


@contextmanager
def decoding_child(selection: Selection) -> Iterator[Child]:
    if not _places.acquire(blocking=False):
        raise UnavailableError(f"{AT_ONCE} annotated exports are under way. Try again after one")
    try:
        with closing(Child(selection.artifacts.root, SECONDS)) as child:
            yield child
    finally:
        _places.release()


class Contents:
    """An archive's lists of what it holds and what it lacks. They grow on the disk."""

    def __init__(self, held: IO[bytes], lacking: IO[bytes], index: Index) -> None:
        self._held, self._lacking, self._index = held, lacking, index
        held.write(spreadsheet.heading(index.headings))

    def add(self, name: str, row: Row) -> None:
        self._held.write(spreadsheet.line(self._index.record(name, row)))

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
def listing_contents(selection: Selection) -> Iterator[Contents]:
    with tempfile.NamedTemporaryFile() as held, tempfile.NamedTemporaryFile() as lacking:
        yield Contents(held, lacking, Index(selection, "file"))
