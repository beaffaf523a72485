"""timm's classifiers, and those of its networks that have no head."""

from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

from skerry.errors import ModelError
from skerry.schema.job import Network
from skerry.worker.graph.ops.networks.inference import infer
from skerry.worker.graph.ops.networks.scores import softmax
from skerry.worker.models.families import common
from skerry.worker.models.families.common import timm_weights
from skerry.worker.models.families.common.preparation import of_timm
from skerry.worker.models.families.common.results import embedding
from skerry.worker.models.family import Family, Request, Wrapper, from_transformers
from skerry.worker.models.labels import names_by_index
from skerry.worker.models.repository import Repository


class Timm(Family):
    title = "timm"

    @classmethod
    def claims(cls, repository: Repository) -> bool:
        config = repository.config
        return "architecture" in config and ("pretrained_cfg" in config or "input_size" in config)

    def __init__(self, repository: Repository) -> None:
        super().__init__(repository)
        config = repository.config
        self._said = said = {**config.get("pretrained_cfg", {}), **config}
        self._name, self._classes = said["architecture"], said.get("num_classes", 1000)
        self._arguments = dict(said.get("model_args") or {})
        if any(mark in self._name for mark in ":/") or any(map(_loads, self._arguments)):
            raise ValueError("its architecture or model_args name other weights than its own")
        if (side := self._arguments.get("img_size")) and said.get("fixed_input_size"):
            said["input_size"] = (3, side, side) if isinstance(side, int) else (3, *side)
        self._preparation = of_timm(said)
        self._resnet = None if self._arguments else timm_weights.RESNETS.get(self._name)

    @property
    def tasks(self) -> Sequence[str]:
        if not self._classes:
            return ("embed",)
        return ("classify",) if self.repository.model_file else ("classify", "embed")

    @property
    def labels(self) -> tuple[str, ...]:
        if names := self._said.get("label_names") or self._said.get("labels"):
            described = self._said.get("label_descriptions") or {}
            return tuple(described.get(name, name) for name in names_by_index(names))
        if self._classes == 1000 and not super().labels:  # timm takes these for ImageNet's too.
            return tuple((files(common) / "imagenet.txt").read_text("utf-8").splitlines())
        return super().labels

    def networks(self, request: Request) -> Mapping[str, Network]:
        return {"model": self.network(**self._preparation.numbers)}

    def build(self, image: Any, tags: Mapping[str, str], request: Request) -> Mapping[str, Any]:
        own = ("features" if request.task == "embed" else "logits",)
        outputs = 1 if self.repository.model_file else own
        result = infer(tags["model"], self._preparation.pixels(image), outputs=outputs)
        return embedding(result) if request.task == "embed" else {"probabilities": softmax(result)}

    def wrappers(self) -> Mapping[str, Wrapper]:
        load, forward = (self._load_resnet, _of_resnet) if self._resnet else (self._load, _of_timm)
        inputs = {"pixel_values": self._preparation.input}
        return {"model": Wrapper(load, forward, inputs, ("logits", "features"))}

    def _load_resnet(self, folder: Path) -> Any:
        from transformers import ResNetConfig

        config = ResNetConfig(**(self._resnet or {}) | {"num_labels": self._classes})
        weights = {
            timm_weights.resnet_key(key, "resnet.").replace("fc.", "classifier.1."): tensor
            for key, tensor in _weights(folder).items()
        }
        name = "ResNetForImageClassification"
        return from_transformers(name, folder, config=config, state_dict=weights)

    def _load(self, folder: Path) -> Any:
        timm = timm_weights.import_timm(self._name)
        if not timm.is_model(self._name):
            raise ModelError(
                f"timm {timm.__version__} has no {self._name}. Run: pip install -U --no-deps timm"
            )
        arguments = {**self._arguments, "num_classes": self._classes, "exportable": True}
        # A network of a fixed size is built for that of its weights, which may not be the usual.
        own = {k: self._said[k] for k in ("input_size", "fixed_input_size") if k in self._said}
        model = timm.create_model(self._name, pretrained_cfg_overlay=own, **arguments)
        model.load_state_dict(_weights(folder))
        return model


def _loads(argument: str) -> bool:
    """Whether `create_model` would fetch or unpickle something for it."""
    return argument.startswith(("pretrained", "checkpoint", "cache"))


def _weights(folder: Path) -> dict[str, Any]:
    found = timm_weights.read_weights(folder)
    return {key.removeprefix("timm_model."): tensor for key, tensor in found.items()}


def _of_resnet(model: Any, pixels: Any) -> tuple[Any, Any]:
    pooled = model.resnet(pixels).pooler_output
    return model.classifier(pooled), pooled.flatten(1)


def _of_timm(model: Any, pixels: Any) -> tuple[Any, Any]:
    features = model.forward_features(pixels)
    return model.forward_head(features), model.forward_head(features, pre_logits=True)
