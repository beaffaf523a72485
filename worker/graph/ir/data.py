"""A value's data: an image left for a device to decode, and its arrays, however they are nested."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from skerry.worker.graph.ir.frames import Frame

# For each EXIF orientation: whether the axes swap, and then whether rows and columns run backwards.
TURNS = {
    1: (False, False, False),
    2: (False, False, True),
    3: (False, True, True),
    4: (False, True, False),
    5: (True, False, False),
    6: (True, False, True),
    7: (True, True, True),
    8: (True, True, False),
}


@dataclass(eq=False, slots=True)
class Encoded:
    """An 8-bit BGR image that a device decodes: a baseline JPEG, or a video's frame."""

    data: bytes = field(repr=False)  # A frame has none, since it is `held` from the start.
    shape: tuple[int, int, int]  # Once it is upright.
    orientation: int  # As in EXIF.
    on_host: Callable[[], Any]  # Gives it upright. Raises MediaError if the file is damaged.
    decoder: str | None = None  # Set by the device that has decoded it.
    held: Any = field(default=None, repr=False)  # Where that keeps its pixels.


def arrays_in(data: Any) -> Iterator[Any]:
    if isinstance(data, np.ndarray):
        yield data
    elif isinstance(data, Frame):
        yield from data.planes
    elif isinstance(data, list | dict):
        for element in data.values() if isinstance(data, dict) else data:
            yield from arrays_in(element)


def map_arrays(function: Callable[[Any], Any], data: Any) -> Any:
    """A copy of the data's containers, with the function applied to each array."""
    if isinstance(data, np.ndarray):
        return function(data)
    if isinstance(data, list):
        return [map_arrays(function, element) for element in data]
    if isinstance(data, Frame):
        return Frame(data.format, [function(plane) for plane in data.planes])
    if isinstance(data, dict):
        return {key: map_arrays(function, element) for key, element in data.items()}
    return data


def copied(data: Any) -> Any:
    """The data in memory of its own, on the host or on the device where it is."""
    if isinstance(data, np.ndarray | Frame):
        return map_arrays(np.ndarray.copy, data)
    if type(data) in (list, tuple):
        return type(data)(map(copied, data))
    if isinstance(data, dict):
        return {key: copied(element) for key, element in data.items()}
    # A graph loads no runtime, but data can only be a runtime's once that is loaded.
    if (cv2 := sys.modules.get("cv2")) and isinstance(data, cv2.UMat):
        return cv2.copyTo(data, None)
    if (torch := sys.modules.get("torch")) and isinstance(data, torch.Tensor):
        return data.clone()
    return data


def frozen(data: Any) -> Any:
    """A copy that neither the caller nor a kernel can change."""

    def freeze(array: Any) -> Any:
        array = array.copy()
        array.setflags(write=False)
        return array

    return map_arrays(freeze, data)
