"""The differences between two jobs, laid out for people."""

import math
from typing import Any

from skerry._internal.terminal import console, plain, say
from skerry.analysis.diff.findings import Change, Diff, Kind
from skerry.cli.tables.grid import show_rows
from skerry.cli.tables.job_tables import brief, shared_folder
from skerry.schema.uploads import own_name

_SHOWN_CHANGES = 4  # Of one item.
_WORDS: dict[Kind, str] = {
    "only_a": "only in A",
    "only_b": "only in B",
    "status": "status",
    "label": "label",
    "added": "added",
    "removed": "removed",
    "moved": "moved",
    "score": "score",
    "embedding": "embedding",
    "artifact": "artifact",
    "value": "value",
}


def show_diff(diff: Diff) -> None:
    if diff.differences:
        _show_items(diff)
    if more := diff.different - len(diff.differences):
        say(f"... and {more:,} more. For all, add: --out differences.jsonl", "dim")
    share = math.floor(round(diff.agreement * 1000, 9)) / 10  # Down, so that 100% means all.
    lines = [
        f"The jobs agree on {diff.items - diff.different:,} of {diff.items:,} items ({share:g}%)."
    ]
    if diff.failed_in_both:
        lines.append(f"Left out, as they failed in both: {diff.failed_in_both:,}")
    if diff.kinds:
        counts = ", ".join(f"{_WORDS[kind]} {count:,}" for kind, count in diff.kinds.items())
        lines.append(f"Items by change: {counts}")
    if diff.label_changes:
        lines.append("Commonest label changes:")
        lines += [f"{c.count:>8,}  {brief(c.a)} -> {brief(c.b)}" for c in diff.label_changes]
    for line in lines:
        console().print(plain(line), soft_wrap=True)


def _show_items(diff: Diff) -> None:
    sources = [own_name(item.source) for item in diff.differences]
    folder = shared_folder(sources)
    frames = ["frame"] if any(item.frame for item in diff.differences) else []
    rows: list[list[object]] = []
    for source, item in zip(sources, diff.differences, strict=True):
        lines = [_cells(change) for change in item.changes[:_SHOWN_CHANGES]]
        if (more := len(item.changes) - _SHOWN_CHANGES) > 0:
            lines.append([f"and {more:,} more"])
        lead = [source.removeprefix(folder), *(item.frame for _ in frames)]
        rows += [[*("" if n else cell for cell in lead), *line] for n, line in enumerate(lines)]
    show_rows(["source", *frames, "change", f"A: {diff.a}", f"B: {diff.b}"], rows)
    console().print()


def _cells(change: Change) -> list[str]:
    what = change.output or _WORDS[change.kind]
    if change.similarity is not None:
        what += f" ({'IoU' if change.kind == 'moved' else 'cosine'} {change.similarity:.3g})"
    if change.kind == "artifact":
        return [what, *(side["artifact"].rpartition("/")[2][:12] for side in (change.a, change.b))]
    show = brief if change.kind in ("value", "status") else _detection
    a, b = show(change.a), show(change.b)
    if a == b and change.kind in ("value", "score"):  # They part beyond the digits that are shown.
        a, b = (repr(x["score"] if change.kind == "score" else x) for x in (change.a, change.b))
    return [what, a, b]


def _detection(found: Any) -> str:
    if found is None:
        return ""
    score = None if found["score"] is None else f"{found['score']:.3g}"
    box = found["box"] and brief([round(number) for number in found["box"]], nested=True)
    return " ".join(filter(None, (found["label"], score, box)))
