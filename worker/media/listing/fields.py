"""Gives each file that an input with fields has matched their values, as columns."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from operator import or_

from skerry.access.urls import is_remote, redacted
from skerry.schema.path_fields import FieldPattern
from skerry.storage.queue import source_columns
from skerry.worker.media.listing.found import Found, Skipped
from skerry.worker.media.manifests.values import storable
from skerry.worker.media.sources.names import path_of, split_member


def with_fields(
    location: str, member: str | None, listed: Iterable[Found | Skipped]
) -> Iterator[Found | Skipped]:
    glob = _joined(location, member)
    pattern = FieldPattern(glob)
    for entry in listed:
        if isinstance(entry, Skipped):
            yield entry
            continue
        file, inner = split_member(entry.source)
        is_unlisted = source_columns.is_unlisted(entry.columns)
        path = _joined(file if is_remote(file) else str(path_of(file)), inner)
        if values := pattern.values(path + "/" * is_unlisted):
            yield replace(entry, columns=_added(storable(values), entry.columns))
        elif values is None and not is_unlisted and path != glob:
            yield Skipped(entry.source, f"its path does not fit {redacted(glob)}")
        else:
            yield entry


def _joined(location: str, member: str | None) -> str:
    return location if member is None else f"{location}!/{member}"


def _added(
    values: source_columns.Columns, stored: source_columns.Columns | None
) -> source_columns.Columns:
    """A shard's own columns outrank the path's."""
    if source_columns.named_frames(stored) is None:
        return values | (stored or {})
    return source_columns.rewritten(stored, partial(or_, values)) or values
