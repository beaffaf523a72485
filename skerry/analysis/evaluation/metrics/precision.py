"""COCO's average precision, by faster-coco-eval."""

from collections.abc import Iterable
from typing import Any

from faster_coco_eval import COCO, COCOeval_faster
from faster_coco_eval.core import mask as run_lengths

from skerry.analysis.evaluation.items import Case, Thing
from skerry.analysis.evaluation.metrics import shapes
from skerry.schema.evaluations import Precisions

MOST = 100  # Of a class in an image, only so many findings count.


def by_class(cases: list[Case], *, masks: bool) -> dict[str, Precisions]:
    """A class at a time, since the library keeps an entry for each pair of image and class."""
    sides: dict[str, tuple[list[tuple[int, Thing]], list[tuple[int, Thing]]]] = {}
    for number, case in enumerate(cases):
        for side, things in enumerate((case.truth, case.found)):
            for thing in things:
                sides.setdefault(thing.label, ([], []))[side].append((number, thing))
    return {
        label: _of_class(cases, truth, found, masks)
        for label, (truth, found) in sides.items()
        if any(not thing.crowd for _, thing in truth)
    }


def mean(classes: Iterable[Precisions]) -> Precisions:
    columns: dict[str, list[float]] = {}
    for each in classes:
        for name, value in each:
            if value is not None:
                columns.setdefault(name, []).append(value)
    return Precisions(**{name: sum(values) / len(values) for name, values in columns.items()})


def _of_class(
    cases: list[Case], truth: list[tuple[int, Thing]], found: list[tuple[int, Thing]], masks: bool
) -> Precisions:
    sizes = {number: cases[number].size or (1, 1) for number, _ in (*truth, *found)}
    images = [{"id": n, "width": width, "height": height} for n, (width, height) in sizes.items()]

    def dataset(things: list[tuple[int, Thing]], is_truth: bool) -> COCO:
        annotations = []
        for number, (image, thing) in enumerate(things, 1):
            entry: dict[str, Any] = {"id": number, "image_id": image, "category_id": 1}
            entry |= {
                "bbox": list(map(float, thing.box)),
                "area": float(thing.box[2] * thing.box[3]),
            }
            if masks:
                entry["segmentation"] = mask = shapes.mask_of(thing, sizes[image])
                entry["area"] = float(run_lengths.area(mask))
            if is_truth:
                entry |= {"area": shapes.area_of(thing), "iscrowd": int(thing.crowd)}
            else:
                entry["score"] = float(thing.rank)
            annotations.append(entry)
        return COCO({"images": images, "annotations": annotations, "categories": [{"id": 1}]})

    run = COCOeval_faster(dataset(truth, True), dataset(found, False), "segm" if masks else "bbox")
    run.params.maxDets = [MOST]
    run.evaluate()
    run.accumulate()
    precision = run.eval["precision"][:, :, 0, :, 0]  # By IoU, recall and size.
    curves = {
        "ap": precision[..., 0],
        "ap50": precision[0, :, 0],
        "ap75": precision[5, :, 0],
        "ap_small": precision[..., 1],
        "ap_medium": precision[..., 2],
        "ap_large": precision[..., 3],
        "ar": run.eval["recall"][:, 0, 0, 0],
    }
    return Precisions(
        **{name: float(each.mean()) for name, each in curves.items() if each.min() >= 0}
    )
