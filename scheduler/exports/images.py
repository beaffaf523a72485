"""The `images` export: a JPEG for each item, with its results drawn on it."""

from collections.abc import Iterator

from skerry._internal.zip_streams import Member
from skerry.errors import SkerryError
from skerry.scheduler.exports.annotating import annotator_for, listing_contents
from skerry.scheduler.render.processes import DecoderLostError, NoDecoderError
from skerry.storage.export.names import stem_of
from skerry.storage.export.selection import Selection


def members(selection: Selection) -> Iterator[Member]:
    lost: dict[str, str] = {}  # Each further frame of these would cost another process.
    with annotator_for(selection) as annotator, listing_contents(selection) as contents:
        for row in selection.rows():
            unread = row["error"] if row["frame"] < 0 else lost.get(row["source"])
            if reason := unread or annotator.withholds(row):
                contents.leave_out(row, reason)
                continue
            try:
                data = annotator.draw(row)
            except NoDecoderError:
                raise
            except SkerryError as error:
                if isinstance(error, DecoderLostError):
                    lost[row["source"]] = str(error)
                contents.leave_out(row, str(error))
                continue
            contents.add(name := f"{stem_of(row['source'], row['frame'])}.jpg", row)
            yield name, data
        yield from contents.members()
