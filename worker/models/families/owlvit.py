"""OWL-ViT, which detects whatever the user's own words describe."""

from collections.abc import Mapping, Sequence
from typing import Any

from skerry.schema.job import Network
from skerry.worker.graph.ops.networks.inference import infer
from skerry.worker.graph.ops.networks.scores import sigmoid
from skerry.worker.models.families.common.preparation import of_transformers
from skerry.worker.models.families.common.results import found_by_queries
from skerry.worker.models.families.common.tokens import WORD_COUNT, text_input, tokens_of
from skerry.worker.models.family import TEXT, WORDS, Family, Input, Request, Wrapper
from skerry.worker.models.repository import Repository

_CLASS = "OwlViTForObjectDetection"
_OUTPUTS = ("logits", "pred_boxes")


class OwlVit(Family):
    title = "OWL-ViT"
    threshold = 0.1

    @classmethod
    def claims(cls, repository: Repository) -> bool:
        return repository.config.get("model_type") == "owlvit"

    def __init__(self, repository: Repository) -> None:
        super().__init__(repository)
        self._preparation = of_transformers(repository)
        text = repository.config.get("text_config") or {}
        self._length = text.get("max_position_embeddings", 16)

    @property
    def tasks(self) -> Sequence[str]:
        return ("detect",)

    @property
    def labels(self) -> tuple[str, ...]:
        return ()

    @property
    def takes_words(self) -> bool:
        return True

    def tokenize(self, words: Sequence[str]) -> Mapping[str, Any]:
        return tokens_of(self.repository, words, "{}", self._length)

    def networks(self, request: Request) -> Mapping[str, Network]:
        return {"model": self.network(words=request.labels, **self._preparation.numbers)}

    def build(self, image: Any, tags: Mapping[str, str], request: Request) -> Mapping[str, Any]:
        pixels, placement = self._preparation.fit(image)
        logits, boxes = infer(tags["model"], pixels, outputs=_OUTPUTS)
        return found_by_queries(placement, boxes, sigmoid(logits), request, self.threshold)

    def wrappers(self) -> Mapping[str, Wrapper]:
        width = self.repository.config.get("projection_dim", 512)
        inputs = {"pixel_values": self._preparation.input, WORDS: Input((WORD_COUNT, width))}
        return {
            "model": Wrapper(_CLASS, _detect, inputs, _OUTPUTS),
            TEXT: Wrapper(_CLASS, _words, text_input(self._length), ("text_embeds",)),
        }


def _words(model: Any, ids: Any) -> tuple[Any]:
    return (model.owlvit.get_text_features(input_ids=ids).pooler_output,)


def _detect(model: Any, pixels: Any, words: Any) -> tuple[Any, Any]:
    grid = model.image_embedder(pixel_values=pixels)[0]
    patches = grid.flatten(1, 2)
    queries = words.expand(patches.shape[0], -1, -1)
    return model.class_predictor(patches, queries)[0], model.box_predictor(patches, grid)
