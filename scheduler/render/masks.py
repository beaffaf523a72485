"""Colours a mask: binary, of class numbers, or of probabilities."""

import io
from typing import Any

import cv2
import numpy as np

from skerry._internal.validation import quote
from skerry.errors import UsageError
from skerry.scheduler.render.requests import Mask
from skerry.schema.colors import color_of
from skerry.storage.blobs.artifacts import ArtifactStore

OPACITY = 128
_MOST_CLASSES = 64  # In one image. Bytes with more values than this are shades.


def load(mask: Mask, store: ArtifactStore) -> Any:
    """The mask as rows of numbers. Of one with a plane for each class, the likeliest class."""
    try:
        array = _numbers(mask.value, store)
    except (ValueError, TypeError, KeyError):
        raise UsageError(f"output: {quote(mask.name)} is not an array of numbers") from None
    shape = array.shape
    while array.ndim > 2 and 1 in (array.shape[0], array.shape[-1]):
        array = array[0] if array.shape[0] == 1 else array[..., 0]
    if array.ndim not in (2, 3) or not array.size:
        raise UsageError(
            f"output: {quote(mask.name)} has the shape {list(shape)}, but a mask has rows and "
            "columns, and at most a plane for each class"
        )
    if array.ndim == 3:
        return array.argmax(axis=2 if array.shape[2] < min(array.shape[:2]) else 0)
    return array


def colored(array: Any, name: str, size: tuple[int, int]) -> Any:
    """RGBA of this width and height, clear where the mask is 0."""
    strength = _strength(array)
    if strength is None:
        rows, columns = (
            ((np.arange(new) + 0.5) * old / new).astype(int)
            for new, old in zip(size[::-1], array.shape, strict=True)
        )
        classes = np.unique(array)
        table = [(*color_of(int(c)), OPACITY if c > 0 else 0) for c in classes.tolist()]
        return np.array(table, np.uint8)[np.searchsorted(classes, array[np.ix_(rows, columns)])]
    image = np.empty((size[1], size[0], 4), np.uint8)
    image[..., :3] = color_of(name)
    how = cv2.INTER_AREA if size[0] < array.shape[1] else cv2.INTER_LINEAR
    image[..., 3] = cv2.resize(
        np.rint(strength * OPACITY).astype(np.uint8), size, interpolation=how
    )
    return image


def _strength(array: Any) -> Any:
    """From 0 to 1 for each pixel, or None for a mask of class numbers."""
    if array.dtype.kind == "f":
        values = np.nan_to_num(array.astype(np.float32), nan=0, posinf=1, neginf=0)
        if values.min() >= 0 and values.max() <= 1:
            return values
        if not np.array_equal(array, np.rint(values)):
            if values.min() >= 0:
                return values / values.max()
            return (1 + np.tanh(values / 2)) / 2  # The sigmoid, for logits.
    used = np.unique(array)
    if array.dtype == bool or set(used[:3].tolist()) <= {0, 255}:
        return (array != 0).astype(np.float32)
    if array.dtype.kind == "u" and len(used) > _MOST_CLASSES and array.itemsize == 1:
        return array / np.float32(255)
    return None


def _numbers(value: Any, store: ArtifactStore) -> Any:
    if not isinstance(value, dict):
        array = np.array(value)
        return array if array.dtype.kind in "biuf" else array.astype(np.float32)  # A null is NaN.
    array = stored_array(value, store)
    return array[..., :3].max(axis=2) if array.ndim == 3 and _is_png(value) else array


def stored_array(value: dict[str, Any], store: ArtifactStore) -> Any:
    """An output that is an artifact, as the graph made it."""
    with store.open(str(value["artifact"]).rpartition("/")[2])[0] as file:
        data = file.read()
    if not _is_png(value):
        return np.load(io.BytesIO(data), allow_pickle=False)
    image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if image is None:
        raise ValueError("the PNG is damaged")
    return image


def _is_png(value: dict[str, Any]) -> bool:
    return not str(value["artifact"]).endswith(".npy")
