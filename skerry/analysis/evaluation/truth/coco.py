"""COCO's JSON: a dataset, or a list of results."""

import posixpath
from collections.abc import Callable
from typing import Annotated, Any, Self, TypeVar

from pydantic import (
    AliasChoices,
    BeforeValidator,
    ConfigDict,
    FailFast,
    Field,
    TypeAdapter,
    ValidationError,
)
from pydantic.dataclasses import dataclass

from skerry._internal.validation import explain, quote
from skerry.analysis.evaluation.files import Opener, opened
from skerry.analysis.evaluation.items import NO_BOX, Box, Size, Thing
from skerry.analysis.evaluation.matching.images import ImageTruth, TrueImage
from skerry.analysis.evaluation.metrics import shapes
from skerry.errors import UsageError

T = TypeVar("T")


def _as_id(given: Any) -> Any:
    """7, 7.0 and "7" are one id."""
    return int(given) if isinstance(given, str) and given.isdecimal() and len(given) < 19 else given


Id = Annotated[int | str, BeforeValidator(_as_id)]
_Side = Annotated[int, Field(ge=0, le=shapes.LONGEST_SIDE)] | None
_CONFIG = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)


@dataclass(config=_CONFIG, slots=True)
class Image:
    id: Id
    file_name: str = Field(validation_alias=AliasChoices("file_name", "coco_url"))
    width: _Side = None
    height: _Side = None
    frame: int = 0  # As Skerry's exports have it.

    @property
    def size(self) -> Size | None:
        return (self.width, self.height) if self.width and self.height else None


@dataclass(config=_CONFIG, slots=True)
class Category:
    id: Id
    name: str


@dataclass(config=_CONFIG, slots=True)
class Annotation:
    image_id: Id
    category_id: Id
    bbox: list[float] | None = None
    segmentation: Any = None
    area: float | None = None
    iscrowd: bool | None = False
    score: float | None = None


@dataclass(config=_CONFIG)
class Dataset:
    images: Annotated[list[Image], FailFast()]
    annotations: Annotated[list[Annotation], FailFast()]
    categories: Annotated[list[Category], FailFast()]


def _parsed(kind: TypeAdapter[T], text: str, path: str, what: str) -> T:
    try:
        return kind.validate_json(text)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        problem = first["msg"] if first["type"] == "json_invalid" else explain(error)
        raise UsageError(f"{path} is not {what}: {problem}") from None


def results_in(text: str, path: str) -> list[Annotation]:
    kind: TypeAdapter[list[Annotation]] = TypeAdapter(Annotated[list[Annotation], FailFast()])
    return _parsed(kind, text, path, "a list of COCO results")


class Coco:
    """A dataset whose ids have been checked."""

    def __init__(self, text: str, path: str) -> None:
        if text[:4096].lstrip().startswith("["):
            raise UsageError(
                f"{path} is a list, as COCO's results are. A truth is an object with images, "
                "annotations and categories"
            )
        self.path = path
        data = _parsed(TypeAdapter(Dataset), text, path, "a COCO dataset")
        self.images = self._by_id("images", data.images)
        self.categories = self._by_id("categories", data.categories)
        self.things: dict[int | str, list[Thing]] = {image: [] for image in self.images}
        self.ids: dict[
            str, int | str
        ] = {}  # Roboflow has a namesake above a class, with no objects.
        self.strays = 0
        for number, each in enumerate(data.annotations):
            if each.image_id not in self.images or each.category_id not in self.categories:
                self.strays += 1
                continue
            thing = self.thing(each, f"{path}, annotations.{number}")
            if self.ids.setdefault(thing.label, each.category_id) != each.category_id:
                raise UsageError(
                    f"{path}: the class {quote(thing.label)} is ambiguous, as the categories "
                    f"{self.ids[thing.label]} and {each.category_id} both have that name. "
                    "Rename one, or merge them"
                )
            self.things[each.image_id].append(thing)
        for category in self.categories.values():
            self.ids.setdefault(_name(category), category.id)

    @classmethod
    def read(cls, location: str, opener: Opener) -> Self:
        with opened(location, opener) as (files, path):
            return cls(files.text(path), path)

    def _by_id(self, what: str, entries: list[Any]) -> dict[int | str, Any]:
        """In the order of the ids, by which pycocotools ranks equal scores."""
        found: dict[int | str, Any] = {}
        for entry in sorted(entries, key=lambda entry: (isinstance(entry.id, str), entry.id)):
            if found.setdefault(entry.id, entry) != entry:
                raise UsageError(f"{self.path}: two {what} have the id {entry.id}")
        return found

    def thing(self, given: Annotation, place: str) -> Thing:
        size = self.images[given.image_id].size
        try:
            shape = shapes.checked(given.segmentation)
            box = _box(given.bbox) if given.bbox else shapes.box_of(shape) if shape else NO_BOX
            if not (given.bbox or shape):
                raise ValueError("has neither a bbox nor a segmentation")
            if isinstance(shape, dict) and size and sorted(shape["size"]) != sorted(size):
                raise ValueError(f"has a mask that is not of its image's {size[0]} x {size[1]}")
        except ValueError as error:
            raise UsageError(f"{place} {error}") from None
        label = _name(self.categories[given.category_id])
        area = given.area if given.area and given.area > 0 else None
        return Thing(label, box, given.score, shape, area, bool(given.iscrowd))

    def truth(self) -> ImageTruth:
        images = [
            TrueImage(each.file_name, _always(self.things[each.id]), each.frame, each.size)
            for each in self.images.values()
        ]
        notes = [
            f"Left out, as the truth does not list their image or category: {self.strays:,} of "
            "its annotations."
        ]
        classes = list(dict.fromkeys(map(_name, self.categories.values())))
        folder = posixpath.dirname(self.path)
        return ImageTruth(images, classes, {"boxes"}, folder, notes=notes if self.strays else [])


def _name(category: Category) -> str:
    return category.name.strip() or str(category.id)


def _always(things: list[Thing]) -> Callable[[Size], list[Thing]]:
    return lambda _: things


def _box(numbers: list[float]) -> Box:
    """Some tools keep the sign of a box that was dragged backwards."""
    if len(numbers) != 4:
        raise ValueError("has a bbox that is not x, y, width and height")
    x, y, width, height = numbers
    return min(x, x + width), min(y, y + height), abs(width), abs(height)
