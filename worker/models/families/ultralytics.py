"""Ultralytics' ONNX and OpenVINO exports, whose metadata says what they are."""

import ast
import re
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any

from skerry._internal.validation import quote
from skerry.errors import ModelError
from skerry.schema.job import Network
from skerry.worker.graph.ops.networks import tensors
from skerry.worker.graph.ops.networks.detection import decode_boxes, letterbox, stretch
from skerry.worker.graph.ops.networks.inference import infer
from skerry.worker.graph.ops.networks.resampling import resample
from skerry.worker.graph.ops.networks.scores import softmax
from skerry.worker.graph.ops.networks.tensors import squeeze
from skerry.worker.graph.ops.networks.ultralytics import (
    decode_ultralytics,
    decode_ultralytics_obb,
    decode_ultralytics_pose,
    decode_ultralytics_segment,
)
from skerry.worker.models.family import Family, Request
from skerry.worker.models.labels import names_by_index
from skerry.worker.models.repository import Repository

_LITERALS = ("names", "imgsz", "stride", "kpt_shape", "args", "end2end", "channels")
# By the library's name for a task.
_TASKS = {
    "detect": ("detect",),
    "segment": ("segment", "detect"),
    "pose": ("detect",),
    "obb": ("detect",),
    "classify": ("classify",),
}


class Ultralytics(Family):
    title = "Ultralytics"
    rank = -10
    threshold = 0.25

    @classmethod
    def claims(cls, repository: Repository) -> bool:
        if "://" in repository.location and "model_type" in repository.config:
            return False  # Its metadata would cost a download.
        return {"names", "stride"} <= _metadata(repository).keys()

    @cached_property
    def said(self) -> Mapping[str, Any]:
        """The metadata. An ONNX file holds each value as Python prints it."""
        said = dict(_metadata(self.repository))
        for key in _LITERALS:
            if isinstance(said.get(key), str):
                try:
                    said[key] = ast.literal_eval(said[key])
                except (ValueError, SyntaxError, RecursionError, MemoryError):
                    raise ValueError(f"its metadata has {key} {quote(said[key])}") from None
        if "task" not in said:  # YOLOv5's own exporter writes only `names` and `stride`.
            shapes = list(self.repository.outputs.values())
            kind = "segment" if len(shapes) == 2 else "detect"
            said |= {"task": "classify" if len(shapes[0]) == 2 else kind, "layout": "v5"}
        return said

    @property
    def tasks(self) -> Sequence[str]:
        if (task := self.said["task"]) not in _TASKS:
            raise ModelError(
                f"{self.repository.name} is an Ultralytics export for {quote(task)}, and the tasks "
                f"take those for {', '.join(_TASKS)}. Build a graph around it"
            )
        return _TASKS[task]

    @property
    def labels(self) -> tuple[str, ...]:
        return names_by_index(self.said["names"])

    @property
    def class_count(self) -> int | None:
        return len(self.labels)

    @property
    def size(self) -> tuple[int, int]:
        """Width and height: the model's own, or else those at which it was exported."""
        fixed = next(iter(self.repository.inputs.values()))[2:]
        usual = self.said.get("imgsz", 224 if self.said["task"] == "classify" else 640)
        usual = [usual] * 2 if isinstance(usual, int) else usual
        height, width = fixed if fixed and all(fixed) else usual
        return width or 0, height or 0

    def networks(self, request: Request) -> Mapping[str, Network]:
        if (channels := self.said.get("channels", 3)) not in (1, 3):
            raise ModelError(
                f"{self.repository.name} takes {channels} channels, and a task reads images in "
                "colour or gray. Build a graph around it"
            )
        scaling: dict[str, Any] = {"color": "gray" if channels == 1 else "rgb", "scale": 1 / 255}
        if self.said["task"] == "classify" and self._layout == "v5":
            scaling |= {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
        return {"model": self.network(**scaling)}

    def caveats(self, settings: Collection[str]) -> list[str]:
        batch = next(iter(self.repository.inputs.values()))[0] or 1
        slow = (
            f"{self.repository.name} has a fixed batch of {batch}, so each image costs as much as "
            f"{batch}. For speed, export it with batch=1 or dynamic=True"
        )
        return [slow] if batch > 1 else []

    def build(self, image: Any, tags: Mapping[str, str], request: Request) -> Mapping[str, Any]:
        task, tag = self.said["task"], tags["model"]
        if task == "classify":
            return {"probabilities": self._classify(image, tag)}
        threshold = request.options.get("threshold", self.threshold)
        if re.search("rt-?detr", f"{self.said.get('head')} {self.said.get('description')}", re.I):
            found: tuple[Any, ...] = self._queries(image, tag, threshold)
            return dict(zip(("boxes", "scores", "classes"), found, strict=True))
        # The library pads no more than it must for an export with `dynamic=True`.
        is_dynamic = None in next(iter(self.repository.inputs.values()))[2:]
        multiple = self.said.get("stride") if is_dynamic and self._layout != "v5" else None
        fitted, placement = letterbox(image, size=self.size, multiple=multiple)
        params: dict[str, Any] = {
            "class_count": self.class_count,
            "layout": self._layout,
            "threshold": threshold,
            "overlap": request.options.get("overlap", 0.45 if self._layout == "v5" else 0.7),
        }
        if "limit" in request.options:
            params["limit"] = request.options["limit"]
        if task == "segment":
            outputs = infer(tag, fitted, outputs=self._outputs(2))
            extra, found = "masks", decode_ultralytics_segment(placement, *outputs, **params)
        else:
            output = infer(tag, fitted, outputs=self._outputs(1))
            if task == "pose":
                params["kpt_shape"] = self.said["kpt_shape"]
            decoders: dict[str, tuple[str, Any]] = {
                "detect": ("", decode_ultralytics),
                "pose": ("keypoints", decode_ultralytics_pose),
                "obb": ("polygons", decode_ultralytics_obb),
            }
            extra, decode = decoders[task]
            found = decode(placement, output, **params)
        return dict(zip(("boxes", "scores", "classes", extra), found, strict=False))

    @property
    def _layout(self) -> str:
        ends = self.said.get("end2end") or self.said.get("args", {}).get("nms")
        # Early exports of YOLOv10 do not say so. No grid has six cells.
        ends = ends or next(iter(self.repository.outputs.values()))[2:] == (6,)
        return str(self.said.get("layout", "end_to_end" if ends else "v8"))

    def _outputs(self, count: int) -> int | tuple[str, ...]:
        """Some exports give the maps of each stride too, after those that matter."""
        names = tuple(self.repository.outputs)
        return names[:count] if len(names) > count else count

    def _classify(self, image: Any, tag: str) -> Any:
        width, height = self.size
        shortest = width if width == height else None
        fitted, _ = resample(image, size=self.size, shortest=shortest, centering="round")
        scores = squeeze(infer(tag, fitted))
        return softmax(scores) if self._layout == "v5" else scores

    def _queries(self, image: Any, tag: str, threshold: float) -> tuple[Any, ...]:
        """RT-DETR's rows are a box and then each class's score or, of late, one score and class."""
        fitted, placement = stretch(image, size=self.size)
        rows = infer(tag, fitted)
        columns = [tensors.slice(rows, start=4)]
        entries = next(iter(self.repository.outputs.values()))[-1]
        if entries == 6 and (len(self.labels) != 2 or "head" in self.said):
            columns = [tensors.slice(rows, start=n, stop=n + 1) for n in (4, 5)]
        boxes = tensors.slice(rows, stop=4)
        return decode_boxes(
            placement, boxes, *columns, units="fraction", format="center", threshold=threshold
        )


def _metadata(repository: Repository) -> Mapping[str, Any]:
    """That of an OpenVINO export is in a file beside it."""
    file = PurePosixPath(repository.model_file or "")
    beside = repository.yaml(str(file.parent / "metadata.yaml")) if file.suffix == ".xml" else {}
    if not beside and file.suffix == ".xml":
        beside = repository.yaml(str(file.with_suffix(".yaml")))  # As YOLOv5 names it.
    return beside or repository.metadata
