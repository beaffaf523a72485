"""`detect`: where the objects are, of a model's classes or of the user's own words."""

from collections.abc import Sequence
from typing import Any

from pydantic import Field

from skerry._internal.validation import quote, suggest
from skerry.errors import JobError
from skerry.schema.tasks import DefaultModel
from skerry.tasks.models import Model, Models, named
from skerry.tasks.options import Labels, Names, Options, Threshold, Tile
from skerry.tasks.regions import in_regions
from skerry.tasks.task import ModelName, Networks, Outputs, Task
from skerry.worker.graph.ops.networks.boxes import filter_boxes

FIXED = DefaultModel(
    tag="detector",
    model="hf://facebook/detr-resnet-50@1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    license="Apache-2.0",
)
OPEN_VOCABULARY = DefaultModel(
    tag="detector",
    model="hf://google/owlvit-base-patch32@cbc355fb364588351c5d51c7f74465e8e7ec6f72",
    license="Apache-2.0",
    when="with `labels`",
)


class DetectOptions(Options):
    threshold: Threshold = None
    only: Names | None = Field(None, description="Keep only these of the model's classes.")
    labels: Labels | None = Field(
        None,
        description="Your own words to look for, or a file of them. "
        "For a model with fixed classes, their names.",
    )
    tile: Tile = None

    @property
    def default_model(self) -> DefaultModel:
        return OPEN_VOCABULARY if self.labels else FIXED


def detect(
    image: Any,
    *,
    model: ModelName | None = None,
    within: Any = None,
    networks: Networks | None = None,
    **options: Any,
) -> Outputs:
    """Find objects, and give each a box and a label.

    Args:
        image: A placeholder.
        model: A hub repository, a folder of that kind, or an ONNX or OpenVINO file. A `Network`
            sets its precision or backend too.
        within: Boxes, such as another block's. The task then runs on each, and gives one flat
            list, whose `parent` indexes those boxes.
        networks: As in a job file, by the tags that `skerry tasks` shows.
        **options: `threshold`, `only`, `labels` and `tile`.

    Returns:
        `boxes`, `labels`, `scores`, and whichever the model has of `masks`, `keypoints` and
        `polygons`.

    Raises:
        JobError: An option or a label is unknown, or its value is wrong.
        ModelError: The model is missing, of no known family, or for another task.

    Example:
        >>> cars = skerry.tasks.detect(image, only=["car"])
        >>> skerry.Graph([image], {"cars": cars.boxes, "scores": cars.scores})
    """
    return TASK.apply(image, model, within, networks, options)


def _build(image: Any, models: Models, options: DetectOptions, within: Any) -> dict[str, Any]:
    model = models.open(options.default_model)
    return find_objects(image, model, model.serving("detect", "segment"), options, within)


def class_names(model: Model, options: DetectOptions) -> tuple[str, ...]:
    return model.labels(options.labels or (options.only if model.family.takes_words else None))


def find_objects(
    image: Any,
    model: Model,
    task: str,
    options: DetectOptions,
    within: Any,
    *,
    numbered: bool = False,
    limit: int | None = None,
) -> dict[str, Any]:
    """The outputs of `detect`, for the tasks that go on from them. Labels may stay `numbered`.

    A `limit` on the boxes replaces that of a family which has one.
    """
    labels = class_names(model, options)
    only = options.only and sorted(
        {n for name in options.only for n in classes_named(name, labels, model)}
    )

    def find(image: Any) -> dict[str, Any]:
        found = model.apply(image, task, labels, threshold=options.threshold, limit=limit)
        if only:
            names = list(dict.fromkeys(["boxes", "scores", "classes", *found]))
            kept = filter_boxes(*(found[name] for name in names), only=tuple(only))
            found = dict(zip(names, kept, strict=True))
        classes = found.pop("classes")
        return found | {"labels": classes if numbered else named(classes, labels)}

    return in_regions(image, find, within=within, tile=options.tile)


def classes_named(
    name: str, labels: Sequence[str], model: Model, option: str = "only"
) -> list[int]:
    """The indices of a label. It may be written in another case, or be the index itself."""
    for spell in (str, lambda label: label.casefold().replace("_", " ")):
        if found := [index for index, label in enumerate(labels) if spell(label) == spell(name)]:
            return found
    if name.isdecimal() and len(name) < 7 and (not labels or int(name) < len(labels)):
        return [int(name)]
    if not labels:
        raise JobError(
            f"{option}: {model.name} does not name its classes. Give their numbers, or their "
            "names in a file: --set labels=classes.txt"
        )
    hint = suggest(name, dict.fromkeys(labels)) or (
        f". It has {len(labels):,}, such as {', '.join(labels[1:6])}. To look for words of your "
        f"own, say `labels` in place of `{option}`"
    )
    raise JobError(f"{option}: {model.name} has no class {quote(name)}{hint}")


TASK = Task(
    block=detect,
    build=_build,
    options=DetectOptions,
    models=(FIXED, OPEN_VOCABULARY),
    outputs=("boxes", "labels", "scores"),
    examples=(
        "photos/ --out found.csv",
        "photos/ --set threshold=0.7 --set only=person,car",
        "photos/ --set labels=helmet,ladder",
        "clips/ --model best.onnx --fps 2",
    ),
)
