"""Turns pydantic's findings into sentences that name the field and the fix."""

import re
from collections.abc import Iterable, Mapping, Sequence
from difflib import SequenceMatcher, get_close_matches
from typing import Any, TypeVar, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from skerry.errors import UsageError

M = TypeVar("M", bound=BaseModel)

_UNION_ARM = re.compile(r"\[|^(int|float|str|bool|constrained-.*)$")


class _UnknownKeyError(ValueError):
    def __init__(self, key: object, hint: str) -> None:
        super().__init__(f"unknown key {quote(key)}{hint}")
        self.key = key


class Strict(BaseModel):
    """An immutable model that refuses unknown keys, and suggests the nearest known one."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        if isinstance(data, dict):
            for key in data:
                if key not in cls.model_fields:
                    raise _UnknownKeyError(key, _hint(key, data[key], cls))
        return data


def validated(model: type[M], given: Mapping[str, Any]) -> M:
    """The model from a caller's arguments, of which one that is None takes its default."""
    try:
        return model.model_validate({k: v for k, v in given.items() if v is not None})
    except ValidationError as error:
        raise UsageError(explain(error)) from None


def check_idempotency_key(key: str) -> str:
    """It has to pass through an HTTP header unchanged."""
    if not re.fullmatch(r"[!-~]{1,255}", key):
        raise UsageError(
            f"an idempotency key is 1 to 255 ASCII characters with no spaces, got {quote(key)}"
        )
    return key


def fold_key(key: object) -> str:
    """The same for `path_column`, `Path Column`, `path-column` and `pathColumn`."""
    return re.sub(r"[\s_-]", "", str(key)).lower()


def _hint(key: object, value: object, model: type[BaseModel]) -> str:
    """The nearest key, which may be one of a section."""
    places = {}
    for section, field in model.model_fields.items():
        is_named = get_origin(field.annotation) is dict
        inner = get_args(field.annotation)[1] if is_named else field.annotation
        if isinstance(inner, type) and issubclass(inner, Strict):
            for name in inner.model_fields.keys() - model.model_fields.keys():
                entry = f"{{{name}: ...}}"
                places[name] = (
                    f"{section}: {{NAME: {entry}}}" if is_named else f"{section}: {entry}"
                )
    nearest = _nearest(key, [*model.model_fields, *places])
    if nearest in places:
        shown = str(value).lower()[:20] if isinstance(value, int | float) else "..."
        return f"; did you mean `{places[nearest].replace('...', shown)}`?"
    return suggest(key, model.model_fields)


def quote(text: object, limit: int = 80) -> str:
    """A user's word in quotes, cut to a length that suits a message."""
    word = str(text)[: limit + 1].encode(errors="backslashreplace").decode()
    return f'"{word}"' if len(word) <= limit else f'"{word[:limit]}..."'


def suggest(word: object, choices: Iterable[str]) -> str:
    """A tail for a message about an unknown word: the nearest choice, or all of a few."""
    choices = list(choices)
    if nearest := _nearest(word, choices):
        return f"; did you mean {quote(nearest)}?"
    if 0 < len(choices) <= 16:
        return f"; choose from {', '.join(choices)}"
    return ""


def _nearest(word: object, choices: Sequence[str]) -> str:
    """The choice that the word misspells or shortens, or "". A few shared letters are no sign."""
    text = str(word)[:80].lower()
    affordable = 200_000 // max(len(text) ** 2, 200)  # Long words are far dearer to compare.
    for choice in get_close_matches(text, choices[:affordable], n=5):
        ours, theirs = fold_key(text), fold_key(choice)
        least = 0.75 if ours[:1] == theirs[:1] else 0.85  # A first letter is seldom mistyped.
        if (
            ours in theirs
            or theirs in ours
            or ours[:3] == theirs[:3]
            or sorted(ours) == sorted(theirs)
            or (len(ours) == len(theirs) and sum(map(str.__ne__, ours, theirs)) == 1)
            or SequenceMatcher(None, ours, theirs).ratio() >= least
        ):
            return choice
    return ""


def explain(error: ValidationError) -> str:
    """The first few findings of a validation."""
    if error.error_count() > 10_000:  # Pydantic lists all of its findings or none.
        return "thousands of values are not what they must be"
    return explain_findings(error.errors(include_url=False))[0]


def explain_findings(findings: Sequence[Any]) -> tuple[str, str | None]:
    """The first few findings, one for each field, and the first of those fields."""
    by_field: dict[str, str] = {}
    # A union reports once for each arm. One that got past the type says more than one that did not.
    ranked = sorted(findings[:20], key=lambda finding: finding["type"] == "dict_type")
    # Pydantic measures a list without its faulty entries, and may then find it too short as well.
    holders = {tuple(each["loc"][:end]) for each in ranked for end in range(len(each["loc"]))}
    ranked = [f for f in ranked if f["type"] != "too_short" or tuple(f["loc"]) not in holders]
    for finding in ranked:
        by_field.setdefault(_field(finding["loc"]), _sentence(finding))
    lines = [f"{field}: {text}" if field else text for field, text in by_field.items()]
    raised = ranked[0].get("ctx", {}).get("error")
    unknown = [str(raised.key)] if isinstance(raised, _UnknownKeyError) else []
    return "; ".join(lines[:3]), _field([*ranked[0]["loc"], *unknown]) or None


def _field(location: Sequence[str | int]) -> str:
    parts = (str(part)[:80] for part in location)
    return ".".join(part for part in parts if not _UNION_ARM.search(part))


def _sentence(finding: Any) -> str:
    if finding["type"] == "missing":
        return "is missing"
    text = str(finding["msg"])
    if finding["type"] == "value_error":
        return text.removeprefix("Value error, ")
    text = text[0].lower() + text[1:]
    text = text.replace("input should", "must", 1).replace("a valid ", "a ")
    text = text.replace("be a array", "be a list").replace("be a integer", "be an integer")
    text = text.replace("a dictionary or object to extract fields from", "an object")
    text = text.partition(" or instance of ")[0]  # The class is ours, and means nothing to a user.
    given = finding.get("input")
    if isinstance(given, str | int | float | None):
        text += f", got {quote(given) if isinstance(given, str) else given}"
    return text
