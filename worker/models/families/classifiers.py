"""transformers' classifiers, and its networks that only describe an image, such as DINOv2."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from skerry.schema.job import Network
from skerry.worker.graph.ops.networks import tensors
from skerry.worker.graph.ops.networks.inference import infer
from skerry.worker.graph.ops.networks.scores import sigmoid, softmax
from skerry.worker.models.families.common.preparation import of_transformers
from skerry.worker.models.families.common.results import embedding
from skerry.worker.models.family import Family, Request, Wrapper, from_transformers
from skerry.worker.models.repository import Repository

# The models whose embedding is their class token, and those whose is their pooled features.
_CLASS_TOKEN = ("deit", "dinov2", "dinov2_with_registers", "dinov3_vit", "vit", "vit_msn")
_POOLED = (
    *("beit", "bit", "convnext", "convnextv2", "efficientnet", "mobilenet_v1", "mobilenet_v2"),
    *("mobilevit", "regnet", "resnet", "swin", "swinv2"),
)


def _classifies(config: Mapping[str, Any]) -> bool:
    return any("ForImageClassification" in name for name in config.get("architectures") or ())


class Classifier(Family):
    title = "transformers' classifiers and embedders"
    rank = 1  # Other families have classifiers with these names too.

    @classmethod
    def claims(cls, repository: Repository) -> bool:
        config = repository.config
        if config.get("model_type") in (*_CLASS_TOKEN, *_POOLED):
            return True
        return _classifies(config) and not config.get("auto_map")

    def __init__(self, repository: Repository) -> None:
        super().__init__(repository)
        self._preparation = of_transformers(repository)
        self._kind = repository.config.get("model_type")
        self._classifies = _classifies(repository.config)

    @property
    def tasks(self) -> Sequence[str]:
        if not self._classifies:
            return ("embed",)
        embeds = self._kind in (*_CLASS_TOKEN, *_POOLED) and not self.repository.model_file
        return ("classify", "embed") if embeds else ("classify",)

    def networks(self, request: Request) -> Mapping[str, Network]:
        return {"model": self.network(**self._preparation.numbers)}

    def build(self, image: Any, tags: Mapping[str, str], request: Request) -> Mapping[str, Any]:
        pixels = self._preparation.pixels(image)
        if request.task == "embed":
            if self._kind in _CLASS_TOKEN and self.repository.model_file:
                tokens = infer(tags["model"], pixels, outputs=("last_hidden_state",))
                return embedding(tensors.slice(tokens, axis=1, stop=1))
            return embedding(infer(tags["model"], pixels, outputs=("pooler_output",)))
        logits = infer(tags["model"], pixels, outputs=("logits",))
        problem = self.repository.config.get("problem_type")
        if problem == "regression":
            return {"probabilities": logits}
        each_alone = problem == "multi_label_classification" or len(self.labels) == 1
        return {"probabilities": (sigmoid if each_alone else softmax)(logits)}

    def wrappers(self) -> Mapping[str, Wrapper]:
        outputs = ["logits" if task == "classify" else "pooler_output" for task in self.tasks]
        inputs = {"pixel_values": self._preparation.input}
        return {"model": Wrapper(self._load, self._forward, inputs, outputs)}

    def _load(self, folder: Path) -> Any:
        if self._classifies:
            return from_transformers("AutoModelForImageClassification", folder)
        # Their pooler is a layer after the class token, which many checkpoints leave out.
        options = {"add_pooling_layer": False} if self._kind in ("deit", "vit") else {}
        return from_transformers("AutoModel", folder, **options)

    def _forward(self, model: Any, pixels: Any) -> tuple[Any, ...]:
        if "embed" not in self.tasks:
            return (model(pixel_values=pixels).logits,)
        bodies: list[Any] = []
        with model.base_model.register_forward_hook(lambda _, __, body: bodies.append(body)):
            results = model(pixel_values=pixels)
        features = bodies[0][0][:, 0] if self._kind in _CLASS_TOKEN else bodies[0].pooler_output
        return (results.logits, features.flatten(1)) if self._classifies else (features.flatten(1),)
