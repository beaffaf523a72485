"""`text`: where the lines of text are, and what they say."""

from typing import Any

from pydantic import Field

from skerry.errors import ModelError
from skerry.schema.tasks import DefaultModel
from skerry.tasks.models import Model, Models
from skerry.tasks.options import Options
from skerry.tasks.regions import in_regions
from skerry.tasks.task import ModelName, Networks, Outputs, Task
from skerry.worker.graph.ops.networks.text import arrange_text, turn_lines
from skerry.worker.models.families import open_model
from skerry.worker.models.families.paddle_ocr import FINDS, READS

DETECTOR = DefaultModel(
    tag="detector",
    model="hf://PaddlePaddle/PP-OCRv6_small_det_onnx@28fe5895c24fd108c19eb3e8479f4ab385fbfc62",
    license="Apache-2.0",
)
RECOGNIZER = DefaultModel(
    tag="recognizer",
    model="hf://PaddlePaddle/PP-OCRv6_small_rec_onnx@b8f84f0b80c529de40b4fbb3544b84fa7233a513",
    license="Apache-2.0",
)


class TextOptions(Options):
    threshold: float = Field(
        0.5, ge=0, le=1, description="The least score to keep: the mean of a line's characters."
    )


def text(
    image: Any,
    *,
    model: ModelName | None = None,
    within: Any = None,
    networks: Networks | None = None,
    **options: Any,
) -> Outputs:
    """Find lines of text, and read them.

    Args:
        image: A placeholder.
        model: A PP-OCR detector or recognizer, in place of the default one: a hub repository, a
            folder of that kind, or an ONNX file. A `Network` sets its precision or backend too.
        within: Boxes, such as another block's. The task then runs on each, and gives one flat
            list, whose `parent` indexes those boxes.
        networks: As in a job file, by the tags that `skerry tasks` shows.
        **options: `threshold`.

    Returns:
        `boxes`, `polygons`, `labels`, which are the texts, and `scores`, in reading order. A
        polygon runs clockwise from the top left of its line's first character.

    Raises:
        JobError: An option is unknown, or its value is wrong.
        ModelError: A model is missing, of no known family, or for another task.

    Example:
        >>> cars = skerry.tasks.detect(image, only=["car"])
        >>> skerry.tasks.text(image, within=cars.boxes).labels
    """
    return TASK.apply(image, model, within, networks, options)


def _build(image: Any, models: Models, options: TextOptions, within: Any) -> dict[str, Any]:
    detector, recognizer = _open(models)

    def read(image: Any, polygons: Any) -> tuple[Any, Any, Any]:
        lines = in_regions(image, lambda line: recognizer.apply(line, READS), within=polygons)
        return polygons, lines["labels"], lines["scores"]

    def find(image: Any) -> dict[str, Any]:
        polygons, texts, scores = read(image, detector.apply(image, FINDS)["polygons"])
        again = read(image, turn_lines(polygons, scores))
        found = arrange_text(image, polygons, texts, scores, *again, threshold=options.threshold)
        return dict(zip(TASK.outputs, found, strict=True))

    return in_regions(image, find, within=within)


def _open(models: Models) -> tuple[Model, Model]:
    detector = models.open(DETECTOR)
    detector.serving("text")
    if READS in detector.family.tasks and not models.chosen(RECOGNIZER.tag):
        # `--model` names a recognizer, as for another script.
        recognizer = Model(detector.family, RECOGNIZER.tag, detector.settings)
        return Model(open_model(DETECTOR.model), DETECTOR.tag, {}), recognizer
    recognizer = models.open(RECOGNIZER)
    recognizer.serving("text")
    for model, task in ((detector, FINDS), (recognizer, READS)):
        if task not in model.family.tasks:
            raise ModelError(
                f"{model.name} is no text {model.tag}. Give the model that finds lines as `model`, "
                "and the one that reads them with --net recognizer=MODEL"
            )
    return detector, recognizer


TASK = Task(
    block=text,
    build=_build,
    options=TextOptions,
    models=(DETECTOR, RECOGNIZER),
    outputs=("boxes", "polygons", "labels", "scores"),
    finds=("line of text", "lines of text"),
    labels_are="text",
    examples=("scans/ --out lines.csv", "signs/ --set threshold=0.8"),
)
