"""The moments that a cron expression names in a time zone."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from skerry._internal.validation import quote, suggest

_SECOND = timedelta(seconds=1)
_NAMED = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}


@dataclass(frozen=True)
class Cron:
    """Its moments are all in UTC, since Python compares two of one zone by the wall clock."""

    expression: str
    zone: str

    def after(self, moment: datetime) -> datetime:
        for tick in self._ticks(moment.astimezone(ZoneInfo(self.zone))):
            if tick > moment:  # In the hour that repeats, a time of day may have passed already.
                return tick
        raise ValueError(f"{quote(self.expression)} never fires")

    def latest(self, tick: datetime, until: datetime) -> datetime:
        """The last tick from `tick` up to `until`, found by halving: there may be millions."""
        while (following := self.after(tick)) <= until:
            middle = following + (until - following) // 2
            if (later := self.after(middle)) <= until:
                tick = later
            else:
                tick, until = following, middle
        return tick

    def _ticks(self, local: datetime) -> Iterator[datetime]:
        expression = _NAMED.get(self.expression.lower(), self.expression)
        if any(field.startswith("*") for field in expression.split()[-5:-3]):
            yield from (tick.astimezone(UTC) for tick in CronSim(expression, local))
            return
        # A time of day fires once on every day. Cronsim sees to that only without a seconds field.
        for wall in CronSim(expression, local.replace(tzinfo=None)):
            tick = wall.replace(tzinfo=local.tzinfo, fold=0)
            while tick.astimezone(UTC).astimezone(local.tzinfo) != tick:
                tick += _SECOND  # The clocks jumped over it.
            yield tick.astimezone(UTC)


def check_cron(expression: str) -> str:
    expression = " ".join(expression.split())
    try:
        Cron(expression, "UTC").after(datetime.now(UTC))
    except (CronSimError, TypeError, AssertionError) as error:
        problem = str(error).lower() if isinstance(error, CronSimError) else "bad day-of-week"
        raise ValueError(
            f"{quote(expression)} is not a cron expression ({problem}). Give minute, hour, "
            'day-of-month, month and day-of-week, as in "0 2 * * *"'
        ) from None
    return expression


@functools.cache
def _zones() -> dict[str, str]:
    """`localtime` would mean something else on each host."""
    return {name.lower(): name for name in sorted(available_timezones() - {"localtime", "Factory"})}


def check_zone(name: str) -> str:
    zones = _zones()
    if name.lower() in zones:
        return zones[name.lower()]
    cities = [zone for key, zone in zones.items() if key.endswith(f"/{name.lower()}")]
    hint = f"; did you mean {quote(cities[0])}?" if cities else suggest(name, zones.values())
    raise ValueError(f"{quote(name)} is not a time zone such as Europe/Berlin{hint}")
