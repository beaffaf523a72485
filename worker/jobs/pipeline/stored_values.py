"""One frame's values as a line of text, from which the next stage gets back the very same."""

import base64
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from skerry._internal.validation import quote
from skerry.errors import OpError
from skerry.worker.graph.ir.elements import sketch

MOST_BYTES = 4_000_000
_PLAIN = {int, float, str, bool, type(None)}
_FIX = (
    "Between the stages of a graph with state, return numbers, text, lists and dicts. "
    "Annotate an image as np.ndarray, and it is computed where it is needed"
)


def pack(values: Mapping[str, Any]) -> str:
    """Raises OpError for what is too large, or is no plain data."""
    texts = []
    for name, data in values.items():
        try:
            texts.append(json.dumps(_tagged(data), separators=(",", ":")))
        except TypeError as error:
            raise OpError(f"{quote(name)} holds {error}, which cannot be stored. {_FIX}") from None
        if len(texts[-1]) > MOST_BYTES:
            raise OpError(f"{quote(name)} is over {MOST_BYTES // 10**6} MB for a frame. {_FIX}")
    return f"[{','.join(texts)}]"


def unpack(text: str) -> list[Any]:
    values: list[Any] = json.loads(text, object_hook=_untagged)
    return values


def _tagged(data: Any) -> Any:
    """JSON has no tuples, no arrays, and only text for keys. Each object that it gets is a tag."""
    if type(data) in _PLAIN:
        return data
    if isinstance(data, list | tuple):
        items = data if _PLAIN.issuperset(map(type, data)) else [*map(_tagged, data)]
        return items if isinstance(data, list) else {"tuple": items}
    if isinstance(data, dict):
        return {"dict": [[_tagged(key), _tagged(value)] for key, value in data.items()]}
    if isinstance(data, np.ndarray | np.generic) and data.dtype.kind in "biufU":
        content = [data.dtype.str, data.shape, base64.b64encode(data.tobytes()).decode()]
        return {"array" if isinstance(data, np.ndarray) else "number": content}
    if isinstance(data, bytes):
        return {"bytes": base64.b64encode(data).decode()}
    raise TypeError(sketch(data))


def _untagged(tagged: dict[str, Any]) -> Any:
    ((tag, content),) = tagged.items()
    if tag == "tuple":
        return tuple(content)
    if tag == "dict":
        return dict(content)
    if tag == "bytes":
        return base64.b64decode(content)
    dtype, shape, raw = content
    array = np.ndarray(shape, dtype, bytearray(base64.b64decode(raw)))
    return array if tag == "array" else array[()]
