"""Jobs and results, laid out for people."""

from collections.abc import Iterable, Sequence
from datetime import timedelta
from itertools import islice
from pathlib import Path
from typing import Any

from rich.table import Table
from rich.text import Text

from skerry._internal.terminal import console, plain, say
from skerry.cli.tables.grid import add_row, local_time, new_table, print_table
from skerry.schema.records import Job, Queue, Worker
from skerry.schema.uploads import own_name

_STYLES = {"succeeded": "green", "failed": "red", "running": "cyan", "cancelled": "yellow"}
_SHOWN_ELEMENTS = 5
_SEARCHED_ROWS, _SEARCHED_DETECTIONS = (
    5000,
    100_000,
)  # How far a table looks for failed rows to show.


def _state(job: Job) -> Text:
    return Text(job.state, style=_STYLES.get(job.state, ""))


def _files(job: Job) -> str:
    return f"{job.counts.sources_done:,}/{job.counts.sources:,}{'' if job.listed else '+'}"


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f"{seconds:.1f} s" if seconds < 100 else str(timedelta(seconds=round(seconds)))


def show_jobs(jobs: Sequence[Job]) -> None:
    if not jobs:
        say("There are no jobs yet. Start one with `skerry run` or `skerry submit`.")
        return
    table = new_table("id", "name", "state", "files", "failed", "created", "took")
    table.columns[0].no_wrap = True
    for job in jobs:
        cells = (_files(job), f"{job.counts.failed:,}", local_time(job.created_at))
        add_row(table, job.id, job.name, _state(job), *cells, _duration(job.seconds))
    print_table(table)


def show_workers(workers: Sequence[Worker]) -> None:
    if not workers:
        say("No worker is alive. Start one with `skerry up` or `skerry worker`.")
        return
    table = new_table("worker", "device", "hardware", "cores", "processes", "started", "job")
    for worker in workers:
        cells = (worker.hardware, worker.cores, worker.processes, local_time(worker.started_at))
        doing = ", ".join([*worker.jobs, *["drained"] * worker.drained]) or "idle"
        add_row(table, worker.name, worker.device, *cells, doing)
    print_table(table)


def show_queues(queues: Sequence[Queue]) -> None:
    if not queues:
        return
    table = new_table("queue", "workers", "jobs", "chunks", "longest wait")
    for queue in queues:
        jobs = f"{queue.running_jobs:,} running, {queue.waiting_jobs:,} waiting"
        chunks = f"{queue.running_chunks:,} running, {queue.waiting_chunks:,} waiting"
        wait = _duration(queue.oldest_wait_seconds)
        add_row(table, queue.name, queue.workers, jobs, chunks, wait)
    console().print()
    print_table(table)


def _ok(job: Job) -> str:
    reused = f" ({job.counts.reused:,} reused)" if job.counts.reused else ""
    return f"{job.counts.ok:,} ok{reused}"


def show_job(job: Job) -> None:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold")
    table.add_column(overflow="fold")
    skipped = f", {job.counts.skipped:,} skipped" if job.counts.skipped else ""
    items = job.counts.ok + job.counts.failed
    lines: list[tuple[str, object]] = [
        ("job", f"{job.id} ({job.name})"),
        ("state", _state(job)),
        ("error", job.error),
        ("waiting", job.notice and Text(plain(job.notice), style="yellow")),
        *(("warning", Text(plain(text), style="yellow")) for text in job.warnings),
        ("files", f"{_files(job)} done{skipped}"),
        ("items", f"{_ok(job)}, {job.counts.failed:,} failed"),
        ("day", job.day and str(job.day)),
        ("export", job.exported and f"{job.exported.state}: {job.exported.to}"),
        ("created", local_time(job.created_at)),
        ("ran for", _duration(job.seconds)),
        ("rate", job.seconds and items and f"{items / job.seconds:,.1f} items a second"),
        ("device", job.device),
        ("made by", job.created_by),
        ("graph", job.graph),
    ]
    for tag, network in job.networks.items():
        how = f"{network.backend} ({network.device}, {network.precision})"
        lines.append(
            (
                "network",
                f"{tag}: {network.model} on {how}",
            )
        )
    for heading, value in lines:
        if value:
            add_row(table, heading, value)
    print_table(table)


def show_timings(job: Job) -> None:
    items = job.counts.ok - job.counts.reused + job.counts.failed
    total = sum(timing.seconds for timing in job.timings)
    if not (items and total):
        return
    table = new_table("island", "backend", "ms an item", "share")
    table.columns[2].justify = table.columns[3].justify = "right"
    for timing in job.timings:
        cells = (f"{timing.seconds / items * 1000:,.2f}", f"{timing.seconds / total:.0%}")
        add_row(table, timing.name, timing.backend or "", *cells)
    console().print()
    print_table(table)


def show_devices(offers: Sequence[dict[str, Any]]) -> None:
    table = new_table("device", "", "")
    table.columns[0].no_wrap = table.columns[1].no_wrap = True
    for offer in offers:
        state = Text("ready", "green") if offer["available"] else Text("missing", "yellow")
        add_row(table, offer["device"], state, offer["detail"])
    print_table(table)


def show_results(
    job: Job, results: Iterable[dict[str, Any]], *, limit: int, stderr: bool = False
) -> None:
    rows: dict[str, list[dict[str, Any]]] = {"ok": [], "failed": []}
    wanted = {"ok": min(limit, job.counts.ok), "failed": min(limit, job.counts.failed)}
    passed = 0
    for row in islice(results, _SEARCHED_ROWS):
        if len(rows[row["status"]]) < limit:
            rows[row["status"]].append(_as_shown(row))
        else:
            passed += len(row["detections"])
        if passed > _SEARCHED_DETECTIONS or all(
            len(rows[status]) >= count for status, count in wanted.items()
        ):
            break
    _print_results(rows["ok"], rows["failed"], stderr=stderr)
    if (more := job.counts.ok + job.counts.failed - len(rows["ok"]) - len(rows["failed"])) > 0:
        say(f"... and {more:,} more. For all: skerry results {job.id} --out results.jsonl", "dim")


def show_matches(matches: Iterable[dict[str, Any]], *, limit: int) -> None:
    """The rows that a filter keeps. The job's counts do not tell how many there are."""
    rows = list(map(_as_shown, islice(matches, limit + 1)))
    good = [row for row in rows[:limit] if row["status"] == "ok"]
    _print_results(good, [row for row in rows[:limit] if row["status"] == "failed"])
    if not rows:
        say("No item matches.")
    elif len(rows) > limit:
        say("... and more that match. For all, add --out results.jsonl, with no --limit", "dim")


def _as_shown(row: dict[str, Any]) -> dict[str, Any]:
    """Only what a table shows of a row, which may be a thousandth of it."""
    outputs = row["outputs"] or {}
    cells = dict(zip(outputs, _cells(list(outputs.values())), strict=True))
    return {key: row[key] for key in ("source", "frame", "status", "error")} | {"cells": cells}


def _print_results(
    good: Sequence[dict[str, Any]], failed: Sequence[dict[str, Any]], *, stderr: bool = False
) -> None:
    if good:
        sources = [own_name(row["source"]) for row in good]
        folder = shared_folder(sources)
        frames = ["frame"] if any(row["frame"] for row in good) else []
        table = new_table("source", *frames, *good[0]["cells"])
        names = [source.removeprefix(folder) for source in sources]
        table.columns[0].min_width = min(max(map(len, names)), 24)
        for name, row in zip(names, good, strict=True):
            add_row(table, name, *(row[f] for f in frames), *row["cells"].values())
        print_table(table, stderr=stderr)
    for row in failed:
        console(stderr=stderr).print(plain(f"failed: {row['error']}"), style="red", soft_wrap=True)


def _cells(outputs: Sequence[Any]) -> list[Text]:
    """Lists that belong together, such as scores and labels, get a line for each element."""
    lengths = [len(output) for output in outputs if isinstance(output, list)]
    in_step = len(lengths) > 1 and len(set(lengths)) == 1 and lengths[0] > 0
    cells = []
    for output in outputs:
        lines = [brief(output)]
        if in_step and isinstance(output, list):
            lines = [brief(element) for element in output[:_SHOWN_ELEMENTS]]
            lines += [f"... ({len(output):,})"] if len(output) > _SHOWN_ELEMENTS else []
        cells.append(Text("\n".join(map(plain, lines))))
    return cells


def shared_folder(sources: Sequence[str]) -> str:
    folder = sources[0]
    while folder and not all(source.startswith(f"{folder}/") for source in sources):
        folder = folder.rpartition("/")[0]
    return f"{folder}/" if folder else ""


def brief(value: Any, *, nested: bool = False) -> str:
    """An output in a few words."""
    if isinstance(value, dict) and "artifact" in value:
        return f"{'x'.join(map(str, value['shape']))} {value['dtype']} artifact"
    if not isinstance(value, list):
        return f"{value:.4g}" if isinstance(value, float) else "-" if value is None else str(value)
    shown = [brief(element, nested=True) for element in value[:_SHOWN_ELEMENTS]]
    if len(value) > _SHOWN_ELEMENTS:
        shown.append(f"... ({len(value):,})")
    text = ("; " if value and isinstance(value[0], str) else " ").join(shown)
    return f"[{text}]" if nested else text or "none"


def show_outcome(job: Job, out: Path | str | None) -> None:
    counts = job.counts
    summary = f"{_ok(job)}, {counts.failed:,} failed"
    summary += f", {counts.skipped:,} skipped" if counts.skipped else ""
    summary += f" in {_duration(job.seconds)}" if job.seconds else ""
    style = "yellow" if counts.failed and job.state == "succeeded" else _STYLES.get(job.state)
    state = "finished" if job.state == "succeeded" and counts.failed else job.state
    say(f"Job {job.id} {state}: {summary}.", style)
    if job.error:
        say(job.error, "red")
    if job.exported and job.exported.state == "delivered":
        say(f"Delivered to {job.exported.to}")
    elif job.exported and job.exported.state == "superseded":
        say(f"A newer job's rows are at {job.exported.to}, and stay there.")
    if out:
        say(f"Wrote {out}")
