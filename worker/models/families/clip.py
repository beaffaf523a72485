"""CLIP and SigLIP, which embed images and words alike, and so classify by the user's own words."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from skerry.errors import ModelError
from skerry.schema.job import Network
from skerry.worker.graph.ops.networks.inference import infer
from skerry.worker.graph.ops.networks.scores import sigmoid, softmax
from skerry.worker.models.families.common.preparation import of_transformers
from skerry.worker.models.families.common.results import embedding
from skerry.worker.models.families.common.tokens import WORD_COUNT, text_input, tokens_of
from skerry.worker.models.family import TEXT, WORDS, Family, Input, Request, Wrapper
from skerry.worker.models.repository import Repository

_TEMPLATE = "This is a photo of {}."  # That of transformers' pipeline.
_IMAGE_ONLY = "onnx/vision_model.onnx"


class Clip(Family):
    title = "CLIP"
    kind: ClassVar[str] = "clip"
    class_name: ClassVar[str] = "CLIPModel"
    tokens: ClassVar[int] = 77
    features: ClassVar[str] = "image_embeds"  # What a published image side calls its output.

    @classmethod
    def claims(cls, repository: Repository) -> bool:
        config = repository.config
        names = config.get("architectures") or [cls.class_name]
        return config.get("model_type") == cls.kind and cls.class_name in names

    def __init__(self, repository: Repository) -> None:
        super().__init__(repository)
        self._preparation = of_transformers(repository)
        self._text = repository.config.get("text_config") or {}
        self._length = self._text.get("max_position_embeddings", self.tokens)

    @property
    def tasks(self) -> Sequence[str]:
        return ("embed", "classify")

    @property
    def labels(self) -> tuple[str, ...]:
        return ()

    @property
    def takes_words(self) -> bool:
        return True

    def tokenize(self, words: Sequence[str]) -> Mapping[str, Any]:
        return tokens_of(self.repository, words, _TEMPLATE, self._length)

    def published(self, part: str) -> str | None:
        if part == "image" and self.repository.has(_IMAGE_ONLY) and not self.repository.named:
            return _IMAGE_ONLY
        return self.repository.model_file

    def networks(self, request: Request) -> Mapping[str, Network]:
        numbers = self._preparation.numbers
        if request.task == "classify":
            return {"model": self.network(words=request.labels, **numbers)}
        # A file with both sides cannot run without a word.
        return {"image": self.network("image", words=["it"] * self._has_both_sides, **numbers)}

    def build(self, image: Any, tags: Mapping[str, str], request: Request) -> Mapping[str, Any]:
        pixels = self._preparation.pixels(image)
        if request.task == "classify":
            logits = infer(tags["model"], pixels, outputs=("logits_per_image",))
            # Among one word, that word would always be certain.
            is_alone = request.options.get("multi_label") or len(request.labels) == 1
            return {"probabilities": self._each_alone(logits) if is_alone else softmax(logits)}
        output = "image_embeds" if self._has_both_sides else self.features
        return embedding(infer(tags["image"], pixels, outputs=(output,)))

    def wrappers(self) -> Mapping[str, Wrapper]:
        name, pixels = self.class_name, {"pixel_values": self._preparation.input}
        words = {WORDS: Input((WORD_COUNT, self._width))}
        return {
            "image": Wrapper(name, _image, pixels, (self.features,)),
            "model": Wrapper(name, _logits, pixels | words, ("logits_per_image",)),
            TEXT: Wrapper(name, _words, text_input(self._length), ("text_embeds",)),
        }

    @property
    def _has_both_sides(self) -> bool:
        return self.published("image") not in (None, _IMAGE_ONLY) and (
            "input_ids" in self.repository.inputs
        )

    @property
    def _width(self) -> int:
        return int(self.repository.config.get("projection_dim", 512))

    def _each_alone(self, logits: Any) -> Any:
        raise ModelError(
            f"{self.repository.name} can only choose among words, and cannot score one by itself. "
            "Give two labels or more and no multi_label, or leave the model out to get SigLIP"
        )


class Siglip(Clip):
    """It is trained to score each word by itself, and so can do that too."""

    title = "SigLIP"
    kind = "siglip"
    class_name = "SiglipModel"
    tokens = 64
    features = "pooler_output"

    @property
    def _width(self) -> int:
        return int(self._text.get("projection_size") or self._text.get("hidden_size", 768))

    def _each_alone(self, logits: Any) -> Any:
        return sigmoid(logits)


def _unit(vectors: Any) -> Any:
    return vectors / vectors.norm(dim=-1, keepdim=True)


def _image(model: Any, pixels: Any) -> tuple[Any]:
    return (model.get_image_features(pixel_values=pixels).pooler_output,)


def _words(model: Any, ids: Any) -> tuple[Any]:
    return (_unit(model.get_text_features(input_ids=ids).pooler_output),)


def _logits(model: Any, pixels: Any, words: Any) -> tuple[Any]:
    cosines = _unit(*_image(model, pixels)) @ words.T
    return (cosines * model.logit_scale.exp() + getattr(model, "logit_bias", 0),)
