"""PP-OCR's two kinds of model: one finds lines of text, and the other reads a line.

PaddlePaddle publishes each as `inference.onnx` beside `inference.yml`. A lone file serves too: a
detector by its shapes, and a recognizer by the alphabet in its metadata, as RapidOCR writes it.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from skerry._internal.validation import quote
from skerry.errors import ModelError
from skerry.schema.job import Network
from skerry.worker.graph.ops.networks.inference import infer
from skerry.worker.graph.ops.networks.text import (
    decode_ctc,
    decode_text_map,
    fit_page,
    fit_text_line,
)
from skerry.worker.models.family import Family, Request
from skerry.worker.models.repository import Repository

FINDS, READS = "find_lines", "read_line"
_CONFIG = "inference.yml"
_KINDS = {"DBPostProcess": FINDS, "CTCLabelDecode": READS}
_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # Which it applies to BGR as they are.


def _has_config(repository: Repository) -> bool:
    """The config speaks for its own model, and not for another that lies beside it."""
    is_alone = len(repository.runnable) == 1
    return repository.has(_CONFIG) and (is_alone or repository.named in (None, "inference.onnx"))


def _gives_a_map(repository: Repository) -> bool:
    """From a colour image of any size, under the name that PaddlePaddle gives it, to one map."""
    takes_images = repository.inputs.get("x", ())[1:] == (3, None, None)
    maps = [shape[1:] in ((1, None, None), (None,) * 3) for shape in repository.outputs.values()]
    return takes_images and maps == [True]


class PaddleOcr(Family):
    title = "PP-OCR"
    rank = -20  # Before those that read a file's metadata, which would download it.

    @classmethod
    def claims(cls, repository: Repository) -> bool:
        return _has_config(repository)

    @cached_property
    def _config(self) -> Mapping[str, Any]:
        return self.repository.yaml(_CONFIG) if _has_config(self.repository) else {}

    def _step(self, name: str) -> Mapping[str, Any]:
        steps = self._config.get("PreProcess", {}).get("transform_ops", ())
        return next((step[name] or {} for step in steps if name in step), {})

    @property
    def tasks(self) -> Sequence[str]:
        if not self._config:
            return ("text", READS if "character" in self.repository.metadata else FINDS)
        if (kind := self._config.get("PostProcess", {}).get("name")) not in _KINDS:
            raise ModelError(
                f"{self.repository.name} is a PaddlePaddle model, but no text detector or "
                f"recognizer: its PostProcess is {quote(kind)}, not {' or '.join(_KINDS)}"
            )
        if self.repository.model_file is None:
            raise ModelError(
                f"{self.repository.name} has no inference.onnx. Give the repository whose name "
                "ends in _onnx, or convert it with `paddlex --paddle2onnx`"
            )
        return ("text", _KINDS[kind])

    def networks(self, request: Request) -> Mapping[str, Network]:
        color = self._step("DecodeImage").get("img_mode", "BGR").lower()
        said = self._step("NormalizeImage") if FINDS in self.tasks else {"mean": 0.5, "std": 0.5}
        mean, std = said.get("mean", _MEAN), said.get("std", _STD)
        return {
            "model": self.network(color=color, scale=1 / 255, mean=mean, std=std, layout="nchw")
        }

    def build(self, image: Any, tags: Mapping[str, str], request: Request) -> Mapping[str, Any]:
        said = self._config.get("PostProcess", {})
        if request.task == FINDS:
            boxes, polygons, scores = decode_text_map(
                image,
                infer(tags["model"], fit_page(image)),
                level=said.get("thresh", 0.3),
                threshold=said.get("box_thresh", 0.5),
                unclip=said.get("unclip_ratio", 1.5),
            )
            return {"boxes": boxes, "polygons": polygons, "scores": scores}
        _, height, width = self._step("RecResizeImg").get("image_shape", (3, 48, 320))
        # Not splitlines, which would take some of the characters for line breaks.
        lines = None if self._config else self.repository.metadata["character"].strip("\r\n")
        alphabet = said["character_dict"] if lines is None else lines.replace("\r", "").split("\n")
        steps = infer(tags["model"], fit_text_line(image, height=height, width=width))
        text, score = decode_ctc(steps, alphabet=tuple(map(str, alphabet)))
        return {"labels": text, "scores": score}


class LonePaddleOcr(PaddleOcr):
    """A file with no config beside it."""

    rank = 5

    @classmethod
    def claims(cls, repository: Repository) -> bool:
        return "character" in repository.metadata or _gives_a_map(repository)
