"""`embed`: a vector for each image, close to those of images like it."""

from typing import Any

from skerry.schema.tasks import DefaultModel
from skerry.tasks.models import Models
from skerry.tasks.options import Options
from skerry.tasks.regions import in_regions
from skerry.tasks.task import ModelName, Networks, Outputs, Task

SIGLIP = DefaultModel(
    tag="embedder",
    model="hf://google/siglip-base-patch16-224@7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    license="Apache-2.0",
)


class EmbedOptions(Options):
    pass


def embed(
    image: Any,
    *,
    model: ModelName | None = None,
    within: Any = None,
    networks: Networks | None = None,
    **options: Any,
) -> Outputs:
    """Give each image a vector, which lies close to those of images like it.

    Args:
        image: A placeholder.
        model: A hub repository, a folder of that kind, or an ONNX or OpenVINO file. A `Network`
            sets its precision or backend too.
        within: Boxes, such as another block's. The task then runs on each, and gives one flat
            list, whose `parent` indexes those boxes.
        networks: As in a job file, by the tags that `skerry tasks` shows.
        **options: It has none.

    Returns:
        `embedding`, of length 1, so that a dot product is a cosine.

    Raises:
        JobError: An option or a label is unknown, or its value is wrong.
        ModelError: The model is missing, of no known family, or for another task.

    Example:
        >>> skerry.tasks.embed(image, model="facebook/dinov2-small").embedding
    """
    return TASK.apply(image, model, within, networks, options)


def _build(image: Any, models: Models, options: EmbedOptions, within: Any) -> dict[str, Any]:
    model = models.open(SIGLIP)
    task = model.serving("embed")
    return in_regions(image, lambda image: model.apply(image, task), within=within)


TASK = Task(
    block=embed,
    build=_build,
    options=EmbedOptions,
    models=(SIGLIP,),
    outputs=("embedding",),
    examples=("photos/ --out vectors.parquet", "photos/ --model facebook/dinov2-small"),
)
