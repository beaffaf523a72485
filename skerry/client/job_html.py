"""How a job looks in a notebook."""

import base64
import csv
import io
from collections.abc import Callable, Iterable
from contextlib import suppress
from html import escape
from pathlib import Path, PurePosixPath

from skerry.errors import SkerryError
from skerry.schema.records import Job, Summary

_THUMBNAIL = (640, 640)  # A notebook's file holds every image that it shows.
_MOST_LINES = 8


def card(job: Job, summarize: Callable[[], Summary]) -> str:
    counts = job.counts
    reused = f" ({counts.reused:,} reused)" if counts.reused else ""
    parts = [
        f"<p><b>{escape(job.name)}</b> <code>{escape(job.id)}</code> {job.state}: "
        f"{counts.ok:,} ok{reused}, {counts.failed:,} failed</p>"
    ]
    parts += [f"<p>{escape(text)}</p>" for text in (job.error, job.notice, *job.warnings) if text]
    with suppress(SkerryError):  # The job may be gone, or its service.
        summary = summarize()
        parts.append(_table("Label", [(each.label, each.count) for each in summary.labels]))
        parts.append(_table("Failure", [(each.cause, each.count) for each in summary.failures]))
    return "".join(parts)


def _table(heading: str, counted: list[tuple[str, int]]) -> str:
    if not counted:
        return ""
    lines = counted[:_MOST_LINES]
    if rest := counted[_MOST_LINES:]:
        lines.append((f"{len(rest):,} more", sum(count for _, count in rest)))
    cells = "".join(f"<tr><td>{escape(name)}</td><td>{count:,}</td></tr>" for name, count in lines)
    return f"<table><tr><th>{heading}</th><th>Count</th></tr>{cells}</table>"


def gallery(folder: Path) -> str:
    """Of an export in the format `images`."""
    figures = "".join(_figures(folder)) or "No item to show."
    return f'<div style="display:flex;flex-wrap:wrap;gap:8px">{figures}</div>'


def _figures(folder: Path) -> Iterable[str]:
    from PIL import Image

    with (folder / "sources.csv").open(encoding="utf-8-sig", newline="") as listing:
        items = list(csv.DictReader(listing))
    for item in items:
        with Image.open(folder / item["file"]) as image:
            image.thumbnail(_THUMBNAIL)
            image.save(small := io.BytesIO(), "JPEG", quality=85)
        frame = "" if item["frame"] == "0" else f", frame {item['frame']}"
        name = escape(PurePosixPath(item["source"]).name + frame)
        data = base64.b64encode(small.getvalue()).decode()
        yield (
            f'<figure style="margin:0"><img src="data:image/jpeg;base64,{data}" alt="{name}" '
            f'style="max-height:240px"><figcaption>{name}</figcaption></figure>'
        )
