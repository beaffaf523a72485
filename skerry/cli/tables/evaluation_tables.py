"""An evaluation, and a comparison of two, laid out for people."""

import math
from collections import Counter
from collections.abc import Sequence

from skerry._internal.terminal import console, plain
from skerry.cli.tables.grid import show_rows
from skerry.cli.tables.job_tables import shared_folder
from skerry.schema.evaluations import Comparison, Evaluation, Figures, Mark, Precisions, ScoredItem
from skerry.schema.uploads import own_name

_CLASSES = 100
_MATRIX = 8  # With more classes it would not fit, and the commonest confusions are listed instead.
_NOTHING = "(nothing)"
_TITLES = {"ap_small": "AP small", "ap_medium": "AP medium", "ap_large": "AP large"}
_TITLES |= {name: name for name in ("accuracy", "precision", "recall")}
_RATES = ("precision", "recall", "f1")


def _title(name: str) -> str:
    if name.startswith("mask_"):
        return f"mask {_title(name.removeprefix('mask_'))}"
    return _TITLES.get(name, name.upper())


def _shown(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def _print(*lines: str) -> None:
    for line in lines:
        console().print(plain(line), soft_wrap=True)


def _line(figures: Precisions, names: Sequence[str]) -> str:
    values = ((name, getattr(figures, name)) for name in names)
    return "  ".join(f"{_title(name)} {value:.3f}" for name, value in values if value is not None)


def _threshold(figures: Figures) -> str:
    """Rounded down, so that the score at the threshold is still kept."""
    return "-" if figures.threshold is None else _shown(math.floor(figures.threshold * 1000) / 1000)


def show_evaluation(found: Evaluation) -> None:
    if found.worst:
        rows = [
            [_marks(item.misses), item.error or _marks(item.false_alarms)] for item in found.worst
        ]
        headings = ["is", "taken for"] if found.kind == "classes" else ["misses", "false alarms"]
        _show_items("worst items", found.worst, headings, rows)
    _show_classes(found)
    _show_confusion(found)
    _print(f"Scored {found.items:,} item{'s' * (found.items != 1)} against {found.truth}.")
    if found.kind == "classes":
        _print(_line(found, ["accuracy"]), f"Mean of the classes: {_line(found, _RATES)}")
        return
    if found.kind == "tracks":
        switches = f"id switches {found.id_switches:,}"
        _print(f"Tracks: {_line(found, ['hota', 'idf1', 'mota'])}  {switches}")
    if found.kind != "masks":
        _print(f"Boxes: {_line(found, list(Precisions.model_fields))}")
    if found.masks:
        _print(f"Masks: {_line(found.masks, list(Precisions.model_fields))}")
    at = "Overall" if found.threshold is None else f"Best F1, at threshold {_threshold(found)}"
    _print(f"{at}: {_line(found, _RATES)}")


def _show_classes(found: Evaluation) -> None:
    have = found.figures()
    names = [n for n in ("hota", "idf1", "mota", "ap", "ap50", "mask_ap", *_RATES) if n in have]
    true = [each for each in found.by_class if each.count]
    rows = (
        [each.label, f"{each.count:,}", *(_shown(each.figures().get(name)) for name in names)]
        for each in true[:_CLASSES]
    )
    show_rows(["class", "true", *map(_title, names)], rows)
    _print(*_more(len(true) - _CLASSES), "")


def _more(count: int) -> list[str]:
    return [f"... and {count:,} more. For all, add: --json"] if count > 0 else []


def _show_confusion(found: Evaluation) -> None:
    cells = {(cell.truth, cell.found): cell.count for cell in found.confusion}
    labels: list[str | None] = [each.label for each in found.by_class]
    if found.kind == "classes" and len(labels) <= _MATRIX:
        true = [each.label for each in found.by_class if each.count]
        labels += [None] * any(label is None for _, label in cells)
        rows = ([one, *(f"{cells.get((one, other), 0):,}" for other in labels)] for one in true)
        show_rows(["true \\ found", *(label or _NOTHING for label in labels)], rows)
        _print("")
    elif mixed := [(a, b, count) for (a, b), count in cells.items() if a and b and a != b]:
        _print("Commonest confusions:")
        _print(*(f"{count:>8,}  {a} taken for {b}" for a, b, count in mixed[:10]), "")


def _marks(marks: list[Mark]) -> str:
    if len(marks) == 1 and marks[0].score is not None:
        return f"{marks[0].label} {marks[0].score:.2f}"
    counts = Counter(mark.label for mark in marks).most_common()
    named = [label if count == 1 else f"{label} ({count})" for label, count in counts[:4]]
    return ", ".join(named) + ", ..." * (len(counts) > 4)


def _show_items(
    title: str, items: Sequence[ScoredItem], headings: list[str], rows: list[list[str]]
) -> None:
    sources = [own_name(item.source) for item in items]
    folder = shared_folder(sources)
    frames = ["frame"] if any(item.frame > 0 for item in items) else []
    show_rows(
        [title, *frames, *headings],
        (
            [source.removeprefix(folder), *(item.frame for _ in frames), *row]
            for source, item, row in zip(sources, items, rows, strict=True)
        ),
    )
    _print("")


def _errors(item: ScoredItem) -> str:
    parts = ("missed", item.misses), ("false", item.false_alarms)
    said = "; ".join(f"{word} {_marks(marks)}" for word, marks in parts if marks)
    return "failed" if item.error else said or "right"


def show_comparison(found: Comparison) -> None:
    a, b = found.a, found.b
    sides = [f"A: {a.job}", f"B: {b.job}"]
    if items := found.items:
        rows = [[f"{each.change:+}", _errors(each.a), _errors(each.b)] for each in items]
        _show_items("item", [each.b for each in items], ["errors", *sides], rows)

    def show(
        title: str, old: dict[str, float], new: dict[str, float], by: dict[str, float]
    ) -> None:
        shown = _title if title == "figure" else str
        rows = ([shown(n), _shown(old[n]), _shown(new[n]), f"{by[n]:+.3f}"] for n in by)
        show_rows([title, *sides, "change"], rows)
        _print("")

    if changed := dict([each for each in found.classes.items() if each[1]][:20]):
        show(f"{'F1' if a.kind == 'classes' else 'AP'} by class", a.classes, b.classes, changed)
    show("figure", a.figures(), b.figures(), found.changes)
    name, old, new = _title(found.figure), a.figures()[found.figure], b.figures()[found.figure]
    if found.better is None:
        _print(f"Neither is better: {name} is {old:.3f} for both.")
    else:
        winner, high, low = (b if found.better == "b" else a).job, max(old, new), min(old, new)
        _print(f"{found.better.upper()} ({winner}) is better: {name} {high:.3f} against {low:.3f}.")
    _print(
        f"B makes fewer errors on {found.improved:,} of {b.items:,} items, "
        f"and more on {found.worsened:,}."
    )
