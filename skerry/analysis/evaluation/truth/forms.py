"""Tells which form a truth has, and pairs it with what was found."""

from posixpath import basename, join, splitext

from skerry._internal.validation import quote, suggest
from skerry.access.policy import current_policy
from skerry.analysis.evaluation.files import Files, Opener, opened
from skerry.analysis.evaluation.items import Findings, Pairing
from skerry.analysis.evaluation.matching.classes import listed
from skerry.analysis.evaluation.matching.images import ImageTruth
from skerry.analysis.evaluation.truth import mot, whole_images, yolo
from skerry.analysis.evaluation.truth.coco import Coco
from skerry.errors import UsageError
from skerry.schema.evaluations import FOLDERS, Scoring

_FORMS = "a COCO .json, a YOLO data.yaml, a MOT gt.txt, one of the job's columns, or `folders`"
_TABLES = (".csv", ".tsv", ".xlsx", ".parquet", ".jsonl")


def pair(findings: Findings, scoring: Scoring, opener: Opener) -> Pairing:
    """A column outranks a file of its name, which can be given as ./NAME."""
    truth = scoring.truth
    if column := whole_images.column_called(truth, findings):
        return whole_images.of_column(column, findings)
    if truth == FOLDERS:
        return whole_images.of_folders(findings, scoring.renamed.values())
    is_relative = not (truth.startswith("/") or "://" in truth)
    if is_relative and current_policy():  # The service's own folder means nothing to its callers.
        raise _unknown(truth, findings, "file (a service takes only absolute paths)")
    with opened(truth, opener) as (files, path):
        if not (files.is_file(path) or files.is_folder(path)):
            raise _unknown(truth, findings, "file")
        return read(files, path).pair(findings, opener)


def _unknown(truth: str, findings: Findings, file: str) -> UsageError:
    hint = suggest(truth, [*whole_images.columns_of(findings), FOLDERS])
    hint = f". Give {_FORMS}" if "/" in truth or "." in truth or not hint else hint
    return UsageError(f"truth: {quote(truth, 500)} is no {file}, and no column of the job{hint}")


def read(files: Files, path: str) -> ImageTruth | mot.MotTruth:
    if files.is_folder(path):
        return _in_folder(files, path)
    suffix = splitext(path)[1].lower()
    if suffix in (".yaml", ".yml"):
        return yolo.of_yaml(files, path)
    if basename(path) in yolo.CLASS_LISTS:
        return yolo.of_class_list(files, path)
    if suffix == ".json":
        return Coco(files.text(path), path).truth()
    if suffix == ".txt" or basename(path).lower() == "gt.csv":
        return mot.MotTruth(files, [path])
    if suffix in _TABLES:
        raise UsageError(
            f"truth: {path} is a table. Run the job on it as a manifest, and give the name of its "
            "column of classes as the truth"
        )
    raise UsageError(f"truth: {path} is not of a known form. Give {_FORMS}")


def _in_folder(files: Files, folder: str) -> ImageTruth | mot.MotTruth:
    paths = [join(folder, name) for name in files.names(folder)]
    inner = [path for path in paths if files.is_folder(path)]
    for found in (
        [path for path in paths if path.lower().endswith((".yaml", ".yml"))],
        _present(files, [folder], yolo.CLASS_LISTS)[:1],
        _present(files, [folder], mot.PLACES)[:1],
        [path for path in paths if path.lower().endswith(".json")],
        [
            path
            for each in inner
            for name in files.names(each)
            if (path := join(each, name)).endswith(".coco.json")
            or (basename(each) == "annotations" and name.endswith(".json"))
        ],
    ):
        if found[1:] and all(path.endswith(".coco.json") for path in found):
            return _joined([Coco(files.text(path), path).truth() for path in found])
        if found[1:]:
            raise UsageError(f"truth: {folder} is ambiguous: it has {listed(found)}. Name one")
        if found:
            return read(files, found[0])
    if sequences := _present(files, inner, mot.PLACES):
        return mot.MotTruth(files, sequences)
    if len(inner) == len(paths) == 1 and folder.lower().endswith(".zip"):
        return _in_folder(files, inner[0])
    if not inner or {"images", "labels"} & set(map(basename, inner)):
        raise UsageError(
            f"truth: {folder} has no data.yaml, classes.txt, COCO file or gt.txt, and no folder "
            "for each class. YOLO's labels need one of the first two, which name the classes"
        )
    return whole_images.of_tree(files, folder)


def _present(files: Files, folders: list[str], names: tuple[str, ...]) -> list[str]:
    return [path for each in folders for name in names if files.is_file(path := join(each, name))]


def _joined(splits: list[ImageTruth]) -> ImageTruth:
    """Roboflow keeps a COCO file in the folder of each split."""
    for split in splits:
        for image in split.images:
            image.name, image.split = join(split.folder, image.name), split.folder
    classes = list(dict.fromkeys(name for split in splits for name in split.classes))
    notes = [note for split in splits for note in split.notes]
    return ImageTruth(
        [i for split in splits for i in split.images], classes, {"boxes"}, notes=notes
    )
