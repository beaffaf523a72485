"""What a job's rows call its sources, and show of their columns: no URL's secrets."""

from functools import cached_property
from typing import Any

from skerry.access.url_secrets import hide_in_data, hide_in_url
from skerry.access.urls import is_remote
from skerry.storage.db.database import Database
from skerry.storage.jobs import url_secrets
from skerry.storage.queue import planning
from skerry.worker.media.sources.names import split_member


class SourceNames:
    """For one listing of a job."""

    def __init__(self, database: Database, job_id: str) -> None:
        self._database, self._job_id = database, job_id

    def source(self, source: str) -> str:
        """Distinct for distinct sources, and the same in every job of a database."""
        if not is_remote(source):
            return source
        location, _ = split_member(source)
        name = hide_in_url(location, self._key) + source[len(location) :]
        return name if name == source else self._earlier.get(source, name)

    def columns(self, columns: dict[str, Any] | None) -> dict[str, Any] | None:
        return columns and hide_in_data(columns, self._key)

    @cached_property
    def _key(self) -> bytes:
        return url_secrets.key(self._database)

    @cached_property
    def _earlier(self) -> dict[str, str]:
        """An older release may have begun the job with other names. A source must not get two."""
        return planning.names_of_urls(self._database, self._job_id)
