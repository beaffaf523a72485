"""An evaluation's items in a file, from which those of a class or a cell are quick to read."""

import json
import sqlite3
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic_core import to_json

if TYPE_CHECKING:
    from skerry.analysis.evaluation.metrics.errors import Outcome

_WRONG = "wrong"


def key_of(label: str | None, cell: tuple[str | None, str | None]) -> str:
    """That of a cell's items, of all with a class, or else of all with an error."""
    return json.dumps(cell) if any(cell) else json.dumps(label) if label else _WRONG


def write(path: Path, outcomes: Iterable["Outcome"]) -> None:
    keys: dict[tuple[str | None, str | None], list[str]] = {}
    places: dict[str, list[int]] = {}

    def rows() -> Iterable[tuple[int, bytes]]:
        for place, outcome in enumerate(outcomes):
            own = {_WRONG} if outcome.errors else set()
            for cell in outcome.cells():
                if cell not in keys:
                    labels = (key_of(label, (None, None)) for label in cell if label)
                    keys[cell] = [key_of(None, cell), *labels]
                own.update(keys[cell])
            for key in own:
                places.setdefault(key, []).append(place)
            yield place, to_json(outcome.report())

    with closing(sqlite3.connect(path)) as file, file:
        file.executescript(
            "PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF;"
            "CREATE TABLE items (place INTEGER PRIMARY KEY, item BLOB);"
            "CREATE TABLE keys (key, number, place, PRIMARY KEY (key, number)) WITHOUT ROWID"
        )
        file.executemany("INSERT INTO items VALUES (?, ?)", rows())
        entries = ((key, *each) for key, some in places.items() for each in enumerate(some))
        file.executemany("INSERT INTO keys VALUES (?, ?, ?)", entries)


def read(path: Path, key: str, offset: int, limit: int) -> bytes:
    """The JSON of a `ScoredPage`."""
    with closing(sqlite3.connect(path)) as file:
        (last,) = file.execute("SELECT max(number) FROM keys WHERE key = ?", [key]).fetchone()
        rows = file.execute(
            "SELECT item FROM keys JOIN items USING (place) WHERE key = ? AND number >= ? "
            "ORDER BY number LIMIT ?",
            [key, offset, limit],
        )
        total = 0 if last is None else last + 1
        return b'{"total":%d,"items":[%b]}' % (total, b",".join(item for (item,) in rows))
