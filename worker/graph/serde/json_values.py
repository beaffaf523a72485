"""How the JSON format spells the kind of a value, and the data of a constant."""

import base64
import math
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, StrictBool, StrictInt

from skerry._internal.validation import Strict
from skerry.errors import GraphError
from skerry.worker.graph.ir.elements import sketch
from skerry.worker.graph.ir.frames import Frame, VideoFrame
from skerry.worker.graph.ir.sizes import known
from skerry.worker.graph.ir.values import DTYPES, Array, Image, Opaque, Scalar, Tensor, Value

Size = Annotated[StrictInt, Field(ge=0, lt=2**31)]

# Up to this many numbers a tensor is a readable list; beyond it, base64.
_READABLE = 256
_NOT_FINITE = {"nan": math.nan, "inf": math.inf, "-inf": -math.inf}


class KindEntry(Strict):
    kind: Literal["image", "tensor", "scalar", "opaque", "array", "frame"]
    of: "str | KindEntry | None" = None
    dtype: str = ""
    shape: Annotated[list[Size | None], Field(max_length=32, fail_fast=True)] | None = None
    width: Size | None = None
    height: Size | None = None
    channels: Annotated[StrictInt, Field(ge=1, le=4)] | None = None
    planar: StrictBool = False
    format: str = ""


def write_kind(value: Value) -> dict[str, Any]:
    entry: dict[str, Any] = {"kind": value.kind}
    if isinstance(value, Image):
        sizes = {"width": value.width, "height": value.height, "channels": value.channels}
        entry |= {name: size for name, size in sizes.items() if known(size)}
        entry |= {"planar": True} if value.planar else {}
    elif isinstance(value, Tensor) and value.ranked:
        entry["shape"] = [size if known(size) else None for size in value.shape]
    elif isinstance(value, VideoFrame):
        sizes = {"width": value.width, "height": value.height}
        entry |= {name: size for name, size in sizes.items() if known(size)}
        entry |= {"format": value.format} if value.format else {}
    elif isinstance(value, Opaque):
        entry["of"] = value.of
    elif isinstance(value, Array):
        entry["of"] = value.item.of if isinstance(value.item, Opaque) else write_kind(value.item)
    if isinstance(value, Tensor) and value.dtype:
        entry["dtype"] = value.dtype
    return entry


def read_kind(entry: KindEntry) -> Value:
    match entry.kind:
        case "image":
            return Image(
                width=entry.width,
                height=entry.height,
                channels=entry.channels,
                dtype=entry.dtype,
                planar=entry.planar,
            )
        case "tensor":
            return Tensor(shape=entry.shape, dtype=entry.dtype)
        case "frame":
            return VideoFrame(format=entry.format, width=entry.width, height=entry.height)
        case "scalar":
            return Scalar()
        case "array":
            of = entry.of or "any"
            return Array(of=of if isinstance(of, str) else read_kind(of))
        case "opaque":
            if isinstance(entry.of, KindEntry):
                raise GraphError('an opaque holds a plain element, such as "rect"')
            return Opaque(of=entry.of or "any")


def write_data(kind: Value, data: Any) -> Any:
    if isinstance(kind, Array):
        return [write_data(kind.item, element) for element in data]
    if isinstance(kind, VideoFrame):
        planes = [write_data(Tensor(), plane) for plane in data.planes]
        return {"format": data.format, "planes": planes}
    if isinstance(kind, Tensor):
        entry: dict[str, Any] = {"dtype": data.dtype.name, "shape": list(data.shape)}
        # NumPy reads a list that mixes small integers with those beyond int64 as floats.
        beyond_int64 = data.dtype == np.uint64 and (data >= 2**63).any()
        if data.size <= _READABLE and np.isfinite(data).all() and not beyond_int64:
            return entry | {"values": data.ravel().tolist()}
        raw = data.astype(data.dtype.newbyteorder("<")).tobytes()
        return entry | {"base64": base64.b64encode(raw).decode()}
    return _spell_numbers(data) if _holds_floats(kind) else data


def read_data(kind: Value, entry: Any) -> Any:
    """The constant's data, or ValueError."""
    if isinstance(kind, Array) and isinstance(entry, list):
        if isinstance(kind.item, Opaque | Scalar):
            numbers = map(_read_numbers, entry) if _holds_floats(kind.item) else entry
            return list(map(kind.item.read, numbers))
        return [read_data(kind.item, element) for element in entry]
    if isinstance(kind, VideoFrame):
        if not (isinstance(entry, dict) and isinstance(entry.get("planes"), list)):
            raise ValueError(f"must have a format and planes, got {sketch(entry)}")
        if len(entry["planes"]) > 4:
            raise ValueError(f"has {len(entry['planes']):,} planes")
        return kind.read(Frame(entry.get("format", ""), list(map(_read_tensor, entry["planes"]))))
    if isinstance(kind, Tensor):
        return kind.read(_read_tensor(entry))
    return kind.read(_read_numbers(entry) if _holds_floats(kind) else entry)


def _holds_floats(kind: Value) -> bool:
    return str(kind) in ("scalar", "float", "point2f", "point3f")


def _spell_numbers(data: Any) -> Any:
    if isinstance(data, tuple):
        return [_spell_numbers(number) for number in data]
    return data if math.isfinite(data) else str(data)


def _read_numbers(entry: Any) -> Any:
    if isinstance(entry, list):
        return [_NOT_FINITE.get(n, n) if isinstance(n, str) else n for n in entry]
    return _NOT_FINITE.get(entry, entry) if isinstance(entry, str) else entry


def _read_tensor(entry: Any) -> Any:
    wanted = "must have dtype, shape, and values or base64"
    if not isinstance(entry, dict) or entry.get("dtype") not in DTYPES:
        raise ValueError(f"{wanted}, got {sketch(entry)}")
    dtype, shape = np.dtype(entry["dtype"]), entry.get("shape")
    if not (isinstance(shape, list) and all(type(size) is int and size >= 0 for size in shape)):
        raise ValueError(f"{wanted}; its shape is {sketch(shape)}")
    if len(entry) > 3:
        raise ValueError(f"{wanted}, and no other key")
    if len(shape) > 32 or any(size >= 2**31 for size in shape):
        raise ValueError("must have at most 32 axes, each shorter than 2**31")
    if isinstance(entry.get("base64"), str):
        raw = base64.b64decode(entry["base64"], validate=True)
        array = np.frombuffer(raw, dtype.newbyteorder("<")).astype(dtype)
    elif entry.get("values") == []:
        array = np.empty(0, dtype)
    elif isinstance(entry.get("values"), list):
        array = Tensor(dtype=dtype.name).read(entry["values"])
    else:
        raise ValueError(wanted)
    array = array.reshape(shape)
    array.setflags(write=False)
    return array
