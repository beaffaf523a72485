"""Parses JSON within limits, so that no document costs much time or memory, whatever its shape."""

import json
import math
from collections import Counter
from typing import Any, NoReturn

from skerry._internal.validation import quote
from skerry.errors import GraphError, cause

MAX_BYTES = 64 * 2**20
# Parsed, `[],` takes twenty times its three bytes, so the size alone bounds too little.
MAX_ITEMS = 500_000
MAX_DEPTH = 32
_MAX_DIGITS = 40  # Reading an integer takes time that is quadratic in its length.

_TOO_MANY = (
    f"the graph's JSON has more than {MAX_ITEMS:,} items. Hold long lists of numbers as tensors"
)


def parse(raw: bytes) -> Any:
    check_size(raw)
    try:
        return json.loads(
            raw, parse_constant=_refuse_constant, parse_int=_integer, object_pairs_hook=_object
        )
    except (ValueError, RecursionError) as error:
        raise GraphError(f"not a graph: it is not valid JSON ({cause(error)})") from None


def check_size(raw: bytes) -> None:
    if len(raw) > MAX_BYTES:
        raise GraphError(f"the graph is larger than {MAX_BYTES // 2**20} MB")
    # Each item follows one of these marks. Those in strings count too, which spares a parse.
    if sum(map(raw.count, (b",", b"[", b"{"))) > MAX_ITEMS:
        raise GraphError(_TOO_MANY)


def check_data(data: Any) -> None:
    """The limits on parsed data, which may also come from a request or from a job's YAML."""
    level, items = [data], 0
    for _ in range(MAX_DEPTH):
        below: list[Any] = []
        for item in level:
            if isinstance(item, dict | list | tuple):
                items += len(item)
                if items > MAX_ITEMS:
                    raise GraphError(_TOO_MANY)
                below += item.values() if isinstance(item, dict) else item
            elif isinstance(item, float) and not math.isfinite(item):
                raise GraphError(
                    'the graph has a number that a float cannot hold. A constant spells it "inf"'
                )
        if not below:
            return
        level = below
    raise GraphError(f"the graph's JSON is nested more than {MAX_DEPTH} deep")


def _refuse_constant(word: str) -> NoReturn:
    raise ValueError(f"{word} is not a JSON number")


def _integer(digits: str) -> int:
    if len(digits) > _MAX_DIGITS:
        raise GraphError(f"the integer {digits[:12]}... has more than {_MAX_DIGITS} digits")
    return int(digits)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    entries = dict(pairs)
    if len(entries) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise GraphError(f"the key {quote(key)} is given twice in one JSON object")
    return entries
