"""The rows of a schedule's days: reading, counting, exporting and comparing them."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import date, timedelta
from typing import Any, Literal

from skerry.analysis.diff.findings import Diff, Rules
from skerry.analysis.diff.schedules import compare_schedules
from skerry.client.connection import LONG, Connection, segment
from skerry.client.job_keys import Location
from skerry.client.overwrites import protect_files
from skerry.schema.export_formats import Destination
from skerry.schema.records import Job, ResultFilter
from skerry.schema.schedules import DayRange, ScheduleDay
from skerry.schema.selections import origin_of
from skerry.schema.totals import Total, TotalsQuery

Day = date | str | None


class ScheduleResults:
    """The calls of `client.schedules` that read the current answer of each day."""

    _connection: Connection

    def results(
        self, name: str, first: Day = None, last: Day = None, **conditions: Any
    ) -> Iterator[dict[str, Any]]:
        """Read the current rows of a schedule's days, oldest day first.

        Args:
            name: The schedule's name.
            first: The first day, such as "2026-03-01". By default the earliest.
            last: The last, which is included. By default the latest.
            **conditions: Those of `Client.results`.

        Yields:
            Each row, with its `job`, `day` and `model`.

        Raises:
            NotFoundError: There is no such schedule.
            UsageError: A day or a condition is not valid.
        """
        only = ResultFilter.parse(**conditions)
        for job in self._answers(name, first, last).values():
            origin = origin_of(job)
            yield from (row | origin for row in self._rows(job.id, only))

    def totals(
        self,
        name: str,
        first: Day = None,
        last: Day = None,
        *,
        per: str | timedelta | None = None,
        by: str | Sequence[str] = (),
        of: Literal["events", "detections"] | None = None,
        **conditions: Any,
    ) -> list[Total]:
        """Count the current rows of a schedule's days, as `Client.totals` does a job's.

        Args:
            name: The schedule's name.
            first: The first day. By default the earliest.
            last: The last, which is included. By default the latest.
            per: Split into periods of this length, such as "15m", from the start of each video.
            by: Split by these, such as `["camera", "day"]`. By default, by "day".
            of: "events" or "detections". By default the events, if there is a line or a zone.
            **conditions: Those of `Client.results`.

        Returns:
            A dict for each total that is not 0, with the fields of `Total`.

        Raises:
            NotFoundError: There is no such schedule.
            UsageError: The job has nothing to count or no such column, or there would be over
                100,000 totals.
        """
        query = TotalsQuery.parse(per=per, by=by, of=of, **conditions)
        params = query.model_dump(exclude_defaults=True) | _span(first, last)
        route = f"/v1/schedules/{segment(name)}/totals"
        return list(self._connection.request("GET", route, params=params, timeout=LONG))

    def export(
        self,
        name: str,
        path: Location,
        first: Day = None,
        last: Day = None,
        *,
        format: str | None = None,
        limit: int | None = None,
        **conditions: Any,
    ) -> None:
        """Write the current rows of a schedule's days as one export.

        Args:
            name: The schedule's name.
            path: Where to write: on this machine or, with its credentials, in a bucket.
            first: The first day. By default the earliest.
            last: The last, which is included. By default the latest.
            format: As `Client.export` takes it, but none that draws on the sources.
            limit: The most rows to write.
            **conditions: Those of `Client.results`.

        Raises:
            NotFoundError: There is no such schedule, or none of these days has an answer.
            UsageError: The format does not suit, or the path cannot be written.
        """
        only, destination = ResultFilter.parse(**conditions), Destination.checked(path, format)
        for job in list(self._answers(name, first, last).values())[-1:]:
            protect_files(self._connection, job.id, self._rows(job.id), destination)
        params = only.model_dump(exclude_defaults=True) | _span(first, last)
        params |= {"format": destination.format.name} | ({"limit": limit} if limit else {})
        route = f"/v1/schedules/{segment(name)}/export"
        with closing(self._connection.stream(route, params)) as pieces:
            destination.save(pieces)

    def diff(
        self,
        a: str,
        b: str,
        first: Day = None,
        last: Day = None,
        *,
        limit: int | None = 1000,
        **rules: float | str | Sequence[str] | None,
    ) -> Diff:
        """Find where two schedules disagree, on the days that both have answered.

        Args:
            a: The name of the schedule to compare against.
            b: That of the new one.
            first: The first day. By default the earliest.
            last: The last, which is included. By default the latest.
            limit: How many differing items to list, or None for all.
            **rules: `outputs`, `iou`, `tolerance` and `cosine`, as `Client.diff` takes them.

        Returns:
            One report for all the days.

        Raises:
            NotFoundError: There is no such schedule.
            UsageError: They have no day, item or output in common.
        """
        old, new = (self._answers(name, first, last) for name in (a, b))
        return compare_schedules((a, b), old, new, self._rows, Rules.parse(**rules), limit)

    def _answers(self, name: str, first: Day, last: Day) -> dict[date, Job]:
        request = self._connection.request
        found = request("GET", f"/v1/schedules/{segment(name)}/days", params=_span(first, last))
        return {
            each.day: Job.model_validate(request("GET", f"/v1/jobs/{each.job}"))
            for each in map(ScheduleDay.model_validate, found)
            if each.job
        }

    def _rows(self, job_id: str, only: ResultFilter | None = None) -> Iterator[dict[str, Any]]:
        params = (only or ResultFilter()).model_dump(exclude_defaults=True) | {"limit": 1000}
        page: dict[str, Any] = {"more": True}
        while page["more"]:
            page = self._connection.request("GET", f"/v1/jobs/{job_id}/results", params=params)
            yield from page["results"]
            params["cursor"] = page["cursor"]


def _span(first: Day, last: Day) -> dict[str, Any]:
    return DayRange.parse(first=first, last=last).model_dump(mode="json", exclude_none=True)
