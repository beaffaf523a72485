"""Keeps the rows of a job's manifests that name one file from contradicting each other."""

import hashlib
import json
import posixpath
import sqlite3
from collections.abc import Iterator
from functools import cached_property
from itertools import groupby

from skerry.access.urls import redacted
from skerry.errors import JobError
from skerry.storage.queue.source_columns import WHOLE_FILE, for_frames, is_unlisted
from skerry.worker.media.listing.found import Found
from skerry.worker.media.manifests.headings import frame_in, of_the_item
from skerry.worker.media.sources.names import name_of

# For these, `frame` says where a still came from, and is a column like any other.
_ALWAYS_ONE_IMAGE = (".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".dib", ".npy")
_NO_FRAME = -2

_TABLES = """
    CREATE TABLE seen (key BLOB, frame INTEGER, digest BLOB, place BLOB, PRIMARY KEY (key, frame))
        WITHOUT ROWID;
    CREATE TABLE held (key BLOB, frame INTEGER, found TEXT);
"""
_IN_FIRST_ORDER = """
    SELECT key, frame, found FROM held ORDER BY min(rowid) OVER (PARTITION BY key), frame
"""


class RepeatedRows:
    """A file's frames may be named far apart, so they are held until `named_frames` is asked."""

    @cached_property
    def _rows(self) -> sqlite3.Connection:
        """A database without a name spills to a temporary file, so memory stays flat."""
        connection = sqlite3.connect("", check_same_thread=False)
        connection.executescript(_TABLES)
        return connection

    def close(self) -> None:
        if "_rows" in vars(self):
            self._rows.close()

    def add(self, found: Found, place: str) -> bool:
        """Returns whether to list the file now. Raises JobError if the row contradicts another."""
        if is_unlisted(found.columns):
            return True
        frame = frame_in(found.columns or {})
        if frame is None or is_one_image(found.source):
            frame = _NO_FRAME
        key = _digest(found.source)
        digest = _digest(json.dumps(found.columns and of_the_item(found.columns), sort_keys=True))
        # A row without a frame is about every frame.
        span = (_NO_FRAME, 2**62) if frame == _NO_FRAME else (frame, frame)
        earlier = self._rows.execute(
            "SELECT digest, place FROM seen WHERE key = ?1 AND frame BETWEEN ?2 AND ?3 UNION ALL "
            "SELECT digest, place FROM seen WHERE key = ?1 AND frame = ?4 LIMIT 1",
            (key, *span, _NO_FRAME),
        ).fetchone()
        if earlier and earlier[0] != digest and found.columns:
            raise JobError(_contradiction(found.source, frame, json.loads(earlier[1]), place))
        if earlier:
            return False
        self._rows.execute(
            "INSERT INTO seen VALUES (?, ?, ?, ?)", (key, frame, digest, json.dumps(place))
        )
        if frame != _NO_FRAME:
            held = json.dumps([found.source, found.columns, found.fingerprint])
            self._rows.execute("INSERT INTO held VALUES (?, ?, ?)", (key, frame, held))
        return frame == _NO_FRAME

    def named_frames(self) -> Iterator[Found]:
        """Each file that has been held, once, with the columns of each of its frames."""
        if "_rows" not in vars(self):
            return
        for _, rows in groupby(self._rows.execute(_IN_FIRST_ORDER), lambda row: row[0]):
            by_frame = {}
            for _, frame, held in rows:
                source, by_frame[frame], fingerprint = json.loads(held)
            # An export gives a file that failed the frame -1, and all of it is then to run.
            is_whole = list(by_frame) == [WHOLE_FILE]
            yield Found(source, by_frame[frame] if is_whole else for_frames(by_frame), fingerprint)
        self._rows.execute("DELETE FROM held")


def is_one_image(source: str) -> bool:
    return posixpath.splitext(name_of(source))[1].lower() in _ALWAYS_ONE_IMAGE


def _digest(text: str) -> bytes:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=16).digest()


def _contradiction(source: str, frame: int, first: str, second: str) -> str:
    manifest, _, line = second.rpartition(", ")
    both = f"{first} and {line if first.rpartition(', ')[0] == manifest else second}"
    what = redacted(source) if frame < 0 else f"frame {frame} of {redacted(source)}"
    return (
        f"{both} both name {what}, with different columns. Keep one of the rows, or merge them. "
        "Rows about different frames of a file each need their number in a column `frame`"
    )
