"""The `video` and `videos` exports: an MP4 of each video, with its results drawn on it."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from itertools import groupby, islice
from operator import itemgetter
from pathlib import Path

from skerry._internal.zip_streams import Member
from skerry.errors import ConflictError, SkerryError, UsageError
from skerry.scheduler.exports.annotating import (
    Annotator,
    Contents,
    annotator_for,
    listing_contents,
)
from skerry.scheduler.exports.encoding import Encoder, EncodingError, canvas_for
from skerry.scheduler.render.processes import NoDecoderError
from skerry.storage.export.names import stem_of
from skerry.storage.export.selection import Row, Selection

_SOURCE = itemgetter("source")
_NO_VIDEO = "format: no row that is asked for is a video's frame. For photos, export `images`"


def pieces(selection: Selection) -> Iterator[bytes]:
    _require_ended(selection)
    sources = [source for source, _ in islice(groupby(_frames(selection), _SOURCE), 2)]
    if not sources:
        raise UsageError(_NO_VIDEO)
    if len(sources) > 1:
        raise UsageError(
            f"format: an .mp4 holds one video, but there are several, such as {sources[0]}. "
            "Choose one with `source`, or export `videos` to a folder or a .zip"
        )
    with tempfile.NamedTemporaryFile() as file:
        with annotator_for(selection) as annotator:
            for _ in _encode(annotator, _all_shown(annotator, selection), Path(file.name)):
                yield b""
        yield from iter(partial(file.read, 1 << 20), b"")


def members(selection: Selection) -> Iterator[Member]:
    _require_ended(selection)
    if next(_frames(selection), None) is None:
        raise UsageError(_NO_VIDEO)
    with annotator_for(selection) as annotator, listing_contents() as contents:
        for source, rows in groupby(selection.rows(), _SOURCE):
            with tempfile.NamedTemporaryFile() as file:
                if first := _encode_what_reads(annotator, rows, Path(file.name), contents):
                    contents.add(name := f"{stem_of(source)}.mp4", first)
                    yield name, Path(file.name)
        yield from contents.members()


def _encode_what_reads(
    annotator: Annotator, rows: Iterable[Row], path: Path, contents: Contents
) -> Row | None:
    """Returns the first row that was drawn, if any was."""
    first: Row | None = None
    current: Row = {}

    def frames() -> Iterator[Row]:
        nonlocal current
        for current in rows:
            if current["frame"] < 0:
                contents.leave_out(current, current["error"])
            elif current["time"] is None:
                continue
            elif reason := annotator.withholds(current):
                contents.leave_out(current, reason)
            else:
                yield current

    try:
        for row in _encode(annotator, frames(), path):
            first = first or row
    except (NoDecoderError, EncodingError):
        raise
    except SkerryError as error:
        contents.leave_out(current, f"from this frame on: {error}")
    return first


def _require_ended(selection: Selection) -> None:
    """Until then, its rows are not in the order of their frames."""
    if not selection.job.state.ended:
        raise ConflictError(f"job {selection.job.id} has not ended. Wait for it, or cancel it")


def _frames(selection: Selection) -> Iterator[Row]:
    return (row for row in selection.rows() if row["frame"] >= 0 and row["time"] is not None)


def _all_shown(annotator: Annotator, selection: Selection) -> Iterator[Row]:
    """A single file has no list of what it lacks."""
    for row in _frames(selection):
        if reason := annotator.withholds(row):
            raise ConflictError(
                f"cannot show frame {row['frame']} of {row['source']}: {reason}. Retry the job, "
                "or export `videos`, which leaves out such frames and lists them"
            )
        yield row


def _encode(annotator: Annotator, rows: Iterable[Row], path: Path) -> Iterator[Row]:
    """Yields each row once it is drawn. After an error, the file plays up to that row."""
    encoder = None
    with ExitStack() as stack:
        for row in rows:
            canvas = encoder.size if encoder else canvas_for(*annotator.size(row))
            pixels = annotator.draw(row, canvas)
            encoder = encoder or stack.enter_context(closing(Encoder(path, canvas)))
            encoder.add(pixels, row["time"])
            yield row
