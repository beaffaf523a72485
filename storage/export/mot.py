"""MOTChallenge text: a line for each tracked box, and a file for each source."""

import tempfile
from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from operator import itemgetter
from pathlib import Path

from skerry._internal.zip_streams import Member
from skerry.errors import ConflictError, UsageError
from skerry.storage.export import spreadsheet
from skerry.storage.export.names import readable_stem, stem_of
from skerry.storage.export.selection import Row, Selection
from skerry.storage.export.table import Index


def pieces(selection: Selection) -> Iterator[bytes]:
    # On disk first, since a second source must be refused before anything is given.
    with tempfile.TemporaryFile() as file:
        for number, (source, rows) in enumerate(_by_source(selection)):
            if number:
                raise UsageError(
                    f"format: a MOT file holds one video, but there are several, such as {source}. "
                    "Choose one with `source`, or export `mot-files` to a folder or a .zip"
                )
            file.writelines(_lines(selection, rows))
        file.seek(0)
        yield from iter(lambda: file.read(1 << 20), b"")


def members(selection: Selection) -> Iterator[Member]:
    """A file has its video's name, which is how TrackEval finds it, unless that is taken."""
    table, taken = Index(selection, "tracks"), set[str]()
    with tempfile.NamedTemporaryFile() as index:
        index.write(spreadsheet.heading(table.headings))
        for source, rows in _by_source(selection):
            stem = readable_stem(source)
            while stem.casefold() in taken:
                stem = stem_of(f"{stem}/{source}")
            taken.add(stem.casefold())
            first = next(rows)
            with tempfile.NamedTemporaryFile() as file:
                file.writelines(_lines(selection, chain([first], rows)))
                file.flush()
                yield f"{stem}.txt", Path(file.name)
            index.write(spreadsheet.line(table.record(f"{stem}.txt", first)))
        index.flush()
        yield "sources.csv", Path(index.name)


def _by_source(selection: Selection) -> Iterator[tuple[str, Iterator[Row]]]:
    if not (selection.job.state.ended or selection.is_whole):  # Its frames are in no order yet.
        raise ConflictError(f"job {selection.job.id} has not ended. Wait for it, or cancel it")
    return groupby((row for row in selection.rows() if row["status"] == "ok"), itemgetter("source"))


def _lines(selection: Selection, rows: Iterable[Row]) -> Iterator[bytes]:
    """Frames count from 1 there. The last three numbers are for a place in 3D."""
    for row in rows:
        tracked = (one for one in selection.detections(row) if one.get("track"))
        for one in sorted(tracked, key=itemgetter("track")):
            score = 1 if one["score"] is None else round(one["score"], 6)
            cells = row["frame"] + 1, one["track"], *one["box"], score, -1, -1, -1
            yield f"{','.join(map(str, cells))}\n".encode()
