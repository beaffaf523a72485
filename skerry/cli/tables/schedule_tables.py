"""Datasets, schedules and runs, laid out for people or as JSON."""

import json
from collections.abc import Sequence
from datetime import datetime
from textwrap import shorten
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from skerry._internal.terminal import plain, say
from skerry.cli.tables.grid import add_row, new_table, print_table
from skerry.cli.terminal import print_json
from skerry.schema.date_templates import is_dated
from skerry.schema.schedules import Dataset, Revision, Run, Schedule, ScheduleDay, Upcoming

_COUNTS = ("new", "changed", "deferred", "reused", "failed")
_SHOWN_INPUTS = 3


def show_dataset(dataset: Dataset, as_json: bool) -> None:
    if as_json:
        print_json(dataset)
        return
    lists = ("inputs", "include", "exclude", "schedules")
    _fields({"dataset": dataset.name} | {key: ", ".join(getattr(dataset, key)) for key in lists})


def show_datasets(datasets: Sequence[Dataset], as_json: bool) -> None:
    if as_json:
        print_json(datasets)
    elif not datasets:
        say("There are no datasets yet. Make one with `skerry dataset add`.")
    else:
        table = new_table("name", "inputs", "schedules")
        for each in datasets:
            add_row(table, each.name, _some(each.inputs), ", ".join(each.schedules))
        print_table(table)


def show_schedules(schedules: Sequence[Schedule], as_json: bool) -> None:
    if as_json:
        print_json(schedules)
    elif not schedules:
        say("There are no schedules yet. Make one with `skerry schedule add`.")
    else:
        table = new_table("name", "cron", "zone", "next tick", "last run", "last success")
        for each in schedules:
            tick = _moment(each, each.upcoming[0].tick) if each.upcoming else ""
            last = each.last_run.state if each.last_run else "", _moment(each, each.last_success)
            when = each.cron or f"after {each.after}"
            add_row(table, each.name, when, each.tz, "paused" if each.paused else tick, *last)
        print_table(table)
        for each in schedules:
            if each.notice:
                say(f"{each.name}: {each.notice}", "yellow")


def show_schedule(schedule: Schedule, runs: Sequence[Run] | None, as_json: bool) -> None:
    if as_json:
        print_json(dict(schedule) | ({} if runs is None else {"runs": runs}))
        return
    dated = is_dated(schedule.inputs)
    ago = {0: "the day of the tick", 1: "the day before the tick"}
    day = ago.get(schedule.days_ago, f"{schedule.days_ago} days before the tick")
    _fields(
        {
            "schedule": schedule.name + " (paused)" * schedule.paused,
            "revision": str(schedule.revision),
            "cron": f"{schedule.cron} in {schedule.tz}" if schedule.cron else "",
            "after": _selection(schedule),
            "dataset": schedule.dataset or "",
            "inputs": _some(schedule.inputs),
            "{date}": f"{day} (--days-ago {schedule.days_ago})" if dated else "",
            "policies": f"missed {schedule.missed}, overlap {schedule.overlap}, "
            f"settle {schedule.settle_seconds:g} s",
            "lookback": f"{schedule.lookback}d" if dated or schedule.after else "",
            "export": schedule.export or "",
            "expect": shorten(json.dumps(schedule.expect), 200) if schedule.expect else "",
            "keep": _kept(schedule),
            "task": schedule.task or "",
            "options": shorten(json.dumps(schedule.options), 200) if schedule.options else "",
            "models": _models(schedule),
            "graph": schedule.graph,
            "notice": schedule.notice or "",
        }
    )
    if schedule.upcoming:
        table = new_table("next ticks", *(("day", "inputs") if dated else ()))
        for each in schedule.upcoming:
            covered = (_days(each), _some(each.inputs)) if dated else ()
            add_row(table, _moment(schedule, each.tick), *covered)
        print()
        print_table(table)
    if runs:
        print()
        show_runs(schedule, runs)


def show_runs(schedule: Schedule, runs: Sequence[Run]) -> None:
    dated = is_dated(schedule.inputs) or bool(schedule.after)
    table = new_table("run", "tick", *["day"] * dated, "state", "job", *_COUNTS)
    for column in table.columns[2:]:
        column.no_wrap = True
    for run in runs:
        counts = (f"{getattr(run.counts, count):,}" if run.job else "" for count in _COUNTS)
        when = _moment(schedule, run.tick) or run.trigger
        add_row(table, run.id, when, *[_days(run)] * dated, run.state, run.job or "", *counts)
    print_table(table)
    for run in runs:
        if run.reason:
            print(plain(f"Run {run.id}: {run.reason}{_remedy(run) if dated else ''}"))
        if run.kept_for:
            print(plain(f"Run {run.id}: its job is kept for the only result of {run.kept_for}"))


def show_revisions(schedule: Schedule, revisions: Sequence[Revision], as_json: bool) -> None:
    if as_json:
        print_json(revisions)
        return
    table = new_table("revision", "made", "models", "changes")
    for each in revisions:
        back = [f"back to revision {each.restores}"] if each.restores else []
        first, *more = [*back, *each.changes] or ["added" * (each.number == 1)]
        add_row(table, each.number, _moment(schedule, each.created_at), _models(each), first)
        for change in more:
            add_row(table, "", "", "", change)
    print_table(table)


def show_days(days: Sequence[ScheduleDay], as_json: bool) -> None:
    if as_json:
        print_json(days)
    elif not days:
        say("The schedule has covered no such day.")
    else:
        table = new_table("day", "answer", "revision", "latest run", "reason")
        for each in days:
            add_row(
                table, each.day, each.job or "", each.revision or "", each.state, each.reason or ""
            )
        print_table(table)


def _models(pinned: Schedule | Revision) -> str:
    digests = {tag: f" ({digest[:19]})" for tag, digest in pinned.model_digests.items()}
    return ", ".join(f"{t}: {model}{digests.get(t, '')}" for t, model in pinned.models.items())


def _selection(schedule: Schedule) -> str:
    least = [] if schedule.min_score is None else [f"score from {schedule.min_score:g}"]
    labels = [f"label {' or '.join(schedule.label)}"] if schedule.label else []
    return ", ".join([schedule.after, *labels, *least, *schedule.where]) if schedule.after else ""


def _kept(schedule: Schedule) -> str:
    if schedule.keep is None:
        return ""
    unit = "" if isinstance(schedule.keep, str) else " run" + "s" * (schedule.keep > 1)
    rest = "strictly" if schedule.keep_strictly else "and the only results of files that exist"
    return f"{schedule.keep}{unit}, {rest}"


def _remedy(run: Run) -> str:
    if run.state != "skipped" or run.reason is None:
        return ""
    if run.trigger != "cron" or run.reason.startswith("the clock"):
        return ""
    if run.tick and not run.reason.startswith("paused"):
        return ". The next tick to run covers its days."
    return f". To make up: skerry schedule backfill {run.schedule} {run.first_day} {run.day}"


def _fields(fields: dict[str, str]) -> None:
    for name, value in fields.items():
        if value:
            print(plain(f"{name:<10}{value}"))


def _days(run: Run | Upcoming) -> str:
    return str(run.day) if run.first_day == run.day else f"{run.first_day} to {run.day}"


def _some(inputs: Sequence[str]) -> str:
    return ", ".join(inputs[:_SHOWN_INPUTS]) + ", ..." * (len(inputs) > _SHOWN_INPUTS)


def _moment(schedule: Schedule, moment: datetime | None) -> str:
    if moment is None:
        return ""
    try:
        return f"{moment.astimezone(ZoneInfo(schedule.tz)):%Y-%m-%d %H:%M:%S %Z}"
    except ZoneInfoNotFoundError:  # The service may know newer zones than this machine.
        return f"{moment:%Y-%m-%d %H:%M:%S %Z}"
