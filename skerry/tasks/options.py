"""The options that several tasks share. The same values come from `--set`, YAML and Python."""

import os
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, ValidationError

from skerry._internal.validation import Strict, explain, quote, suggest
from skerry.errors import JobError
from skerry.schema.job import Text, label_file
from skerry.worker.models.labels import read_labels

# What people bring from other tools.
_ELSEWHERE = {
    **dict.fromkeys(("conf", "confidence", "score", "min_score"), "threshold"),
    **dict.fromkeys(("classes", "class"), "only"),
    **dict.fromkeys(("names", "words", "prompt", "prompts", "candidate_labels"), "labels"),
    **dict.fromkeys(("k", "topk", "top_k"), "top"),
}
_JOB_KEYS = ("model", "device", "precision", "backend", "decode", "every", "fps")


def _names(value: Any) -> Any:
    """A comma makes a list of one text. The entries of a list stay as they are."""
    if isinstance(value, str):
        return [name for part in value.split(",") if (name := part.strip())]
    value = value.tolist() if hasattr(value, "tolist") else value
    listed = value if isinstance(value, list | tuple | set | frozenset) else [value]
    return [str(name) if type(name) is int else name for name in listed]


def _names_or_file(value: Any) -> Any:
    file = os.fspath(value) if isinstance(value, os.PathLike) else label_file(value)
    if file is None:
        return _names(value)
    return [name or str(index) for index, name in enumerate(read_labels(os.path.expanduser(file)))]  # noqa: PTH111


_Names = Annotated[tuple[Text, ...], Field(min_length=1)]
Names = Annotated[_Names, BeforeValidator(_names, json_schema_input_type=_Names | str)]
Labels = Annotated[_Names, BeforeValidator(_names_or_file, json_schema_input_type=_Names | str)]
Threshold = Annotated[
    float | None,
    Field(ge=0, le=1, description="The least score to keep. By default, the model's usual one."),
]
Tile = Annotated[
    int | None,
    Field(
        ge=64,
        le=32_767,
        description="For small things in large images: also look in tiles with this side.",
    ),
]


class Options(Strict):
    """A task's options. Each has a default and a description."""

    @classmethod
    def parse(cls, given: Mapping[str, Any], task: str) -> Self:
        for name in given:
            if name not in cls.model_fields:
                raise JobError(f"{task} has no option {quote(name)}{cls._hint(name)}")
        try:
            return cls.model_validate({k: v for k, v in given.items() if v is not None})
        except ValidationError as error:
            raise JobError(f"{task}: the option {explain(error)}") from None

    @classmethod
    def _hint(cls, name: str) -> str:
        if name in _JOB_KEYS:
            return f". It belongs to the job: on the command line, say --{name}"
        if _ELSEWHERE.get(name) in cls.model_fields:
            return f"; did you mean {quote(_ELSEWHERE[name])}?"
        return suggest(name, cls.model_fields) or ", nor any other"
