"""The client's calls about its token's project."""

from collections.abc import Iterator
from datetime import datetime

from skerry.client.connection import LONG, Connection
from skerry.schema.projects import AuditEntry, AuditFilter, Erased, Project, StoredUpload
from skerry.schema.uploads import digest_named


class OwnProject:
    """The project of a client's token, as `client.project`. To it, no other exists.

    Args:
        connection: The client's.

    Example:
        >>> client.project.limits().max_priority
    """

    def __init__(self, connection: Connection) -> None:
        self._request = connection.request

    def limits(self) -> Project:
        """Read the project's name and limits, and how much it has uploaded.

        Returns:
            The project. Where a limit is None, the service's own holds.

        Example:
            >>> client.project.limits().uploaded_bytes
        """
        return Project.model_validate(self._request("GET", "/v1/project"))

    def audit(
        self,
        *,
        actor: str | None = None,
        action: str | None = None,
        subject: str | None = None,
        since: datetime | None = None,
        before: int | None = None,
        limit: int = 100,
    ) -> list[AuditEntry]:
        """List who changed what.

        Args:
            actor: Only this token's entries.
            action: Only this verb's, such as `submit`, `cancel` or `delete`.
            subject: Only those about this job's id, name or digest.
            since: Only those from then on. With no zone, it is in UTC.
            before: The last id of the previous page.
            limit: At most so many, up to 1,000.

        Returns:
            The entries, newest first.

        Raises:
            ForbiddenError: The token's role is not `admin`.

        Example:
            >>> [entry.actor for entry in client.project.audit(action="delete")]
        """
        only = AuditFilter.parse(
            actor=actor, action=action, subject=subject, since=since, before=before, limit=limit
        )
        params = only.model_dump(mode="json", exclude_none=True)
        return list(
            map(AuditEntry.model_validate, self._request("GET", "/v1/audit", params=params))
        )

    def uploads(self) -> Iterator[StoredUpload]:
        """List the media and models that take up the project's room.

        Yields:
            Each of them, by digest.

        Example:
            >>> sum(upload.size for upload in client.project.uploads())
        """
        after = ""
        while page := self._request("GET", "/v1/media", params={"after": after, "limit": 1000}):
            yield from map(StoredUpload.model_validate, page)
            after = page[-1]["digest"]

    def erase(self, upload: str) -> Erased:
        """Remove an upload at once, with its thumbnails, its rows in every job and their artifacts.

        Args:
            upload: Its digest, or a row's `source` that starts with `upload://`.

        Returns:
            What went with it.

        Raises:
            NotFoundError: The project has no such upload.

        Example:
            >>> client.project.erase(row["source"]).rows
        """
        route = f"/v1/media/{digest_named(upload)}"
        return Erased.model_validate(self._request("DELETE", route, timeout=LONG))
