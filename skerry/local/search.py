"""Searching embeddings and finding duplicates in this machine's database, as a `Client` does."""

import atexit
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import cache
from typing import Any

from skerry.client.search import Hits
from skerry.scheduler.exports import saving
from skerry.scheduler.search import duplicates
from skerry.scheduler.search.encoder import Encoder
from skerry.scheduler.search.searching import Searcher
from skerry.schema.export_formats import Destination
from skerry.schema.own_files import refuse_own_files
from skerry.schema.records import Job
from skerry.schema.search import DuplicatesQuery, Search
from skerry.schema.settings import Settings
from skerry.storage.blobs.artifacts import ArtifactStore
from skerry.storage.db.database import Database
from skerry.storage.jobs import jobs


def in_job(settings: Settings, job_id: str, search: Search) -> Hits:
    return _hits(settings, lambda searcher: [jobs.get(searcher.database, job_id)], search)


def in_schedule(
    settings: Settings, name: str, first: str | None, last: str | None, search: Search
) -> Hits:
    return _hits(settings, lambda searcher: searcher.answers(name, first, last), search)


def groups(settings: Settings, job_id: str, query: DuplicatesQuery) -> list[dict[str, Any]]:
    with _searcher(settings) as searcher:
        found = duplicates.find(searcher.database, searcher.artifacts, job_id, query)
    # The caller may change them, and these are kept for the next.
    return [{"items": list(map(dict, group["items"]))} for group in found["groups"]]


def _hits(settings: Settings, among: Callable[[Searcher], list[Job]], search: Search) -> Hits:
    def save(destination: Destination) -> None:
        if destination.local:
            refuse_own_files(destination.local)
        with _searcher(settings) as searcher:
            saving.protect_files(searcher.database, (found := among(searcher))[-1].id, destination)
            with closing(searcher.export(found, search, destination.format, None)) as pieces:
                destination.save(pieces)

    with _searcher(settings) as searcher:
        return Hits._of(searcher.hits(among(searcher), search)["hits"], save)


@contextmanager
def _searcher(settings: Settings) -> Iterator[Searcher]:
    with closing(Database(url := settings.database())) as database:
        yield Searcher(database, url, ArtifactStore(settings.artifact_root()), _encoder())


@cache
def _encoder() -> Encoder:
    """One for the process, so that a second search finds its model loaded."""
    atexit.register((encoder := Encoder()).close)
    return encoder
