"""What `totals` is asked, and what it answers."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any, Literal, NotRequired

from pydantic import ConfigDict, Field, field_validator, with_config
from typing_extensions import TypedDict  # Pydantic refuses that of `typing` before Python 3.12.

from skerry._internal.validation import quote
from skerry.schema.ages import parse_age
from skerry.schema.events import has_events
from skerry.schema.records import ResultFilter

MOST_TOTALS = 100_000  # In one answer.
_UNITS = ((3600, "h"), (60, "m"), (1, "s"))


@with_config(ConfigDict(extra="allow"))
class Total(TypedDict):
    """How many events of one `name` and `kind` had a `label`, or how many detections had it.

    It also has a key for each column that the totals are split by. With `per`, `start` and `end`
    are its period, in seconds from the start of each video, and are None for images.

    Events have `dwell_mean`, `dwell_max` and `dwell_total`: the seconds spent in a zone by those
    who left it, and None for other kinds. Detections that were tracked have `tracks`: how many
    different ones they belong to. With `per`, `new_tracks` are those of no earlier period, so they
    add up.
    """

    start: NotRequired[int | None]
    end: NotRequired[int | None]
    name: NotRequired[str]
    kind: NotRequired[str]
    label: str | None
    count: int
    tracks: NotRequired[int]
    new_tracks: NotRequired[int]
    dwell_mean: NotRequired[float | None]
    dwell_max: NotRequired[float | None]
    dwell_total: NotRequired[float | None]


class TotalsQuery(ResultFilter):
    """What to count, and how to split it."""

    per: str | None = Field(
        default=None, description="Split into periods of each video's time, such as 15m."
    )
    by: list[str] = Field(
        default=[], max_length=10, description="Split by these columns, by `source` or by `day`."
    )
    of: Literal["events", "detections"] | None = Field(
        default=None, description="By default the events, if the job has any line or zone."
    )
    tracks: bool = Field(
        default=True, description="False leaves out `tracks`, for which every row must be read."
    )

    @property
    def seconds(self) -> int | None:
        return None if self.per is None else int(parse_age(self.per).total_seconds())

    def counts_events(self, roles: Mapping[str, str]) -> bool:
        return self.of == "events" if self.of else has_events(roles)

    @field_validator("per", mode="before")
    @classmethod
    def _is_a_length(cls, per: Any) -> Any:
        text = per
        if isinstance(per, timedelta):
            seconds = per.total_seconds()
            size, unit = next(each for each in _UNITS if not seconds % each[0] or each[0] == 1)
            text = f"{seconds / size:g}{unit}"
        try:
            if text is None or parse_age(str(text)):
                return text
        except ValueError:
            pass
        raise ValueError(
            "give a whole number from 1 to 9999 and one of s, m, h or d, such as 15m; "
            f"got {quote(str(per))}"
        )

    @field_validator("by", mode="before")
    @classmethod
    def _as_a_list(cls, by: Any) -> Any:
        return [by] if isinstance(by, str) else by or []
