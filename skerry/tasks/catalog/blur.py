"""`blur`: new versions of photos and videos, in which faces or other things are hidden."""

from typing import Any

from pydantic import Field

from skerry.errors import JobError
from skerry.tasks.catalog.detect import FIXED, DetectOptions, find_objects
from skerry.tasks.catalog.faces import YUNET
from skerry.tasks.models import Model, Models
from skerry.tasks.options import Names, Options, Tile
from skerry.tasks.task import ModelName, Networks, Outputs, Task
from skerry.worker.graph.ops.images import hiding

OBJECTS = FIXED.model_copy(update={"when": "with other labels in `only`"})
FACES_TOO = YUNET.model_copy(update={"tag": "faces", "when": "for faces beside such labels"})
# Lower than for counting: a face that is missed does more harm than a smudge on a wall.
THRESHOLD = 0.3
_MOST_BOXES = 30_000  # YOLO's usual 300, of all classes together, would leave part of a crowd.
_FACE = ("face", "faces")


class BlurOptions(Options):
    only: Names = Field(("face",), description="What to hide: faces, or the detector's classes.")
    style: hiding.Style = Field("blur", description="blur, pixelate, or fill with black.")
    margin: hiding.Margin = Field(
        hiding.MARGIN, description="How much more to hide on each side, as a share of the box."
    )
    bridge: hiding.Bridge = Field(
        hiding.BRIDGE_SECONDS,
        description="For how many seconds before and after it is seen a thing stays hidden.",
    )
    threshold: float = Field(THRESHOLD, ge=0, le=1, description="The least score to hide.")
    tile: Tile = None


def blur(
    image: Any,
    *,
    model: ModelName | None = None,
    within: Any = None,
    networks: Networks | None = None,
    **options: Any,
) -> Outputs:
    """Hide faces, or whatever a detector finds, in photos and videos.

    Args:
        image: A placeholder.
        model: A hub repository, a folder of that kind, or an ONNX or OpenVINO file. A `Network`
            sets its precision or backend too.
        within: Boxes, such as another block's. Only what is found in them is hidden.
        networks: As in a job file, by the tags that `skerry tasks` shows.
        **options: `only`, `style`, `margin`, `bridge`, `threshold` and `tile`.

    Returns:
        `picture`, and the `boxes` that are hidden in it, without their margin.

    Raises:
        JobError: An option or a label is unknown, or its value is wrong.
        ModelError: The model is missing, of no known family, or for another task.

    Example:
        >>> skerry.Graph([image], skerry.tasks.blur(image, style="pixelate"))
    """
    return TASK.apply(image, model, within, networks, options)


def _build(image: Any, models: Models, options: BlurOptions, within: Any) -> dict[str, Any]:
    def find(model: Model, only: list[str]) -> Any:
        how = DetectOptions(only=tuple(only), threshold=options.threshold, tile=options.tile)
        task = model.serving("detect", "segment")
        return find_objects(image, model, task, how, within, limit=_MOST_BOXES)["boxes"]

    others = [name for name in options.only if name.casefold() not in _FACE]
    main = models.open(OBJECTS if others else YUNET)
    if len(others) == len(options.only):
        found = [find(main, others)]
    elif faces := _faces_of(main):
        found = [find(main, [*faces, *others])]
    elif others:
        second = models.open(FACES_TOO)
        found = [find(main, others), find(second, _faces_of(second) or ["face"])]
    else:
        classes = ", ".join(main.family.labels[:3]) or "0"
        raise JobError(
            f"{main.name} has no class for faces. Say what to hide, as in "
            f"--set only={classes.replace(', ', ',')}, or leave the model out"
        )
    boxes = hiding.bridge_boxes(*found, seconds=options.bridge)
    picture = hiding.hide_boxes(image, boxes, style=options.style, margin=options.margin)
    return {"picture": picture, "boxes": boxes}


def _faces_of(model: Model) -> list[str]:
    if model.family.takes_words:
        return ["face"]
    return [n for n in model.labels(None) if n.casefold() in (*_FACE, "human face", "human_face")]


TASK = Task(
    block=blur,
    build=_build,
    options=BlurOptions,
    models=(YUNET, OBJECTS, FACES_TOO),
    outputs=("picture", "boxes"),
    finds=("hidden region", "hidden regions"),
    examples=(
        "footage/ --out shareable --format media",
        "street/ --set only=face,car --set style=pixelate --out shareable --format media",
    ),
)
