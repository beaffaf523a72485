"""Decides which ticks run, and which days each covers. Nothing here reads a clock or a database.

A tick covers its own day, and every earlier one that is owed. So a day is lost neither to a tick
that was skipped nor to a cron expression that passes over it.
"""

from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

from skerry.schema.cron import Cron
from skerry.schema.schedules import GRACE, MAX_DAYS, RunState, ScheduleSpec
from skerry.storage.jobs.runs import NewRun

MAX_MISSED = 100  # Further ticks share one entry in the history.
MAX_WAITING = 100
_DAY = timedelta(days=1)


@dataclass
class Timetable:
    """How far a schedule has come. The methods that return runs move it on."""

    spec: ScheduleSpec
    next_run: datetime
    next_day: date

    @classmethod
    def starting(cls, spec: ScheduleSpec, moment: datetime) -> "Timetable":
        tick = Cron(str(spec.cron), spec.tz).after(moment)
        return cls(spec, tick, day_of(spec, tick))

    @property
    def _cron(self) -> Cron:
        return Cron(str(self.spec.cron), self.spec.tz)

    def due(self, moment: datetime, *, unfinished: int) -> list[NewRun]:
        """An entry for each tick up to `moment`."""
        runs: list[NewRun] = []
        while self.next_run <= moment:
            if len(runs) >= MAX_MISSED and self._cron.after(self.next_run) <= moment:
                last = self._cron.latest(self.next_run, moment)
                before = self._cron.latest(self.next_run, last - timedelta(seconds=1))
                runs.append(self._skip(f"missed, with all ticks up to {self._at(before)}", before))
            elif reason := self._objection(moment, unfinished):
                runs.append(self._skip(reason, self.next_run))
            else:
                owed, run = self.next_day, self.run()
                runs += [*_out_of_range(owed, run), run]
        return runs

    def run(self) -> NewRun:
        """The next tick."""
        tick, day = self.next_run, day_of(self.spec, self.next_run)
        first = max(min(self.next_day, day), day - (MAX_DAYS - 1) * _DAY)
        self.next_run = self._cron.after(tick)
        self.next_day = self._first_open_day(day)
        return NewRun("cron", tick, first, day)

    def given_up(self, moment: datetime) -> list[NewRun]:
        """One entry for the ticks of a pause that ends at `moment`. Their days are not owed."""
        if self.next_run > moment:
            return []
        last = self._cron.latest(self.next_run, moment)
        entry = self._skip(f"paused, as were all ticks up to {self._at(last)}", last)
        entry = replace(entry, first_day=min(self.next_day, entry.first_day))
        self.next_day = self._first_open_day(entry.day)
        return [entry]

    def _objection(self, moment: datetime, unfinished: int) -> str | None:
        superseded = self._cron.after(self.next_run) <= moment
        if self.spec.missed != "all" and superseded:
            return "missed, and a later tick is due"
        if self.spec.missed == "skip" and moment - self.next_run > GRACE:
            return f"missed, and noticed at {self._at(moment)}"
        if self.spec.overlap == "skip" and unfinished:
            return "an earlier run had not finished"
        if self.spec.overlap == "queue" and unfinished > MAX_WAITING:
            return f"{MAX_WAITING} runs were waiting already"
        return None

    def _skip(self, reason: str, last: datetime) -> NewRun:
        tick, self.next_run = self.next_run, self._cron.after(last)
        days = day_of(self.spec, tick), day_of(self.spec, last)
        return NewRun("cron", tick, *days, RunState.SKIPPED, reason)

    def _first_open_day(self, covered: date) -> date:
        """A day that was covered before it ended may still gain files."""
        return covered + _DAY if self.spec.days_ago else covered

    def _at(self, moment: datetime) -> str:
        return f"{moment.astimezone(ZoneInfo(self.spec.tz)):%Y-%m-%d %H:%M:%S}"


def _out_of_range(owed: date, run: NewRun) -> list[NewRun]:
    reason = f"one tick covers at most {MAX_DAYS} days; backfill these"
    entry = NewRun("cron", None, owed, run.first_day - _DAY, RunState.SKIPPED, reason)
    return [entry] if owed < run.first_day else []


def day_of(spec: ScheduleSpec, moment: datetime) -> date:
    return moment.astimezone(ZoneInfo(spec.tz)).date() - spec.days_ago * _DAY
