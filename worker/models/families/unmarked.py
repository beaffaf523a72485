"""ONNX and OpenVINO files that say nothing of themselves, and are known by their shapes alone.

Each is fed as most models of its shape are, and its user is told so, until the job's own binding
says how.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any

from skerry.schema.job import Network
from skerry.worker.graph.ops.networks.detection import decode_ssd, stretch
from skerry.worker.graph.ops.networks.inference import infer
from skerry.worker.graph.ops.networks.resampling import resample
from skerry.worker.graph.ops.networks.scores import l2_normalize, sigmoid, softmax
from skerry.worker.graph.ops.networks.tensors import reshape
from skerry.worker.models.families.ultralytics import Ultralytics
from skerry.worker.models.family import Family, Request
from skerry.worker.models.formats.headers import Shape
from skerry.worker.models.repository import Repository

_STRIDES = ((8, 16, 32), (4, 8, 16, 32), (8, 16, 32, 64), (16, 32))
_NUMBERS = ("color", "scale", "mean", "std")


def _ports(repository: Repository) -> tuple[Shape, list[Shape]]:
    """The shapes of its one image and of its outputs. None where a config file says more."""
    if repository.preprocessor or len(repository.inputs) != 1:
        return (), []
    [image] = repository.inputs.values()
    if len(image) != 4 or not {image[1], image[3]} & {1, 3}:
        return (), []
    return image, list(repository.outputs.values())


def _channels_last(image: Shape) -> bool:
    return image[1] not in (1, 3)


def _size(image: Shape, usual: int) -> tuple[int, int]:
    height, width = image[1:3] if _channels_last(image) else image[2:]
    return width or usual, height or usual


def _assumption(family: Family, settings: Collection[str]) -> list[str]:
    """The numbers are written as a job file takes them, so that they can be copied and changed."""
    if not (open_keys := [key for key in _NUMBERS if key not in settings]):
        return []
    [network] = family.networks(Request(family.tasks[0])).values()
    assumed = ", ".join(f"{key}: {_written(getattr(network, key))}" for key in open_keys)
    return [
        f"{family.repository.name} does not say how to feed it, so Skerry assumes {{{assumed}}}. "
        "If it was trained otherwise, its answers are wrong. To correct or confirm this, put those "
        "keys under its tag in a job file's `networks`"
    ]


def _written(value: Any) -> str:
    if isinstance(value, tuple):
        return _written(value[0]) if len(value) == 1 else f"[{', '.join(map(_written, value))}]"
    return value if isinstance(value, str) else f"{value:.6g}"


class _Unmarked(Family):
    title = "files with no metadata"
    rank = 10

    @property
    def image(self) -> Shape:
        return _ports(self.repository)[0]

    def caveats(self, settings: Collection[str]) -> list[str]:
        return _assumption(self, settings)

    def _color(self, usual: str) -> str:
        return "gray" if self.image[3 if _channels_last(self.image) else 1] == 1 else usual


class UnmarkedClassifier(_Unmarked):
    @classmethod
    def claims(cls, repository: Repository) -> bool:
        outputs = _ports(repository)[1]
        return len(outputs) == 1 and len(outputs[0]) >= 2 and set(outputs[0][2:]) <= {1}

    @property
    def tasks(self) -> Sequence[str]:
        return ("classify", "embed")

    def networks(self, request: Request) -> Mapping[str, Network]:
        scaling: dict[str, Any] = {"color": self._color("rgb"), "scale": 1 / 255}
        if scaling["color"] == "rgb" and _channels_last(self.image):  # As TensorFlow has it.
            scaling |= {"mean": 0.5, "std": 0.5}
        elif scaling["color"] == "rgb":  # As torchvision has it.
            scaling |= {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
        return {"model": self.network(**scaling)}

    def build(self, image: Any, tags: Mapping[str, str], request: Request) -> Mapping[str, Any]:
        width, height = size = _size(self.image, 224)
        # ImageNet's models see the middle 7/8 of a photo. Small or oblong ones see all of it.
        shortest = round(width * 8 / 7) if width == height >= 128 else None
        fitted, _ = resample(image, size=size, shortest=shortest, centering="round")
        scores = reshape(infer(tags["model"], fitted), shape=(-1,))
        if request.task == "embed":
            return {"embedding": l2_normalize(scores)}
        # The compiler drops either where the model ends in it.
        has_one = _ports(self.repository)[1][0][1] == 1
        return {"probabilities": sigmoid(scores) if has_one else softmax(scores)}


class UnmarkedSsd(_Unmarked):
    """As OpenVINO's model zoo has them, which take BGR from 0 to 255."""

    @classmethod
    def claims(cls, repository: Repository) -> bool:
        outputs = _ports(repository)[1]
        return len(outputs) == 1 and outputs[0][1:2] == (1,) and outputs[0][3:] == (7,)

    @property
    def tasks(self) -> Sequence[str]:
        return ("detect",)

    def networks(self, request: Request) -> Mapping[str, Network]:
        return {"model": self.network(color=self._color("bgr"))}

    def build(self, image: Any, tags: Mapping[str, str], request: Request) -> Mapping[str, Any]:
        fitted, placement = stretch(image, size=_size(self.image, 300))
        output = infer(tags["model"], fitted)
        found = decode_ssd(
            placement, output, threshold=request.options.get("threshold", self.threshold)
        )
        return dict(zip(("boxes", "scores", "classes"), found, strict=True))


class UnmarkedYolo(Ultralytics):
    """An export that has lost its metadata, as to a quantizer or a converter."""

    title = _Unmarked.title
    rank = _Unmarked.rank

    @classmethod
    def claims(cls, repository: Repository) -> bool:
        return bool(_yolo_of(repository))

    @cached_property
    def said(self) -> Mapping[str, Any]:
        return _yolo_of(self.repository)

    @property
    def labels(self) -> tuple[str, ...]:
        """An OpenVINO export keeps them in its own file too, with `_` for a space."""
        return tuple(self.repository.metadata.get("labels", "").split())

    def caveats(self, settings: Collection[str]) -> list[str]:
        return super().caveats(settings) + _assumption(self, settings)

    @property
    def size(self) -> tuple[int, int]:
        return _size(_ports(self.repository)[0], 640)

    @property
    def class_count(self) -> int | None:
        count: int | None = self.said["classes"]
        return count


def _yolo_of(repository: Repository) -> dict[str, Any]:
    """What its metadata would say, or nothing."""
    image, outputs = _ports(repository)
    if not outputs or len(outputs[0]) != 3:
        return {}
    _, rows, columns = outputs[0]
    segments = len(outputs) == 2 and len(outputs[1]) == 4
    weights = (outputs[1][1] or 0) if segments else 0
    size = _size(image, 640)
    grids = [sum(math.prod(-(-side // n) for side in size) for n in each) for each in _STRIDES]
    if rows and rows > 4 + weights and columns in (None, *grids):
        layout, classes = "v8", rows - 4 - weights
    elif columns and columns > 5 + weights and rows in [3 * grid for grid in grids]:
        layout, classes = "v5", columns - 5 - weights
    elif columns == 6 + weights and rows and rows not in grids:
        layout, classes = "end_to_end", None
    else:
        return {}
    if len(outputs) > 1 and not segments and layout != "v5":
        return {}
    return {
        "task": "segment" if segments else "detect",
        "layout": layout,
        "classes": classes,
        "channels": image[3 if _channels_last(image) else 1],
    }
