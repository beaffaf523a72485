"""Shows a job's progress: a live bar on a terminal or in a notebook, and lines in a log."""

import time
from collections import deque
from collections.abc import Callable, Iterable
from datetime import timedelta
from html import escape
from typing import TypeVar

from rich.progress import BarColumn, Progress, TextColumn

from skerry._internal import notebooks
from skerry._internal.terminal import console, plain, say
from skerry.schema.records import Job

J = TypeVar("J", bound=Job)

RATE_WINDOW_SECONDS = 10
LOG_EVERY_SECONDS = 10


def followed(states: Iterable[J], progress: bool | Callable[[J], object] | None) -> J:
    """Returns the last state. With no `progress`, a bar is shown only where someone sees it."""
    if progress is None:
        progress = notebooks.in_notebook() or console(stderr=True).is_terminal
    if progress is True:
        return follow(states)
    for job in states:
        if progress:
            progress(job)
    return job


def follow(states: Iterable[J]) -> J:
    """Returns the last state."""
    return _in_a_cell(states) if notebooks.in_notebook() else _on_standard_error(states)


def _in_a_cell(states: Iterable[J]) -> J:
    handle, pace, shown = notebooks.display(""), Pace(), ""
    try:
        for job in states:
            value = f' value="{job.progress:.3f}"' if job.listed else ""
            text = escape(f"{job.name}: {pace.describe(job, time.monotonic())}")
            if (html := f"<progress{value}></progress> {text}") != shown:
                notebooks.update(handle, shown := html)
    finally:
        notebooks.update(handle, "")
    return job


def _on_standard_error(states: Iterable[J]) -> J:
    stderr = console(stderr=True)
    name, detail = (
        TextColumn(f"{{task.fields[{key}]}}", markup=False) for key in ("name", "detail")
    )
    pace = Pace()
    logged, step = time.monotonic(), ""
    with Progress(
        name, BarColumn(24), detail, console=stderr, transient=True, disable=not stderr.is_terminal
    ) as bar:
        task = bar.add_task("", total=None, name="", detail="")
        for job in states:
            now = time.monotonic()
            text = pace.describe(job, now)
            total = job.counts.sources if job.listed else None
            done = job.progress * job.counts.sources
            bar.update(task, total=total, completed=done, name=plain(job.name), detail=text)
            before, step = step, (job.notice or "").partition(":")[0]  # Its figures come after.
            is_due = now - logged > LOG_EVERY_SECONDS or step not in ("", before)
            if not stderr.is_terminal and is_due:
                say(f"{job.name}: {text}")
                logged = now
    return job


class Pace:
    """Rate and time left, from the moments at which the counts were seen to change."""

    def __init__(self) -> None:
        self._seen: deque[tuple[float, int, float]] = deque()

    def describe(self, job: Job, now: float) -> str:
        counts = job.counts
        if job.notice:
            return job.notice
        if job.state == "queued":
            return "waiting for its turn on a worker"
        items, done = counts.ok + counts.failed, job.progress * counts.sources
        # The early stages of a graph with state make progress, and no rows.
        if (items or done) and (not self._seen or (items, done) != self._seen[-1][1:]):
            self._seen.append((now, items, done))
            while len(self._seen) > 2 and now - self._seen[1][0] > RATE_WINDOW_SECONDS:
                self._seen.popleft()
        parts = [f"{counts.sources_done:,}/{counts.sources:,}{'' if job.listed else '+'} files"]
        if len(self._seen) > 1:
            (then, items_then, sources_then), latest = self._seen[0], self._seen[-1][0]
            if items > items_then:
                parts.append(f"{(items - items_then) / (latest - then):,.1f} items/s")
            if job.listed and done > sources_then:
                each = (latest - then) / (done - sources_then)
                left = round((counts.sources - done) * each)
                parts.append(f"{timedelta(seconds=left)} left")
        return "  ".join([*parts, f"{counts.failed:,} failed"])
