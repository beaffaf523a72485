"""The class of each whole image: from a column, or from the folder that it is in."""

from collections.abc import Callable, Iterable
from posixpath import relpath

from skerry._internal.validation import fold_key
from skerry.analysis.evaluation.files import Files
from skerry.analysis.evaluation.items import Case, Findings, Item, Pairing, Size, Thing
from skerry.analysis.evaluation.matching.classes import folded
from skerry.analysis.evaluation.matching.images import ImageTruth, TrueImage
from skerry.analysis.evaluation.matching.paths import parts_of
from skerry.schema.records import cell_text
from skerry.schema.uploads import own_name

_DEEPEST = 32


def columns_of(findings: Findings) -> list[str]:
    return list(dict.fromkeys(name for item in findings.items for name in item.columns or ()))


def column_called(name: str, findings: Findings) -> str | None:
    columns = columns_of(findings)
    alike = [column for column in columns if fold_key(column) == fold_key(name)]
    return name if name in columns else alike[0] if len(alike) == 1 else None


def of_column(column: str, findings: Findings) -> Pairing:
    cells = (cell_text((item.columns or {}).get(column)) for item in findings.items)
    return _pairing(findings.items, cells)


def of_folders(findings: Findings, renamed: Iterable[str]) -> Pairing:
    """Each file's own folder, unless more are named after labels at a level above: fox/2024/."""
    folders = [parts_of(item.source)[:-1] for item in findings.items]
    labels = {folded(label.split(",")[0]) for label in (*findings.labels(), *renamed)}
    distinct = set(folders)

    def at(level: int, folder: tuple[str, ...]) -> str:
        return folder[level] if -len(folder) <= level < len(folder) else ""

    def named(level: int) -> int:
        return len(labels.intersection(folded(at(level, folder)) for folder in distinct))

    level = max(range(-1, _DEEPEST), key=named)
    return _pairing(findings.items, (at(level, folder) for folder in folders))


def _pairing(items: list[Item], names: Iterable[str]) -> Pairing:
    """People who type a class spell it in several ways, of which the first stands for all."""
    pairing = Pairing([], [], set())
    spellings: dict[str, str] = {}
    things: dict[str, list[Thing]] = {}
    for item, name in zip(items, names, strict=True):
        if not name:
            pairing.items_left.append(item.name)
            continue
        if name not in things:
            things[name] = [Thing(spellings.setdefault(folded(name), name))]
        key = own_name(item.source), max(item.frame, 0)
        pairing.cases.append(Case(key, item, things[name], item.found))
    pairing.classes = sorted(spellings.values())
    return pairing


def of_tree(files: Files, folder: str) -> ImageTruth:
    """A folder with one for each class, whose files the job may have under other paths."""
    names = [relpath(path, folder) for path in files.walk(folder)]
    classes = {name: name.partition("/")[0] for name in names if "/" in name}
    images = [TrueImage(name, _one(label)) for name, label in classes.items()]
    return ImageTruth(images, sorted(set(classes.values())), set(), folder)


def _one(label: str) -> Callable[[Size], list[Thing]]:
    return lambda _: [Thing(label)]
