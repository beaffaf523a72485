"""`classify`: what an image shows, by a model's classes or by the user's own words."""

from typing import Any

from pydantic import Field

from skerry.errors import JobError
from skerry.schema.tasks import DefaultModel
from skerry.tasks.models import Models, named
from skerry.tasks.options import Labels, Options
from skerry.tasks.regions import in_regions
from skerry.tasks.task import ModelName, Networks, Outputs, Task
from skerry.worker.graph.ops.networks.scores import top_k

FIXED = DefaultModel(
    tag="classifier",
    model="hf://microsoft/resnet-50@34c2154c194f829b11125337b98c8f5f9965ff19",
    license="Apache-2.0",
)
ZERO_SHOT = DefaultModel(
    tag="classifier",
    model="hf://google/siglip-base-patch16-224@7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    license="Apache-2.0",
    when="with `labels`",
)


class ClassifyOptions(Options):
    top: int = Field(5, ge=1, le=100_000, description="How many labels to give, best first.")
    labels: Labels | None = Field(
        None,
        description="Your own words to choose from, or a file of them. "
        "For a model with fixed classes, their names.",
    )
    multi_label: bool = Field(
        False, description="Score each of your words by itself, where several or none may hold."
    )


def classify(
    image: Any,
    *,
    model: ModelName | None = None,
    within: Any = None,
    networks: Networks | None = None,
    **options: Any,
) -> Outputs:
    """Say what each image shows.

    Args:
        image: A placeholder.
        model: A hub repository, a folder of that kind, or an ONNX or OpenVINO file. A `Network`
            sets its precision or backend too.
        within: Boxes, such as another block's. The task then runs on each, and gives one flat
            list, whose `parent` indexes those boxes.
        networks: As in a job file, by the tags that `skerry tasks` shows.
        **options: `top`, `labels` and `multi_label`.

    Returns:
        `labels` and `scores`, best first.

    Raises:
        JobError: An option or a label is unknown, or its value is wrong.
        ModelError: The model is missing, of no known family, or for another task.

    Example:
        >>> skerry.tasks.classify(image, labels=["fox", "deer", "empty"], top=1).labels
    """
    return TASK.apply(image, model, within, networks, options)


def _build(image: Any, models: Models, options: ClassifyOptions, within: Any) -> dict[str, Any]:
    model = models.open(ZERO_SHOT if options.labels else FIXED)
    model.serving("classify")
    labels = model.labels(options.labels)
    if options.multi_label and not model.family.takes_words:
        raise JobError(
            f"multi_label is for words of your own, and {model.name} has fixed classes. Leave it "
            "out, or give labels and no model"
        )

    def find(image: Any) -> dict[str, Any]:
        found = model.apply(image, "classify", labels, multi_label=options.multi_label)
        scores, classes = top_k(found["probabilities"], k=options.top)
        return {"labels": named(classes, labels), "scores": scores}

    return in_regions(image, find, within=within)


TASK = Task(
    block=classify,
    build=_build,
    options=ClassifyOptions,
    models=(FIXED, ZERO_SHOT),
    outputs=("labels", "scores"),
    labels_are="ranks",
    examples=(
        "photos/ --out labels.csv",
        "photos/ --set labels=fox,deer,empty",
        "photos/ --model mine.onnx --set labels=classes.txt",
    ),
)
