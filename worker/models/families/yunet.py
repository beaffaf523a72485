"""YuNet, the face detector of OpenCV's model zoo."""

from collections.abc import Mapping, Sequence
from typing import Any

from skerry.schema.job import Network
from skerry.worker.graph.ops.networks.faces import decode_faces, pyramid
from skerry.worker.graph.ops.networks.inference import infer_list
from skerry.worker.models.family import Family, Request
from skerry.worker.models.repository import Repository

FILE = "face_detection_yunet_2023mar.onnx"  # The zoo has quantized copies beside it.
_SIZE = (640, 640)  # Of that file, and for any that takes every size.
_OUTPUTS = tuple(f"{kind}_{n}" for kind in ("cls", "obj", "bbox", "kps") for n in (8, 16, 32))


class YuNet(Family):
    title = "YuNet"
    threshold = 0.7
    rank = -5

    @classmethod
    def claims(cls, repository: Repository) -> bool:
        if repository.model_file is None:
            return repository.has(FILE)
        return "model_type" not in repository.config and set(_OUTPUTS) <= set(repository.outputs)

    @property
    def tasks(self) -> Sequence[str]:
        return ("faces", "detect")

    @property
    def labels(self) -> tuple[str, ...]:
        return ("face",)

    @property
    def _window(self) -> tuple[int, int]:
        height, width = next(iter(self.repository.inputs.values()), ())[2:] or (None, None)
        return width or _SIZE[0], height or _SIZE[1]

    def published(self, part: str) -> str:
        return self.repository.model_file or FILE

    def networks(self, request: Request) -> Mapping[str, Network]:
        return {"model": self.network(size=self._window)}  # A fixed size compiles to quicker code.

    def build(self, image: Any, tags: Mapping[str, str], request: Request) -> Mapping[str, Any]:
        sheet, layout, windows = pyramid(image, size=self._window)
        outputs = infer_list(tags["model"], sheet, windows, outputs=_OUTPUTS)
        given = {key: request.options[key] for key in {"threshold", "overlap"} & {*request.options}}
        given.setdefault("threshold", self.threshold)
        found = decode_faces(layout, *outputs, **given)
        return dict(zip(("boxes", "scores", "classes", "keypoints"), found, strict=True))
