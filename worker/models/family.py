"""What a family of models says of itself. Each module of `families/` has one subclass of `Family`.

A family imports no PyTorch and no runtime until one of its wrappers is called.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from skerry.errors import ModelError
from skerry.schema.job import Network
from skerry.worker.models.labels import names_by_index
from skerry.worker.models.repository import Repository

TEXT = "text"  # The part that encodes words. Its first output has a row for each.
WORDS = "words"  # The input through which another part takes that output, as a constant.


class Axis(NamedTuple):
    """A size that stays free. The check runs at another than the trace, which proves it so."""

    name: str
    traced: int
    checked: int


BATCH = Axis("batch", 2, 1)


class Input(NamedTuple):
    shape: tuple[int | Axis, ...]
    dtype: str = "float32"
    between: tuple[float, float] = (-1, 1)  # Where samples lie, with both ends included.


@dataclass(frozen=True)
class Wrapper:
    """One network of a model, as PyTorch computes it.

    Attributes:
        load: The name of a class of transformers, or a function from a folder to a module. The
            folder has the repository's config files and safetensors, and nothing else.
        forward: From that module and a tensor for each input, to a tensor for each output.
        inputs: By name, in the order that `forward` takes them.
        outputs: Their names.
        dynamo: Whether it needs `torch.export`, where tracing will not do.
    """

    load: str | Callable[[Path], Any]
    forward: Callable[..., Any]
    inputs: Mapping[str, Input]
    outputs: Sequence[str]
    dynamo: bool = False


@dataclass(frozen=True)
class Request:
    """What a task asks of a model.

    Attributes:
        task: One of the family's `tasks`.
        labels: The name of each class: the user's words or label file, else the model's own.
        options: The task's other options, such as `threshold`, `only` and `top`.
    """

    task: str
    labels: tuple[str, ...] = ()
    options: Mapping[str, Any] = field(default_factory=dict)


class Family(ABC):
    """An instance is one model. Making it reads config files only.

    Attributes:
        title: The family's name in messages and lists.
        rank: Families are asked in this order. One that reads a file's own metadata comes before
            those that go by the config files beside it, and one that guesses from shapes after.
        threshold: The least score that a detector keeps unasked: that of its own library.
    """

    title: ClassVar[str]
    rank: ClassVar[int] = 0
    threshold: ClassVar[float] = 0.5

    def __init__(self, repository: Repository) -> None:
        self.repository = repository

    @classmethod
    @abstractmethod
    def claims(cls, repository: Repository) -> bool:
        """Whether the repository holds a model of this family."""

    @property
    @abstractmethod
    def tasks(self) -> Sequence[str]:
        """The tasks that this model serves, its own first."""

    @property
    def labels(self) -> tuple[str, ...]:
        """The names of its classes by index, if it has any."""
        try:
            named = self.repository.config.get("id2label")
            return names_by_index(named) if named else ()
        except ValueError as error:
            raise ModelError(f"id2label of {self.repository.name} is wrong: {error}") from None

    @property
    def takes_words(self) -> bool:
        """Whether its classes are the user's own words. It then has `tokenize` and a TEXT part."""
        return False

    @abstractmethod
    def networks(self, request: Request) -> Mapping[str, Network]:
        """The binding of each part that `build` runs, the main one first. See `network`."""

    @abstractmethod
    def build(self, image: Any, tags: Mapping[str, str], request: Request) -> Mapping[str, Any]:
        """The task's outputs by name, from built-in ops. `tags` has the keys of `networks`."""

    def caveats(self, settings: Collection[str]) -> list[str]:
        """What its user must be told, who has set these keys of its network."""
        return []

    def wrappers(self) -> Mapping[str, Wrapper]:
        """How to convert each part, for a repository that has only safetensors."""
        return {}

    def published(self, part: str) -> str | None:
        """The repository's own ONNX or OpenVINO file for a part, which then needs no converting."""
        return self.repository.model_file

    def tokenize(self, words: Sequence[str]) -> Mapping[str, Any]:
        """An array for each input of the TEXT part, with a row for each word."""
        raise ModelError(f"{self.repository.name} takes no words: it is a {self.title} model")

    def network(self, part: str = "model", *, words: Sequence[str] = (), **options: Any) -> Network:
        """Bind a part: its published file, or else what the first worker converts.

        With `words`, a converted part gets their encoding as its input WORDS, and a published one
        gets the arrays of `tokenize`.
        """
        if file := self.published(part):
            tokens = self.tokenize(words) if words else {}
            options["constants"] = {**tokens, **options.get("constants", {})}
            return Network(self.repository.address(file), **options)
        repository = self.repository
        if part not in self.wrappers():
            raise ModelError(repository.why_no_file())
        repository.checkpoint()
        return Network(repository.location, part=part, words=tuple(words) or None, **options)


def from_transformers(class_name: str, folder: Path, **options: Any) -> Any:
    """Load a checkpoint as float32, for a wrapper. `options` go to `from_pretrained`."""
    import torch
    import transformers

    model, found = getattr(transformers, class_name).from_pretrained(
        None if "state_dict" in options else folder,
        # A config may name an attention of its own, which is code on the hub.
        **{"dtype": torch.float32, "attn_implementation": "eager", **options},
        output_loading_info=True,
        use_safetensors=True,
        trust_remote_code=False,
        local_files_only=True,
    )
    if missing := sorted(found["missing_keys"]):  # transformers would fill them with noise.
        raise ModelError(f"its checkpoint lacks {len(missing)} weights, such as {missing[0]}")
    return model
