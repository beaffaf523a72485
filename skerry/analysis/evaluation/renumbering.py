"""Gives a COCO export the ids of the truth's images and categories, so that others can score it."""

import json
import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import Any

from pydantic_core import to_json

from skerry.analysis.evaluation.files import Opener
from skerry.analysis.evaluation.items import Case, Findings, Item, Pairing, Thing
from skerry.analysis.evaluation.matching.classes import Classes, listed
from skerry.analysis.evaluation.matching.images import placements
from skerry.analysis.evaluation.matching.pixels import Placement
from skerry.analysis.evaluation.metrics.shapes import area_of
from skerry.analysis.evaluation.truth.coco import Coco
from skerry.schema.evaluations import Scoring

log = logging.getLogger(__name__)


def renumbered(export: Iterable[bytes], scoring: Scoring, opener: Opener) -> Iterator[bytes]:
    """What the truth has no id for is left out, and named in the log and under `info`."""
    truth = Coco.read(scoring.truth, opener)
    data = json.loads(b"".join(export))
    ours = {
        image["id"]: Item(image["file_name"], image["frame"], (image["width"], image["height"]))
        for image in data["images"]
    }
    labelled = truth.truth()
    pairing = Pairing([], labelled.classes, labelled.has)
    pairs = labelled.items_of(Findings("", list(ours.values()), set()), pairing) if ours else []
    entries = {
        id(one): entry for one, entry in zip(labelled.images, truth.images.values(), strict=True)
    }
    theirs = {id(item): entries[id(image)] for image, item in pairs}
    pairing.cases = [
        Case((image.name, image.frame), item, truth.things[theirs[id(item)].id], [], image.size)
        for image, item in pairs
    ]
    moved = {id(case.item): placement for case, placement in placements(pairing, opener)}

    names = {category["id"]: category["name"] for category in data["categories"]}
    labels = {names[each["category_id"]] for each in data["annotations"]}
    classes = Classes(labelled.classes).match(labels, scoring.renamed)
    annotations, foreign = [], Counter[str]()
    for each in data["annotations"]:
        item, label = id(ours[each["image_id"]]), names[each["category_id"]]
        if item in theirs and label not in classes:
            foreign[label] += 1
        elif item in theirs:
            ids = {"image_id": theirs[item].id, "category_id": truth.ids[classes[label]]}
            annotations.append((_moved(each, moved[item]) if item in moved else each) | ids)

    notes = pairing.notes + [
        f"{what}: {len(left):,} ({listed(left, 3)})."
        for left, what in (
            (pairing.items_left, "Left out, as the truth lacks these items"),
            (list(foreign), "Left out, as the truth lacks these classes"),
            (pairing.truth_left, "The export has nothing of these images of the truth"),
        )
        if left
    ]
    for note in notes:
        log.warning("%s", note)
    data["info"]["notes"] = notes
    data["images"] = [asdict(image) for image in theirs.values()]
    data["categories"] = [asdict(category) for category in truth.categories.values()]
    yield to_json(data | {"annotations": annotations}) + b"\n"


def _moved(annotation: dict[str, Any], placement: Placement) -> dict[str, Any]:
    thing = placement.to_truth(Thing("", annotation["bbox"], shape=annotation.get("segmentation")))
    moved = annotation | {"bbox": thing.box, "area": area_of(thing)}
    if thing.shape:
        moved["segmentation"] = thing.shape
    if flat := annotation.get("keypoints"):
        points = (flat[start : start + 3] for start in range(0, len(flat), 3))
        places = ((placement.to_truth(Thing("", (x, y, 0, 0))).box, v) for x, y, v in points)
        moved["keypoints"] = [number for box, seen in places for number in (*box[:2], seen)]
    return moved
