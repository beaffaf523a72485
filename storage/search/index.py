"""Keeps a job's vectors in a memory-mapped file, and adds those of later commits to it.

The file is a header and a record for each vector. Records are only appended, and the header counts
them once they are on disk, so a reader needs no lock and an interrupted writer loses nothing.
"""

import fcntl
import json
import math
import os
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import numpy as np

from skerry._internal import caches
from skerry._internal.validation import quote
from skerry.errors import UnavailableError, UsageError, cause
from skerry.schema.records import Job
from skerry.schema.settings import Settings
from skerry.storage.blobs.artifacts import ArtifactStore
from skerry.storage.db.database import Database
from skerry.storage.results import cursors
from skerry.storage.search import cache_files, reading
from skerry.storage.search.cache_files import Version

T = TypeVar("T")

_FORMAT, _HEADER_BYTES = 2, 4096
_MOST_REMEMBERED = 8
QUERY = "query"  # What is remembered of this kind still holds after further vectors have come.


@dataclass
class Allowance:
    """About how many rows one search may add to caches, and how many it has left out therefore."""

    rows: float = math.inf
    unread: int = 0


@dataclass
class _Header:
    format: int = _FORMAT
    count: int = 0
    length: int = 0
    commits: int = 0  # It has every row up to this commit.
    after: int = 0  # The place of the last row that was read, in commit order.
    last_row: int = 0
    rows: int = 0  # That were read, with or without a vector.

    @property
    def record(self) -> Any:
        return np.dtype([*reading.FIELDS, ("vector", "<f4", (self.length,))])

    @property
    def size(self) -> int:
        return int(_HEADER_BYTES + self.count * self.record.itemsize)


class Index:
    """A job's vectors as of one commit, each scaled to length 1. An item may have several."""

    def __init__(
        self, reader: reading.Reader, version: Version, header: _Header, file: BinaryIO
    ) -> None:
        self.job, self.version, self.length = reader.job, version, header.length
        self.is_whole = header.commits == version.commits
        self._rest = None if self.is_whole else reader
        self.inode = os.fstat(file.fileno()).st_ino
        self.records: Any = np.zeros(0, header.record)
        if header.count:
            mapping = np.memmap(file, header.record, "r", _HEADER_BYTES, (header.count,))
            self.records = np.asarray(mapping)
        self.vectors = self.records["vector"]
        self._remembered: dict[str, dict[Hashable, Any]] = {}

    def __len__(self) -> int:
        return len(self.records)

    @cached_property
    def _by_set(self) -> tuple[Any, Any]:
        sets = np.array(self.records["set"])
        order = np.lexsort((self.records["frame"], sets))
        return order, sets[order]

    def of_set(self, set_id: int) -> Any:
        """The positions of one source's vectors, by frame."""
        order, sets = self._by_set
        return order[sets.searchsorted(set_id) : sets.searchsorted(set_id, "right")]

    def read_ahead(self, source: str, frame: int | None) -> list[Any]:
        """An item's vectors from the database, for as long as the file may lack them."""
        vectors = self._rest.of_item(source, frame) if self._rest else []
        return [vector for vector in vectors if _has_direction(np.linalg.norm(vector))]

    def follow(self, earlier: "Index") -> None:
        self._remembered[QUERY] = earlier._remembered.get(QUERY, {})

    def remembered(self, kind: str, key: Hashable, compute: Callable[[], T]) -> T:
        """For what holds as long as the vectors do, and must go when they go."""
        known: T | None = (others := self._remembered.get(kind, {})).get(key)
        if known is None:
            known = compute()
            self._remembered[kind] = dict([*others.items(), (key, known)][-_MOST_REMEMBERED:])
        return known


def open_index(
    database: Database, artifacts: ArtifactStore, job: Job, output: str, allowance: Allowance
) -> Index:
    """With every row that the job has now, as far as the allowance goes."""
    while version := cache_files.version_of(database, job.id):
        path = cache_files.path_of(job.id, version, output)
        known: Index | None = cache_files.mapped(path)
        with suppress(OSError):
            is_current = known and known.is_whole and known.version == version
            if known and is_current and path.stat().st_ino == known.inode:
                caches.use(path)
                return known
        reader = reading.Reader(database, artifacts, job, version.key, output)
        try:
            index = _updated(reader, path, version, allowance)
        except OSError as error:
            cache_files.remove(path)  # Half of it would only fill the disk.
            raise UnavailableError(
                f"cannot write the search's cache {path}: {cause(error)}"
            ) from None
        if index is None:
            cache_files.remove(path)
            continue
        if known:
            index.follow(known)
        cache_files.keep_mapped(path, index)
        # Whoever erased a row meanwhile may have looked for the file before it was there.
        if (now := cache_files.version_of(database, job.id)) and now.dropped == version.dropped:
            return index
        cache_files.remove(path)
    raise cursors.deleted(job.id)


def _updated(
    reader: reading.Reader, path: Path, version: Version, allowance: Allowance
) -> Index | None:
    """None if the file is of no use. It cannot be emptied, since others may have it mapped."""
    Settings.load().folder("cache", path.parent.name)
    with os.fdopen(os.open(caches.use(path), os.O_RDWR | os.O_CREAT, 0o660), "r+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            header = _header_of(file)
            # A database that was restored from a backup may have other rows under this job's id.
            if header is None or (
                header.after and reader.place_of(header.last_row) != header.after
            ):
                return None
            if header.commits != version.commits:
                _append(reader, file, header, version, allowance)
                file.flush()
                os.fsync(file.fileno())
                _save(file, header)
            return Index(reader, version, header, file)
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)  # The mapping would hold on to it.


def _header_of(file: BinaryIO) -> _Header | None:
    if not (size := os.fstat(file.fileno()).st_size):
        _save(file, header := _Header())
        return header
    with suppress(ValueError, TypeError):
        header = _Header(**json.loads(file.read(_HEADER_BYTES)))
        if header.format == _FORMAT and header.size <= size:
            return header
    return None


def _save(file: BinaryIO, header: _Header) -> None:
    file.seek(0)
    file.write(json.dumps(asdict(header)).encode().ljust(_HEADER_BYTES))
    file.flush()


def _append(
    reader: reading.Reader, file: BinaryIO, header: _Header, version: Version, allowance: Allowance
) -> None:
    file.seek(header.size)
    pages = reader.pages(header.after)
    while allowance.rows > 0 or header.rows >= version.rows:
        if (page := next(pages, None)) is None:
            header.commits = version.commits
            return
        header.after, header.last_row = page.after, page.last_row
        header.rows += page.rows
        allowance.rows -= page.rows
        if page.vectors:
            header.length = header.length or page.vectors[0].size
            file.write((records := _records(reader, page, header)).data)
            header.count += len(records)
    allowance.unread += version.rows - header.rows


def _records(reader: reading.Reader, page: reading.Page, header: _Header) -> Any:
    if others := {vector.size for vector in page.vectors} - {header.length}:
        raise UsageError(
            f"the output {quote(reader.output)} of job {reader.job.id} has vectors of "
            f"{header.length} and of {min(others)} numbers, which cannot be compared"
        )
    records, vectors = np.empty(len(page.vectors), header.record), np.array(page.vectors)
    for (name, _), column in zip(reading.FIELDS, zip(*page.fields, strict=True), strict=True):
        records[name] = column
    with np.errstate(all="ignore"):
        lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
        np.divide(vectors, lengths[:, None], out=records["vector"])
    kept = _has_direction(lengths)
    return records if kept.all() else records[kept]


def _has_direction(length: Any) -> Any:
    return np.isfinite(length) & (length > 0)
