"""A NumPy `.npy` tensor."""

import io
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib import format as npy_format

from skerry.errors import MediaError
from skerry.schema.media_options import MediaOptions
from skerry.worker.media.images.large_files import HEAD, FileBytes
from skerry.worker.media.images.pixels import check_size, check_values


def read(data: bytes, options: MediaOptions) -> Iterator[Any]:
    shape, fortran, dtype, start = _header(data, len(data), options)
    stored = np.frombuffer(data, dtype, math.prod(shape), start)
    tensor = stored.reshape(shape, order="F" if fortran else "C")
    yield tensor.astype(dtype.newbyteorder("="), order="C")


def needed(file: FileBytes, options: MediaOptions) -> bytes:
    shape, _, dtype, start = _header(file[:HEAD], len(file), options)
    return file[: start + math.prod(shape) * dtype.itemsize]


def _header(
    head: bytes, size: int, options: MediaOptions
) -> tuple[tuple[int, ...], bool, Any, int]:
    """The shape, whether it is in Fortran's order, the type, and where the numbers start."""
    file = io.BytesIO(head)
    if npy_format.read_magic(file) == (1, 0):
        shape, fortran, dtype = npy_format.read_array_header_1_0(file)
    else:
        shape, fortran, dtype = npy_format.read_array_header_2_0(file)
    if dtype.kind not in "biuf":
        raise MediaError(f"a tensor must hold real numbers or booleans, not {dtype}")
    if min(shape, default=0) < 0:
        raise ValueError(f"its shape is {shape}")
    count = math.prod(shape)
    if count and (len(shape) == 2 or (len(shape) == 3 and shape[2] <= 4)):
        check_size(shape[1], shape[0], options)
    if file.tell() + count * dtype.itemsize > size:
        raise MediaError(f"the NumPy file ends early for a {dtype.name} tensor of shape {shape}")
    check_values(count, f"with the shape {shape}", options)
    return shape, fortran, dtype, file.tell()


def is_single(data: bytes) -> bool:
    return True
