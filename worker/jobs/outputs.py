"""Turns a graph's outputs into JSON. Images and large tensors become artifacts."""

import io
import math
from typing import Any

import cv2
import numpy as np

from skerry.storage.blobs.artifacts import ArtifactStore
from skerry.worker.graph.ir.frames import Frame
from skerry.worker.graph.ir.values import Array, Image, Value

INLINE_NUMBERS = 4096  # Enough for the scores of a classifier, or for an embedding.


def to_json(data: Any, kind: Value | None, store: ArtifactStore) -> Any:
    if isinstance(data, (list, tuple)):
        kinds = set(map(type, data))
        if kinds <= {int, str} or (kinds == {float} and math.isfinite(sum(data))):
            return list(data)
        item = kind.item if isinstance(kind, Array) else None
        return [to_json(element, item, store) for element in data]
    if isinstance(data, float):
        return data if math.isfinite(data) else None
    if isinstance(data, (int, str)) or data is None:
        return data
    if isinstance(data, dict):
        return {str(key): to_json(value, None, store) for key, value in data.items()}
    if isinstance(data, Frame):
        return {"format": data.format, "planes": [to_json(p, Image(), store) for p in data.planes]}
    if isinstance(data, np.generic):
        return to_json(data.item(), None, store)
    if not isinstance(data, np.ndarray):
        raise TypeError(f"a {type(data).__name__} cannot be stored as JSON")
    if data.size > INLINE_NUMBERS or (isinstance(kind, Image) and data.size):
        uri = store.put(*_encode(data, kind))
        return {"artifact": uri, "shape": list(data.shape), "dtype": data.dtype.name}
    if data.dtype.kind == "f" and not np.isfinite(data).all():
        return to_json(data.tolist(), None, store)
    return data.tolist()


def _encode(array: Any, kind: Value | None) -> tuple[bytes, str]:
    """Both formats are lossless."""
    channels = array.shape[2:]
    if isinstance(kind, Image) and array.dtype in ("uint8", "uint16") and channels != (2,):
        return cv2.imencode(".png", array)[1].tobytes(), ".png"
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    return buffer.getvalue(), ".npy"
