"""Parameter types and checks that many ops share."""

from collections.abc import Callable, Sequence
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from skerry.schema.detections import Role
from skerry.worker.graph.ir.registry import Params, require
from skerry.worker.graph.ir.values import Image, Tensor

# The element types that OpenCV's kernels take.
CV_DTYPES = ("uint8", "int8", "uint16", "int16", "int32", "float32", "float64")
FLOATS = ("float16", "float32", "float64")


def _odd(size: int) -> int:
    if size % 2 == 0:
        raise ValueError(f"must be odd, got {size}")
    return size


Side = Annotated[int, Field(ge=1, le=32_767)]
Size = tuple[Side, Side]
Count = Annotated[int, Field(ge=1, lt=2**31)]
OddSide = Annotated[int, Field(ge=1, le=1023), AfterValidator(_odd)]
NotNegative = Annotated[float, Field(ge=0)]
Interpolation = Literal[
    "nearest", "linear", "cubic", "area", "lanczos", "nearest_exact", "linear_exact"
]
Border = Literal["constant", "replicate", "reflect", "reflect101", "wrap"]
# One number for all channels, or one for each.
BorderValue = float | Annotated[tuple[float, ...], Field(min_length=1, max_length=4)]
KernelSide = Annotated[int, Field(ge=1, le=1023)]
Anchor = tuple[Annotated[int, Field(ge=0)], Annotated[int, Field(ge=0)]] | None

# The element types that OpenCV can filter and interpolate.
PIXEL_DTYPES = ("uint8", "uint16", "int16", "float32", "float64")
MAX_PIXELS = 2**28


def pair(size: int | tuple[int, int]) -> tuple[int, int]:
    """A parameter that is one side of a square, or (width, height)."""
    return (size, size) if isinstance(size, int) else size


def implied_border(given: Params, _: object = None) -> Params:
    """For an op's `implies`: only a constant border has a value."""
    value, border = given.get("border_value"), given.get("border", "constant")
    require(
        border == "constant" or not any(value if isinstance(value, tuple) else [value]),
        f'border_value applies only to the border "constant", not to "{border}". Leave one out',
    )
    if value is None:
        return {}
    return {"border": border, "border_value": value if border == "constant" else 0.0}


def drop_idle_border_value(params: Params, default: str = "constant") -> Params:
    """The upgrade of an op that passed over a `border_value` unless its border was constant.

    A saved graph leaves defaults out, so a lone value may have stood beside the default border.
    """
    if params.get("border", default) == "constant":
        return params
    require(
        "border" in params or params.get("border_value", 0) == 0,
        f'its border_value has no effect in version 1, where the border is "{default}". '
        'Add "border": "constant" to its params in the saved graph, or remove border_value',
    )
    return {name: value for name, value in params.items() if name != "border_value"}


def keeps_role(role: Role) -> Callable[[Params, Sequence[Role | None], object], Role | None]:
    """For an op's traits: its result has this role if all its inputs have it."""
    return lambda _, roles, kind: role if set(roles) == {role} else None


def require_dtype(name: str, value: Tensor, *dtypes: str) -> None:
    require(value.dtype in dtypes, f"{name} must be {_either(dtypes)}, got {value.dtype}")


def require_axis(name: str, value: Tensor, axis: int) -> None:
    rank = len(value.shape)
    require(-rank <= axis < rank, f"{name} has no axis {axis}: it is {value}")


def require_image(
    name: str, image: Image, *dtypes: str, channels: int | tuple[int, ...] = (1, 2, 3, 4)
) -> None:
    """The image is interleaved, not empty, of one of the types, and has so many channels."""
    require(not image.planar, f"{name} must not be planar")
    require(image.width > 0 and image.height > 0, f"{name} must not be empty, got {image}")
    require_dtype(name, image, *(dtypes or CV_DTYPES))
    counts = (channels,) if isinstance(channels, int) else channels
    plural = "" if counts == (1,) else "s"
    fix = ". Use convert_color first" if {image.channels, *counts} == {1, 3} else ""
    require(
        image.channels in counts,
        f"{name} must have {_either(counts)} channel{plural}, got {image.channels}{fix}",
    )


def sized(image: Image, width: int, height: int) -> Image:
    """The image at another size, which is neither empty nor absurdly large."""
    require(
        width > 0 and height > 0 and width * height <= MAX_PIXELS,
        f"the result must have 1 to {MAX_PIXELS:,} pixels, but would be {width} x {height}",
    )
    return image.changed(width=width, height=height)


def kernel_size(kernel: Tensor) -> tuple[int, int]:
    """The (width, height) of a filter's matrix."""
    require(
        len(kernel.shape) == 2 and all(1 <= side <= 1023 for side in kernel.shape),
        f"kernel must be a matrix of 1 to 1023 rows and columns, got {kernel}",
    )
    return kernel.shape[1], kernel.shape[0]


def require_anchor(anchor: tuple[int, int] | None, size: tuple[int, int]) -> None:
    require(
        anchor is None or (anchor[0] < size[0] and anchor[1] < size[1]),
        f"anchor must lie inside the {size[0]} x {size[1]} kernel, got {anchor}",
    )


def _either(choices: tuple[object, ...]) -> str:
    *rest, last = map(str, choices)
    return f"{', '.join(rest)} or {last}" if rest else last
