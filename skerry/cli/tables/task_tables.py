"""Tasks and what they found, laid out for people."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, groupby, islice
from typing import TYPE_CHECKING, Any

from rich.table import Table
from rich.text import Text

from skerry._internal.terminal import console, plain, say
from skerry.cli.tables.grid import add_row, new_table, print_table
from skerry.cli.tables.job_tables import shared_folder
from skerry.schema.records import Job
from skerry.schema.tasks import TaskInfo
from skerry.schema.uploads import own_name
from skerry.tasks.registry import find_task
from skerry.tasks.task import Task

if TYPE_CHECKING:
    from skerry.cli.readers import Reader
    from skerry.storage.reader import LocalReader

Row = dict[str, Any]

_SHOWN_FILES = 20
_SHOWN_LABELS = 6
_READ_ROWS = 2000  # However large the job, so that the summary comes at once.


def _hub_name(model: str) -> str:
    return model.removeprefix("hf://").partition("@")[0]


def show_tasks(tasks: Sequence[TaskInfo]) -> None:
    table = new_table("task", "", "options", "default model")
    table.columns[0].no_wrap = True
    for task in tasks:
        options, model = ", ".join(task.options["properties"]), _hub_name(task.model)
        add_row(table, Text(task.name, "bold"), task.summary, options, f"{model} ({task.license})")
    print_table(table)
    say("\nTo run one: skerry run detect photos/     For more on one: skerry tasks detect", "dim")


def show_task(task: TaskInfo) -> None:
    out = console()
    out.print(Text.assemble((task.name, "bold"), f": {task.summary}"))
    out.print(f"It gives {', '.join(task.outputs)}.\n")
    if options := task.options["properties"]:
        table = new_table("--set", "default", "")
        table.columns[0].no_wrap = True
        for name, option in options.items():
            default = option.get("default")
            add_row(table, name, "" if default is None else default, option["description"])
        print_table(table)
        out.print()
    table = new_table("--net", "default model", "licence", "")
    for each in task.networks:
        add_row(table, each.tag, _hub_name(each.model), each.license, each.when)
    print_table(table)
    out.print("", *task.examples, sep="\n", soft_wrap=True)


def show_findings(name: str, job: Job, reader: "Reader | LocalReader", *, stderr: bool) -> None:
    """A line for each of the first files, then the failures, then the whole job in a sentence."""
    task, out = find_task(name), console(stderr=stderr)
    good = islice(reader.results(job.id, status="ok"), _READ_ROWS)
    files = [
        (own_name(source), list(rows))
        for source, rows in islice(groupby(good, lambda row: row["source"]), _SHOWN_FILES)
    ]
    shown = sum(len(rows) for _, rows in files)
    if files:
        table, folder = Table.grid(padding=(0, 3)), shared_folder([name for name, _ in files])
        table.add_column(style="bold", overflow="fold")
        table.add_column(overflow="fold")
        for number, (source, rows) in enumerate(files, 1):
            is_cut = number == len(files) and shown == _READ_ROWS < job.counts.ok
            add_row(table, source.removeprefix(folder), _file(task, rows, is_cut=is_cut))
        print_table(table, stderr=stderr)
    if shown < job.counts.ok:
        out.print(f"... and {job.counts.ok - shown:,} more", style="dim")
    failed = reader.results(job.id, status="failed") if job.counts.failed else ()
    for row in islice(failed, _SHOWN_FILES):
        out.print(plain(f"failed: {row['error']}"), style="red", soft_wrap=True)
    if job.counts.failed > _SHOWN_FILES:
        out.print(f"For every failure: skerry results {job.id} --status failed", style="dim")
    if files:
        out.print("\n" + plain(_total(task, job, reader, files)), style="bold", soft_wrap=True)


def _file(task: Task, rows: Sequence[Row], *, is_cut: bool) -> Text:
    """What one image has, or one video in its frames."""
    outputs = [row["outputs"] for row in rows]
    if "embedding" in outputs[0]:
        said = f"a vector of {_length(outputs[0]['embedding']):,} numbers"
    elif "picture" in outputs[0]:
        count = max(len(row["detections"]) for row in rows)
        said = _many(count, *task.finds) + " at the most" * (len(rows) > 1) if count else ""
    elif task.labels_are == "text":
        said = _cut(" | ".join(dict.fromkeys(chain(*(each["labels"] for each in outputs)))), 100)
    elif task.labels_are == "ranks" and len(rows) == 1:
        ranked = list(zip(outputs[0]["labels"], outputs[0]["scores"], strict=True))
        ranked = ranked[:1] + [(label, score) for label, score in ranked[1:3] if score >= 0.01]
        said = ", ".join(f"{_short(label)} {_percent(score)}" for label, score in ranked)
    elif task.labels_are == "ranks":
        best = Counter(_short(label) for each in outputs for label in each["labels"][:1])
        said = _some(f"{label} in {count:,}" for label, count in best.most_common())
    else:
        most: Counter[str] = Counter()
        for each in outputs:
            most |= Counter(map(_short, each["labels"]))
        if list(most) == [task.finds[0]]:
            said = _many(most.total(), *task.finds)
        else:
            said = _some(f"{label} ({n:,})" if n > 1 else label for label, n in most.most_common())
        said += " at the most" if len(rows) > 1 and any(n > 1 for n in most.values()) else ""
    frames = f"{'the first ' * is_cut}{len(rows):,} frames: " if len(rows) > 1 else ""
    return Text.assemble((frames, "dim"), plain(said) if said else ("nothing", "dim"))


def _total(
    task: Task, job: Job, reader: "Reader | LocalReader", files: Sequence[tuple[str, list[Row]]]
) -> str:
    items = _many(job.counts.ok, "image", "images")
    if job.counts.ok > job.counts.sources or any(len(rows) > 1 for _, rows in files):
        items = f"{job.counts.ok:,} frames of {_many(job.counts.sources, 'file', 'files')}"
    if "picture" in task.outputs:
        return f"Processed {items}. Look at them before you share them: a detector can miss."
    if "labels" not in task.outputs:
        return f"Embedded {items}."
    summary = reader.summary(job.id)
    labels = [(_short(each.label), each.count) for each in summary.labels]
    if task.labels_are == "ranks":
        return f"Classified {items}: {_counted(labels)}."
    if not (count := sum(summary.scores)):
        return f"Found no {task.finds[1]} in {items}. A lower --set threshold=... may find some."
    kinds = f": {_counted(labels)}" if task.labels_are == "kinds" else ""
    kinds = "" if [label for label, _ in labels] == [task.finds[0]] else kinds
    return f"Found {_many(count, *task.finds)} in {items}{kinds}."


def _length(vector: Any) -> int:
    """A long one is stored beside its row, which has only its shape."""
    return int(vector["shape"][-1]) if isinstance(vector, dict) else len(vector)


def _short(label: str | int) -> str:
    """An ImageNet label is a list of synonyms, and a class without a name has only its number."""
    name = str(label).partition(", ")[0]
    return f"class {name}" if name.isdecimal() else _cut(name, 40)


def _percent(score: float) -> str:
    """A model that scores each word by itself may give even the best a tiny share."""
    return f"{score:.0%}" if score >= 0.01 else "<1%"


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 3]}..."


def _counted(labels: Iterable[tuple[str, int]]) -> str:
    return _some(f"{label} ({count:,})" for label, count in labels)


def _some(parts: Iterable[str]) -> str:
    listed = list(parts)
    if len(listed) <= _SHOWN_LABELS + 1:
        return ", ".join(listed)
    return f"{', '.join(listed[:_SHOWN_LABELS])} and {len(listed) - _SHOWN_LABELS:,} other kinds"


def _many(count: int, one: str, several: str) -> str:
    return f"{count:,} {one if count == 1 else several}"
