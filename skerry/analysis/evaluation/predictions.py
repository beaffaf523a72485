"""Scores a file of another program's findings, or of an export, in the place of a job."""

from collections import Counter
from posixpath import splitext

from pydantic import ValidationError

from skerry._internal.validation import explain
from skerry.analysis.evaluation import items
from skerry.analysis.evaluation.files import Opener, opened
from skerry.analysis.evaluation.items import Case, Findings, Item, Pairing
from skerry.analysis.evaluation.matching.classes import listed
from skerry.analysis.evaluation.scoring import Scored, evaluate, score
from skerry.analysis.evaluation.truth import coco, forms, mot
from skerry.errors import UsageError
from skerry.schema.evaluations import Scoring
from skerry.schema.records import Result


def evaluate_file(location: str, scoring: Scoring, opener: Opener) -> Scored:
    with opened(location, opener, "predictions") as (files, path):
        text = files.text(path)
    suffix = splitext(path)[1].lower()
    if suffix in (".jsonl", ".ndjson"):
        return evaluate(_of_rows(text, path), scoring, opener)
    if suffix in (".txt", ".csv"):
        return _of_mot(text, path, scoring, opener)
    if text[:4096].lstrip().startswith("["):
        return _of_results(coco.results_in(text, path), path, scoring, opener)
    dataset = coco.Coco(text, path)
    found = [
        Item(image.file_name, image.frame, image.size, dataset.things[image.id])
        for image in dataset.images.values()
    ]
    return evaluate(_findings(path, found, boxes=True), scoring, opener)


def _findings(name: str, found: list[Item], *, boxes: bool) -> Findings:
    things = [thing for item in found for thing in item.found]
    has = {
        "boxes": boxes,
        "masks": any(thing.shape for thing in things),
        "tracks": any(thing.track is not None for thing in things),
    }
    return Findings(name, found, {kind for kind, is_there in has.items() if is_there})


def _of_rows(text: str, path: str) -> Findings:
    rows = []
    for number, line in enumerate(text.split("\n"), 1):
        try:
            rows += [dict(Result.model_validate_json(line))] if line.strip() else []
        except ValidationError as error:
            raise UsageError(
                f"{path}, line {number} is no row of a job: {explain(error)}"
            ) from None
    found = [one for row in rows for one in row["detections"]]
    boxes = not found or any(one["box"] for one in found)
    return _findings(path, [items.of_row(row, boxes=boxes) for row in rows], boxes=boxes)


def _of_mot(text: str, path: str, scoring: Scoring, opener: Opener) -> Scored:
    """Such a file has no line for a frame where nothing was found."""
    with opened(scoring.truth, opener) as (files, place):
        truth = forms.read(files, place)
    if not isinstance(truth, mot.MotTruth):
        raise UsageError(f"{path} is taken for MOT text, so the truth must be a MOT gt.txt")
    frames: dict[int, Item] = {}
    for line in mot.lines_in(text, path):
        frames.setdefault(line.frame, Item(path, line.frame)).found.append(line.thing)
    for sequence in truth.sequences:
        frames = {frame: Item(path, frame) for frame in (*sequence.frames, 1)} | frames
    findings = _findings(path, list(frames.values()), boxes=True)
    return score(findings, truth.pair(findings, opener), scoring)


def _of_results(
    results: list[coco.Annotation], path: str, scoring: Scoring, opener: Opener
) -> Scored:
    """They have only the truth's ids. As for pycocotools, an image with none was found empty."""
    if not scoring.is_coco:
        raise UsageError(
            f"{path} knows images and classes only by the ids of a COCO file, so the truth must be "
            "that file"
        )
    truth = coco.Coco.read(scoring.truth, opener)
    found = {key: Item(each.file_name, each.frame, each.size) for key, each in truth.images.items()}
    strays: Counter[int | str] = Counter()
    for number, each in enumerate(results):
        if each.image_id not in found:
            strays[each.image_id] += 1
        elif each.category_id not in truth.categories:
            found[each.image_id].found.append(items.Thing(f"category {each.category_id}"))
        else:
            found[each.image_id].found.append(truth.thing(each, f"{path}, result {number}"))
    if results and strays.total() == len(results):
        raise UsageError(
            f"none of the image ids in {path} is in the truth. It has {listed(map(str, strays), 3)}"
            f", and the truth has {listed(map(str, found), 3)}"
        )
    boxes = not results or any(each.bbox for each in results)
    cases = [
        Case((item.source, item.frame), item, truth.things[key], item.found, item.size)
        for key, item in found.items()
    ]
    read = truth.truth()
    left = [f"image {key}" for key in strays]
    pairing = Pairing(cases, read.classes, read.has, left, notes=read.notes)
    return score(_findings(path, list(found.values()), boxes=boxes), pairing, scoring)
