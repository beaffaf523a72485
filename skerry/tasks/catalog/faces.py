"""`faces`: where the faces are. It does not tell whose they are."""

from typing import Any

from skerry.schema.tasks import DefaultModel
from skerry.tasks.models import Models
from skerry.tasks.options import Options, Threshold, Tile
from skerry.tasks.regions import in_regions
from skerry.tasks.task import ModelName, Networks, Outputs, Task
from skerry.worker.graph.ops.networks.scores import lookup

YUNET = DefaultModel(
    tag="detector",
    model="hf://opencv/face_detection_yunet@3cc26e7f1014a5ee5d74a42acee58bafc9d0a310"
    "/face_detection_yunet_2023mar.onnx",
    license="MIT",
)


class FacesOptions(Options):
    threshold: Threshold = None
    tile: Tile = None


def faces(
    image: Any,
    *,
    model: ModelName | None = None,
    within: Any = None,
    networks: Networks | None = None,
    **options: Any,
) -> Outputs:
    """Find faces, with their eyes, nose and the corners of the mouth.

    Args:
        image: A placeholder.
        model: A hub repository, a folder of that kind, or an ONNX or OpenVINO file. A `Network`
            sets its precision or backend too.
        within: Boxes, such as another block's. The task then runs on each, and gives one flat
            list, whose `parent` indexes those boxes.
        networks: As in a job file, by the tags that `skerry tasks` shows.
        **options: `threshold` and `tile`.

    Returns:
        `boxes`, `scores`, `keypoints`, and `labels`, each of which is "face".

    Raises:
        JobError: An option or a label is unknown, or its value is wrong.
        ModelError: The model is missing, of no known family, or for another task.

    Example:
        >>> found = skerry.tasks.faces(image)
        >>> skerry.tasks.classify(image, within=found.boxes, labels=["glasses", "no glasses"])
    """
    return TASK.apply(image, model, within, networks, options)


def _build(image: Any, models: Models, options: FacesOptions, within: Any) -> dict[str, Any]:
    model = models.open(YUNET)
    is_for_faces = [label.casefold() for label in model.family.labels] == ["face"]
    task = model.serving("faces", *["detect"] * is_for_faces)

    def find(image: Any) -> dict[str, Any]:
        found = model.apply(image, task, ("face",), threshold=options.threshold)
        classes = found.pop("classes")
        return found | {"labels": lookup(classes, labels=("face",))}

    return in_regions(image, find, within=within, tile=options.tile)


TASK = Task(
    block=faces,
    build=_build,
    options=FacesOptions,
    models=(YUNET,),
    outputs=("boxes", "labels", "scores"),
    finds=("face", "faces"),
    examples=("photos/ --out faces.csv", "clips/ --fps 2 --set threshold=0.8"),
)
