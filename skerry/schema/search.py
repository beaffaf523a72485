"""What a search or a look for duplicates asks, and what it gives."""

import os
from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple, Self

from pydantic import BaseModel, Field, field_validator

from skerry._internal.files import is_file
from skerry._internal.validation import validated
from skerry.errors import UsageError, cause
from skerry.schema.records import ResultFilter

MOST_HITS = 10_000
Like = str | os.PathLike[str] | bytes | Mapping[str, Any]

_OUTPUT = Field(None, description="Which output, of a job with several embeddings.")


class SearchQuery(ResultFilter):
    """In a job with no scores of its own, `min_score` holds for the score of a hit."""

    text: str | None = Field(None, max_length=2000, description="Words to look for.")
    like: str | None = Field(None, description="The source of an item to look for the likes of.")
    frame: int | None = Field(None, ge=0, lt=2**31, description="That item's, or else its first.")
    limit: int = Field(20, ge=1, le=MOST_HITS)
    output: str | None = _OUTPUT

    @field_validator("text", "like", "output")
    @classmethod
    def _printable(cls, text: str | None) -> str | None:
        return text and text.encode(errors="backslashreplace").decode().replace("\0", "\\0")

    @property
    def filter(self) -> ResultFilter:
        return ResultFilter(**{name: getattr(self, name) for name in ResultFilter.model_fields})


class Search(NamedTuple):
    query: SearchQuery
    image: bytes | None = None  # A file's content.
    name: str = "the image"

    @classmethod
    def parse(cls, text: str | None, like: Like | None, **given: Any) -> Self:
        """A path in `like` is read, unless a `frame` makes it the name of an item."""
        image, name = None, "the image"
        if isinstance(like, Mapping):
            if "source" not in like:
                raise UsageError("like: a row or a hit has a `source`, and this has none")
            like, given["frame"] = like["source"], like.get("frame")
        elif isinstance(like, bytes):
            like, image = None, like
        elif isinstance(like, str | os.PathLike):
            like = name = os.fspath(like)
            if is_file(path := Path(like).expanduser()) and given.get("frame") is None:
                like, image = None, _read(path)
            elif path.exists():
                like = os.path.abspath(path)  # noqa: PTH100 - as a job names it
        elif like is not None:
            raise UsageError(
                f"like: give a path, a file's bytes or a row, not {type(like).__name__}"
            )
        if isinstance(source := given.get("source"), str | os.PathLike):
            is_here = is_file(path := Path(source).expanduser())
            given["source"] = os.path.abspath(path) if is_here else os.fspath(source)  # noqa: PTH100
        asked = {key: value for key, value in given.items() if value is not None}
        return cls(SearchQuery.parse(text=text, like=like, **asked), image, name).checked()

    def checked(self) -> Self:
        query = self.query
        if sum(each is not None for each in (query.text, query.like, self.image)) != 1:
            raise UsageError("give either words to look for or, as `like`, an image or an item")
        if query.text is not None and not query.text.strip():
            raise UsageError("text: give some words to look for")
        if query.frame is not None and query.like is None:
            raise UsageError("frame: it goes with `like`, the source of an item")
        if query.status == "failed" or query.cause is not None:
            raise UsageError("a failed item has no embedding, so a search cannot find one")
        return self


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UsageError(f"like: cannot read {path}: {cause(error)}") from None


class FoundItem(BaseModel):
    source: str
    frame: int
    time: float | None
    score: float = Field(description="The cosine of its embedding and what it was compared with.")
    width: int | None
    height: int | None
    columns: dict[str, Any]
    job: str


class Hit(FoundItem):
    """An image, or the best frame of a moment in a video."""

    start: float | None = Field(description="The time of the moment's first frame.")
    end: float | None = Field(description="That of its last.")
    day: date | None


class HitList(BaseModel):
    hits: list[Hit] = Field(description="Best first.")
    unread: int = Field(0, description="How many items were left out because of `read`.")


class DuplicatesQuery(BaseModel):
    against: str | None = Field(None, description="Another job. Each group has items of both.")
    threshold: float | None = Field(
        None,
        gt=0,
        le=1,
        allow_inf_nan=False,
        description="The least cosine of a copy. By default one that suits the model.",
    )
    output: str | None = _OUTPUT

    @classmethod
    def parse(cls, **given: Any) -> Self:
        return validated(cls, given)


class Copy(FoundItem):
    """Its `score` is against the first of its group."""

    bytes: int | None = Field(description="The size of its file, if that is known.")
    equal: bool = Field(description="Whether it is a further file with the bytes of the first.")


class Group(BaseModel):
    items: list[Copy] = Field(description="The one to keep comes first.")


class GroupList(BaseModel):
    groups: list[Group] = Field(description="Those of equal files first, then the most alike.")
    total: int = Field(description="How many groups there are in all.")
    copies: int = Field(description="How many items they have beside their first.")
    threshold: float
