"""`segment`: `detect`, with a mask for each object."""

from typing import Any

from skerry.errors import JobError
from skerry.schema.tasks import DefaultModel
from skerry.tasks.catalog.detect import FIXED, OPEN_VOCABULARY, DetectOptions, find_objects
from skerry.tasks.models import Models
from skerry.tasks.task import ModelName, Networks, Outputs, Task
from skerry.worker.models.families import open_model

MASKS = DefaultModel(
    tag="segmenter",
    model="hf://facebook/sam-vit-base@70c1a07f894ebb5b307fd9eaaee97b9dfc16068f",
    license="Apache-2.0",
    when="if the detector gives no masks",
)


def segment(
    image: Any,
    *,
    model: ModelName | None = None,
    within: Any = None,
    networks: Networks | None = None,
    **options: Any,
) -> Outputs:
    """Find objects, and give each a box, a label and a mask.

    Args:
        image: A placeholder.
        model: A hub repository, a folder of that kind, or an ONNX or OpenVINO file. A `Network`
            sets its precision or backend too.
        within: Boxes, such as another block's. The task then runs on each, and gives one flat
            list, whose `parent` indexes those boxes.
        networks: As in a job file, by the tags that `skerry tasks` shows.
        **options: Those of `detect`.

    Returns:
        `boxes`, `labels`, `scores` and `masks`, which are COCO's run lengths.

    Raises:
        JobError: An option or a label is unknown, or its value is wrong.
        ModelError: The model is missing, of no known family, or for another task.

    Example:
        >>> skerry.tasks.segment(image, model="yolo11n-seg.onnx", only=["person"]).masks
    """
    return TASK.apply(image, model, within, networks, options)


def _build(image: Any, models: Models, options: DetectOptions, within: Any) -> dict[str, Any]:
    detector, segmenter = models.open(options.default_model), None
    if "masks" in detector.family.tasks:  # `--model` names SAM, which needs someone's boxes.
        if models.chosen(MASKS.tag):
            raise JobError(f"{detector.name} finds no objects. As the model, give a detector")
        segmenter = models.under(MASKS.tag, detector.family)
        detector = models.under(detector.tag, open_model(options.default_model.model))
    task = detector.serving("segment", "detect")
    found = find_objects(image, detector, task, options, within)
    if task == "segment" and not models.chosen(MASKS.tag):
        return found
    segmenter = segmenter or models.open(MASKS)
    return found | segmenter.apply(image, segmenter.serving("masks"), boxes=found["boxes"])


TASK = Task(
    block=segment,
    build=_build,
    options=DetectOptions,
    models=(FIXED, OPEN_VOCABULARY, MASKS),
    outputs=("boxes", "labels", "scores", "masks"),
    examples=("photos/ --out masks.json --format coco", "photos/ --model yolo11n-seg.onnx"),
)
