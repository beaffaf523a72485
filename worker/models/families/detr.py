"""DETR and its fast successors, which predict a set of boxes and need no suppression."""

import importlib.util
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from skerry.schema.job import Network
from skerry.worker.graph.ops.networks.inference import infer
from skerry.worker.graph.ops.networks.queries import decode_query_masks
from skerry.worker.graph.ops.networks.scores import sigmoid, softmax
from skerry.worker.models.families.common import timm_weights
from skerry.worker.models.families.common.preparation import of_transformers
from skerry.worker.models.families.common.results import found_by_queries
from skerry.worker.models.family import Family, Request, Wrapper, from_transformers
from skerry.worker.models.repository import Repository

_OUTPUTS = ("logits", "pred_boxes")
_WITH_MASKS = (*_OUTPUTS, "pred_masks")
_SEGMENTER = "RfDetrForInstanceSegmentation"


class RtDetr(Family):
    """These score each class by itself."""

    title = "RT-DETR, D-FINE"
    kinds: ClassVar[Sequence[str]] = ("rt_detr", "rt_detr_v2", "d_fine")

    @classmethod
    def claims(cls, repository: Repository) -> bool:
        return repository.config.get("model_type") in cls.kinds

    def __init__(self, repository: Repository) -> None:
        super().__init__(repository)
        self._preparation = of_transformers(repository)

    @property
    def tasks(self) -> Sequence[str]:
        return ("detect",)

    def networks(self, request: Request) -> Mapping[str, Network]:
        constants = {}
        if (shape := self.repository.inputs.get("pixel_mask")) is not None:
            # Nothing is padded, and the model resizes the mask to its features.
            sides = [side if isinstance(side, int) and side > 0 else 64 for side in shape[1:]]
            constants["pixel_mask"] = np.ones((1, *sides), int).tolist()
        return {"model": self.network(constants=constants, **self._preparation.numbers)}

    def build(self, image: Any, tags: Mapping[str, str], request: Request) -> Mapping[str, Any]:
        pixels, placement = self._preparation.fit(image)
        logits, boxes = infer(tags["model"], pixels, outputs=_OUTPUTS)
        scores, how = self._scores(logits)
        return found_by_queries(placement, boxes, scores, request, self.threshold, **how)

    def wrappers(self) -> Mapping[str, Wrapper]:
        inputs = {"pixel_values": self._preparation.input}
        return {"model": Wrapper(self._load, _forward, inputs, _OUTPUTS)}

    def _scores(self, logits: Any) -> tuple[Any, dict[str, Any]]:
        return sigmoid(logits), {"classes": "each"}

    def _load(self, folder: Path) -> Any:
        return from_transformers("AutoModelForObjectDetection", folder)


class RfDetr(RtDetr):
    """Some of its models have masks."""

    title = "RF-DETR"
    kinds = ("rf_detr",)

    @property
    def tasks(self) -> Sequence[str]:
        names = self.repository.config.get("architectures") or ()
        return ("segment", "detect") if _SEGMENTER in names else ("detect",)

    def build(self, image: Any, tags: Mapping[str, str], request: Request) -> Mapping[str, Any]:
        if "segment" not in self.tasks:
            return super().build(image, tags, request)
        pixels, placement = self._preparation.fit(image)
        logits, boxes, masks = infer(tags["model"], pixels, outputs=_WITH_MASKS)
        threshold = request.options.get("threshold", self.threshold)
        found = decode_query_masks(placement, boxes, sigmoid(logits), masks, threshold=threshold)
        return dict(zip(("boxes", "scores", "classes", "masks"), found, strict=True))

    def wrappers(self) -> Mapping[str, Wrapper]:
        plain = replace(super().wrappers()["model"], dynamo=True)
        masked = replace(plain, load=_SEGMENTER, forward=_with_masks, outputs=_WITH_MASKS)
        return {"model": masked if "segment" in self.tasks else plain}


class Detr(RtDetr):
    """Its classes compete, and the last one is "no object"."""

    title = "DETR"
    kinds = ("detr",)

    def _scores(self, logits: Any) -> tuple[Any, dict[str, Any]]:
        classes = len(self.labels) or self.repository.config.get("num_labels", 2)
        return softmax(logits), {"background": classes}

    def _load(self, folder: Path) -> Any:
        # Exported, the fused attention guards every weight against NaN, which takes time.
        options = {"attn_implementation": "eager", **self._backbone(folder)}
        model = from_transformers("DetrForObjectDetection", folder, **options)
        model.model.encoder.register_forward_pre_hook(_without_mask, with_kwargs=True)
        return model

    def _backbone(self, folder: Path) -> dict[str, Any]:
        """What it takes to load a checkpoint whose backbone is one of timm's, as most are."""
        import transformers

        config = dict(self.repository.config)
        backbone = config.get("backbone_config") or {}
        of_timm = backbone.get("model_type", "timm_backbone") == "timm_backbone"
        if not of_timm or not (backbone or config.get("use_timm_backbone", True)):
            return {}
        name = backbone.get("backbone") or config.get("backbone") or "resnet50"
        if any(mark in name for mark in ":/"):
            raise ValueError("its backbone names other weights than its own")
        if name not in timm_weights.RESNETS or config.get("dilation"):
            timm_weights.import_timm(f"a DETR on {name}")
            if importlib.util.find_spec("torchvision") is None:  # transformers insists on it.
                raise ValueError("its backbone needs torchvision as well as timm. Install it")
            return {}
        config = {key: value for key, value in config.items() if "backbone" not in key}
        layers: dict[str, Any] = timm_weights.RESNETS[name] | {"out_features": ["stage4"]}
        resnet = transformers.ResNetConfig(**layers)
        weights = timm_weights.read_weights(folder)
        return {
            "config": transformers.DetrConfig(**config, backbone_config=resnet),
            "state_dict": {timm_weights.resnet_key(key): each for key, each in weights.items()},
        }


def _forward(model: Any, pixels: Any) -> tuple[Any, Any]:
    results = model(pixel_values=pixels)
    return results.logits, results.pred_boxes


def _with_masks(model: Any, pixels: Any) -> tuple[Any, Any, Any]:
    results = model(pixel_values=pixels)
    return results.logits, results.pred_boxes, results.pred_masks


def _without_mask(_: Any, args: Any, keywords: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Nothing is padded, so the mask hides nothing, and applying it takes a twentieth of a run."""
    return args, keywords | {"attention_mask": None}
