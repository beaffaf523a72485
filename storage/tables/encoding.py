"""Text and JSON in a form that both databases accept, and give back alike."""

import json
import math
import re
from dataclasses import dataclass
from typing import Any

from pydantic_core import from_json

# A string, or a number that Python spells with a positive exponent.
_STRING_OR_LARGE = re.compile(r'"(?:[^"\\]|\\.)*+"|(?<![\d.])(\d(?:\.\d+)?e\+\d+)')
_encode = json.JSONEncoder(allow_nan=False).encode


@dataclass(frozen=True)
class Verbatim:
    """JSON for a column that keeps its text as it is, and so refuses nothing."""

    value: Any


def storable(text: str) -> str:
    """Text without what a database refuses: NUL, and the bytes of a name that is not UTF-8."""
    if text.isascii() and "\0" not in text:
        return text
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\0")


def dumps(value: Any) -> str:
    if isinstance(value, Verbatim):
        return json.dumps(value.value, allow_nan=False)
    try:
        text = _encode(value)
    except ValueError:
        text = ""
    # Walking a value is slow, so only one that may need it is walked.
    if not text or "\\u0000" in text or "\\ud" in text:
        text = json.dumps(_cleaned(value), allow_nan=False)
    if "e+" in text:  # JSONB would give 1e+23 back as an integer, which is another number.
        text = _STRING_OR_LARGE.sub(lambda m: f"{float(m[1]):.1f}" if m[1] else m[0], text)
    return text


def loads(text: str | bytes) -> Any:
    """Parsing is much of the cost of reading rows, and pydantic's parser is the quicker."""
    try:
        return from_json(text, cache_strings="keys")
    except (ValueError, TypeError):  # It refuses lone surrogates and deep nesting.
        return json.loads(text)


def _cleaned(value: Any) -> Any:
    if isinstance(value, str):
        return storable(value)
    if isinstance(value, dict):
        return {_cleaned(key): _cleaned(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_cleaned(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
