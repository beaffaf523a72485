"""Searching embeddings and finding duplicates, through a service."""

from collections.abc import Callable
from contextlib import closing
from datetime import date
from typing import Any

from skerry.client.connection import LONG, Connection, segment
from skerry.client.job_keys import Location
from skerry.client.overwrites import protect_files
from skerry.schema.export_formats import Destination
from skerry.schema.records import Job
from skerry.schema.schedules import DayRange
from skerry.schema.search import DuplicatesQuery, Like, Search


class Hits(list[dict[str, Any]]):
    """What a search found, best first: a list of dicts.

    Each has `source`, `frame`, `time` and `score`, a cosine; `width`, `height`, `columns`, `job`
    and `day`; and for a moment of a video its `start` and `end`, in seconds.
    """

    @classmethod
    def _of(cls, hits: list[dict[str, Any]], save: Callable[[Destination], None]) -> "Hits":
        made = cls(hits)
        made._save = save
        return made

    _save: Callable[[Destination], None]

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)

    def export(self, path: Location, *, format: str | None = None) -> None:
        """Search again, and write the hits' rows as `Job.export` does, each with its `score`.

        Args:
            path: Where to write.
            format: As `skerry results --format` takes it, where the extension does not tell.

        Raises:
            UsageError: The format is unknown or does not suit the job, or the path is a file that
                the job reads.

        Example:
            >>> job.search("a dog on a beach", limit=100).export("dogs", format="images")
        """
        self._save(Destination.checked(path, format))


class JobSearches:
    """The calls of a `Client` that ask a job's embeddings."""

    _connection: Connection

    def search(
        self,
        job: Job | str,
        text: str | None = None,
        *,
        like: Like | None = None,
        frame: int | None = None,
        limit: int = 20,
        output: str | None = None,
        **conditions: Any,
    ) -> Hits:
        """Find the items that are most like some words, an image or an item.

        Args:
            job: The job, or its id. It may still be running.
            text: Words, for a job whose model has a text side.
            like: In their place: an image's path or bytes, or a row, a hit or a source of the job.
            frame: Which frame of that source.
            limit: The most hits.
            output: Which output, of a job with several embeddings.
            **conditions: Those of `results`. In a job with no scores, `min_score` is the hits'.

        Returns:
            The hits, best first. Neighbouring frames of a video are one hit.

        Raises:
            NotFoundError: There is no such job or item.
            UsageError: The job has no embeddings, or the image cannot be read.
            ModelError: Its model has no text side, or has changed since.
        """
        search = Search.parse(text, like, frame=frame, limit=limit, output=output, **conditions)
        return _ask(self._connection, _route(job), search, {})

    def duplicates(
        self,
        job: Job | str,
        *,
        against: Job | str | None = None,
        threshold: float | None = None,
        output: str | None = None,
    ) -> list[dict[str, Any]]:
        """Find equal files, and resized, recompressed, cropped or retouched copies.

        Args:
            job: The job, or its id.
            against: A job with the same model. Each group then has items of both.
            threshold: The least cosine of a copy. By default one that suits the model.
            output: Which output, of a job with several embeddings.

        Returns:
            A dict for each group, whose `items` start with the one to keep.

        Raises:
            NotFoundError: There is no such job.
            UsageError: A job has no embeddings, or the two have different models.
        """
        query = duplicates_query(against, threshold, output)
        params, route = query.model_dump(exclude_none=True), f"{_route(job)}/duplicates"
        return list(self._connection.request("GET", route, params=params, timeout=LONG)["groups"])


class ScheduleSearches:
    """The call of `client.schedules` that asks the embeddings of each day's current answer."""

    _connection: Connection

    def search(
        self,
        name: str,
        text: str | None = None,
        *,
        like: Like | None = None,
        first: date | str | None = None,
        last: date | str | None = None,
        **more: Any,
    ) -> Hits:
        """Search the current rows of a schedule's days.

        Args:
            name: The schedule's name.
            text: Words, as for `Client.search`.
            like: In their place, an image or an item.
            first: The first day, such as "2026-03-01". By default the earliest.
            last: The last, which is included. By default the latest.
            **more: The other arguments of `Client.search`.

        Returns:
            The hits, best first, each with its `job` and `day`.

        Raises:
            NotFoundError: There is no such schedule, or none of these days has an answer.
            UsageError: The days have no embeddings, or those of different models.
        """
        span = DayRange.parse(first=first, last=last).model_dump(mode="json", exclude_none=True)
        route = f"/v1/schedules/{segment(name)}"
        return _ask(self._connection, route, Search.parse(text, like, **more), span)


def duplicates_query(
    against: Job | str | None, threshold: float | None, output: str | None
) -> DuplicatesQuery:
    other = against.id if isinstance(against, Job) else against
    return DuplicatesQuery.parse(against=other, threshold=threshold, output=output)


def _route(job: Job | str) -> str:
    return f"/v1/jobs/{segment(job.id if isinstance(job, Job) else job)}"


def _ask(connection: Connection, route: str, search: Search, span: dict[str, Any]) -> Hits:
    route, params = f"{route}/search", search.query.model_dump(exclude_defaults=True) | span
    method = "GET" if search.image is None else "POST"
    found = connection.request(method, route, params=params, content=search.image, timeout=LONG)

    def save(destination: Destination) -> None:
        if found["hits"]:
            protect_files(connection, found["hits"][0]["job"], found["hits"], destination)
        asked = params | {"format": destination.format.name}
        with closing(connection.stream(route, asked, search.image)) as pieces:
            destination.save(pieces)

    return Hits._of(found["hits"], save)
