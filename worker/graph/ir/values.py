"""The kinds of value that flow along a graph's edges.

One class serves three ends. With a name it is a graph's input; returned by an op it is a
placeholder for the result; inside a shape rule it describes the data that will arrive.
"""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, NoReturn, Self

import numpy as np

from skerry._internal.validation import quote, suggest
from skerry.errors import GraphError
from skerry.worker.graph.ir.elements import ELEMENTS, read_element, sketch
from skerry.worker.graph.ir.operators import Operators
from skerry.worker.graph.ir.sizes import UNKNOWN, known, spell

DTYPES = (
    *("bool", "uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64"),
    *("float16", "float32", "float64"),
)
# A table, because NumPy spends microseconds on spelling out `dtype.name`.
_DTYPE_NAMES = {np.dtype(name): name for name in DTYPES}


@dataclass(eq=False)
class Call:
    """One use of an op while a graph is being built."""

    op: Any  # An `Op`. Ops are made of values, and so this module cannot name their class.
    arguments: tuple[Value | None, ...]
    params: dict[str, Any]
    results: int
    island: str | None = None
    name: str | None = None
    when: tuple[Value, ...] = ()


@dataclass(frozen=True, eq=False)
class Fixed:
    """The data of a constant."""

    data: Any


class Value(Operators, ABC):
    kind: ClassVar[str]

    def __init__(self, name: str | None = None) -> None:
        if name is not None and not (isinstance(name, str) and name):
            raise GraphError(
                f'an input needs a name, as in skerry.{type(self).__name__}("{self.kind}"); '
                f"got {sketch(name)}"
            )
        self.origin: str | Fixed | tuple[Call, int] | None = name

    def named(self, name: str) -> Self:
        """Name the node that makes this value. Errors, plans and the saved graph use the name.

        Args:
            name: Unique in the graph.

        Returns:
            This value.

        Raises:
            GraphError: The value is an input or a constant.
        """
        if not isinstance(self.origin, tuple):
            raise GraphError("only the result of an op can be named")
        self.origin[0].name = name
        return self

    def coming_from(self, origin: str | Fixed | tuple[Call, int] | None) -> Self:
        twin = copy.copy(self)
        twin.origin = origin
        return twin

    def bare(self) -> Value:
        """This kind of value, without what is known of its shape."""
        return self.coming_from(None)

    @property
    def described(self) -> bool:
        """Whether enough is known for a shape rule to run. Sizes may still be unknown."""
        return True

    @property
    def exact(self) -> bool:
        """Whether nothing about the shape is left to learn from the data."""
        return True

    def admits(self, other: Value) -> bool:
        """Whether `other` may be wired to a port of this kind."""
        return isinstance(other, type(self))

    @abstractmethod
    def read(self, data: Any) -> Any:
        """Return `data` in this kind's usual form, or raise ValueError if it does not fit."""

    def describe(self, data: Any) -> Value:
        """This description, completed from data that `read` returned."""
        return self

    def __bool__(self) -> NoReturn:
        raise GraphError(
            "a placeholder has no value yet, so it cannot be true or false; "
            "combine masks with &, | and ~, as in (image > 10) & (image < 100)"
        )

    def __repr__(self) -> str:
        return f"<{self}>"


def dtype_name(given: Any) -> str | None:
    """The name of `np.uint8` or `np.dtype("uint8")` and their like; None for anything else."""
    is_type = isinstance(given, type) and given in np.sctypeDict.values()
    return np.dtype(given).name if is_type or isinstance(given, np.dtype) else None


def size_or_unknown(given: int | None) -> int:
    if type(given) is int:
        return given
    if given is None:
        return UNKNOWN
    return int(given) if isinstance(given, np.integer) else given


class Tensor(Value):
    """A placeholder for a NumPy array with any number of axes. Networks get it untouched.

    Args:
        name: Makes it an input of a graph. A shape rule gives none.
        shape: The length of each axis, or None for an axis of any length. By default, any shape.
        dtype: The type of the elements, such as "float32". By default, any.

    Raises:
        GraphError: The dtype is unknown.

    Example:
        >>> skerry.Tensor("scores", shape=(1, None), dtype="float32")
        <tensor 1x? float32>
    """

    kind = "tensor"

    def __init__(
        self, name: str | None = None, *, shape: Sequence[int | None] | None = None, dtype: str = ""
    ) -> None:
        super().__init__(name)
        if type(dtype) is not str:
            dtype = dtype_name(dtype) or dtype
        if dtype and dtype not in DTYPES:
            raise GraphError(f"unknown dtype {quote(dtype)}{suggest(dtype, DTYPES)}")
        self.dtype = dtype
        self._shape = None if shape is None else tuple(map(size_or_unknown, shape))

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the NumPy array."""
        if self._shape is None:
            raise GraphError(
                f"this {self.kind} has no shape until the graph runs; "
                "ops.size gives an image's size as a value"
            )
        return self._shape

    @property
    def ranked(self) -> bool:
        return self._shape is not None

    @property
    def described(self) -> bool:
        return self._shape is not None and bool(self.dtype)

    @property
    def exact(self) -> bool:
        return self.described and known(*self.shape)

    def bare(self) -> Tensor:
        return type(self)()

    def with_dtype(self, dtype: str) -> Self:
        twin = self.coming_from(None)
        twin.dtype = dtype
        return twin

    def as_image(self) -> Image | None:
        """The same data seen as an image, if it has an image's shape."""
        if len(self.shape) == 2 or (len(self.shape) == 3 and known(self.shape[2])):
            height, width, channels = (*self.shape, 1)[:3]
            if len(self.shape) == 2 or 2 <= channels <= 4:
                return Image(height=height, width=width, channels=channels, dtype=self.dtype)
        return None

    def admits(self, other: Value) -> bool:
        return isinstance(other, Tensor)  # Whether it can serve as an image depends on its shape.

    def read(self, data: Any) -> Any:
        if not isinstance(data, np.ndarray):
            data = self._from_lists(data)
        dtype = _DTYPE_NAMES.get(data.dtype)
        if dtype is None or dtype != (self.dtype or dtype) or not self._has_shape(data.shape):
            raise ValueError(f"must be {self}, got {sketch(data)}")
        return data

    def _from_lists(self, data: Any) -> Any:
        if isinstance(data, np.generic):
            return np.asarray(data)
        if isinstance(data, list | tuple):
            try:
                array = np.array(data)
            except ValueError:
                raise ValueError("must have rows of equal length") from None
            if array.dtype.kind in "biuf":
                usual = {"b": "bool", "f": "float32"}.get(array.dtype.kind, "int32")
                with np.errstate(all="ignore"):
                    cast = array.astype(self.dtype or usual)
                if cast.dtype.kind == "f" or np.array_equal(cast, array):
                    return cast
                raise ValueError(f"has numbers that {cast.dtype} cannot hold")
        raise ValueError(f"must be a NumPy array, got {sketch(data)}")

    def _has_shape(self, shape: tuple[int, ...]) -> bool:
        return self._shape is None or self._shape == shape

    def describe(self, data: Any) -> Tensor:
        return Tensor(shape=data.shape, dtype=_DTYPE_NAMES[data.dtype])

    def __str__(self) -> str:
        shape = spell(self.shape) if self.ranked else ""
        return " ".join(filter(None, (self.kind, shape, self.dtype)))


class Image(Tensor):
    """A placeholder for a NumPy array of height x width, or height x width x channels in BGR order.

    What is left out may differ from item to item. Operators such as `+`, `>` and `&` add ops.

    Args:
        name: Makes it an input of a graph. A shape rule gives none.
        width: In pixels.
        height: In pixels.
        channels: 1 to 4.
        dtype: The type of the elements, such as "uint8".
        planar: Whether the channels are stacked: (channels x height) x width.

    Raises:
        GraphError: The dtype is unknown.

    Example:
        >>> bright = skerry.Image("image", channels=1) > 200
    """

    kind = "image"

    def __init__(
        self,
        name: str | None = None,
        *,
        width: int | None = None,
        height: int | None = None,
        channels: int | None = None,
        dtype: str = "",
        planar: bool = False,
    ) -> None:
        width, height, channels = (
            size_or_unknown(width),
            size_or_unknown(height),
            size_or_unknown(channels),
        )
        channels = 3 if planar and not known(channels) else channels
        shape: tuple[int, ...] | None = None
        if planar:
            shape = (channels * height, width)
        elif known(channels):
            shape = (height, width) if channels == 1 else (height, width, channels)
        super().__init__(name, dtype=dtype)
        self._shape = shape
        self.width, self.height, self.channels, self.planar = width, height, channels, planar

    @property
    def size(self) -> tuple[int, int]:
        """The (width, height)."""
        return self.width, self.height

    def changed(self, **changes: Any) -> Image:
        """In a shape rule, describe an image that is like this one.

        Args:
            **changes: Another `width`, `height`, `channels`, `dtype` or `planar`.

        Returns:
            The new description.
        """
        same = {"width": self.width, "height": self.height, "channels": self.channels}
        return Image(**{**same, "dtype": self.dtype, "planar": self.planar, **changes})

    def as_image(self) -> Image:
        return self

    def read(self, data: Any) -> Any:
        if isinstance(data, np.ndarray) and data.ndim == 3 and data.shape[2] == 1:
            data = data[:, :, 0]
        return super().read(data)

    def _has_shape(self, shape: tuple[int, ...]) -> bool:
        if self.planar and len(shape) == 2 and shape[0] % self.channels:
            return False
        if self._shape is None and (known(self.width) or known(self.height)):
            return shape[:2] == (self.height, self.width)
        return super()._has_shape(shape)

    def describe(self, data: Any) -> Tensor:
        if not self.planar and data.ndim == 3 and 2 <= data.shape[2] <= 4:  # Most images.
            height, width, channels = data.shape
            dtype = _DTYPE_NAMES[data.dtype]
            return Image(width=width, height=height, channels=channels, dtype=dtype)
        tensor = Tensor.describe(self, data)
        if self.planar:
            height, width = tensor.shape
            return self.changed(width=width, height=height // self.channels, dtype=tensor.dtype)
        image = tensor.as_image()
        return tensor if image is None else image

    def __str__(self) -> str:
        sized = self.ranked or known(self.width) or known(self.height)
        shape = spell((self.height, self.width, self.channels)) if sized else ""
        words = ("planar" if self.planar else "", self.kind, shape, self.dtype)
        return " ".join(filter(None, words))


class AnyArray(Tensor):
    """What a user's function returns. Each array shows by its shape and type if it is an image."""

    def describe(self, data: Any) -> Tensor:
        tensor = super().describe(data)
        image = tensor.as_image() if tensor.dtype in ("uint8", "uint16") else None
        return tensor if image is None else image


class Scalar(Value):
    """A placeholder for four numbers, one for each channel. A single number stands for all four.

    Args:
        name: Makes it an input of a graph. A shape rule gives none.
    """

    kind = "scalar"

    def read(self, data: Any) -> tuple[float, ...]:
        if type(data) is tuple and tuple(map(type, data)) == (float,) * 4:  # As OpenCV gives it.
            return data
        if isinstance(data, np.ndarray):
            data = data.tolist()
        numbers = data if isinstance(data, list | tuple) else [data] * 4
        if not 1 <= len(numbers) <= 4:
            raise ValueError(f"must be one to four numbers, got {sketch(data)}")
        return (*(read_element("float", number) for number in numbers), 0.0, 0.0, 0.0)[:4]

    def __str__(self) -> str:
        return self.kind


class Opaque(Value):
    """A placeholder for one plain value, such as a rect or a size.

    Args:
        name: Makes it an input of a graph. A shape rule gives none.
        of: "bool", "int", "float", "string", "point", "point2f", "point3f", "size", "rect",
            "polygon", "keypoints", "mask", "drawing", "event" or "any". A size is (width, height),
            a rect (x, y, width, height), a polygon a list of (x, y), key points a list of (x, y,
            score), a mask COCO's run lengths: a dict of "size" (height, width) and "counts", and an
            event a `skerry.Event`.

    Raises:
        GraphError: `of` is none of those.
    """

    kind = "opaque"

    def __init__(self, name: str | None = None, *, of: str = "any") -> None:
        super().__init__(name)
        if of not in ELEMENTS:
            raise GraphError(f"unknown element {quote(of)}{suggest(of, ELEMENTS)}")
        self.of = of

    def admits(self, other: Value) -> bool:
        return isinstance(other, Opaque) and (self.of == other.of or "any" in (self.of, other.of))

    def read(self, data: Any) -> Any:
        return read_element(self.of, data)

    def __str__(self) -> str:
        return self.of


class Array(Value):
    """A placeholder for a list of values of one kind, whose length may differ from item to item.

    An op that gets an array where it takes one value runs on each element.

    Args:
        name: Makes it an input of a graph. A shape rule gives none.
        of: "image", "tensor", "scalar", what an `Opaque` holds, or a description of an element.
        length: For a shape rule that knows how many elements there are.

    Raises:
        GraphError: `of` is none of those.

    Example:
        >>> skerry.Array("boxes", of="rect")
        <array of rect>
    """

    kind = "array"

    def __init__(
        self, name: str | None = None, *, of: str | Value = "any", length: int = UNKNOWN
    ) -> None:
        super().__init__(name)
        if isinstance(of, str):
            plain = {cls.kind: cls for cls in (Image, Tensor, Scalar)}
            of = plain[of]() if of in plain else Opaque(of=of)
        self.item, self.length = of, length

    @property
    def exact(self) -> bool:
        return known(self.length) and self.item.exact

    def bare(self) -> Array:
        return Array(of=self.item.bare())

    def admits(self, other: Value) -> bool:
        if not isinstance(other, Array):
            return False
        return "any" in (str(self.item), str(other.item)) or self.item.admits(other.item)

    def read(self, data: Any) -> list[Any]:
        if not (isinstance(data, list | tuple) or (isinstance(data, np.ndarray) and data.ndim)):
            raise ValueError(f"must be {self}, got {sketch(data)}")
        if not len(data) == self.length:
            raise ValueError(f"must have {self.length} elements, got {len(data)}")
        try:
            return list(map(self.item.read, data))
        except ValueError as error:
            raise ValueError(f"has an element that {error}") from None

    def describe(self, data: Any) -> Array:
        return Array(of=self.item, length=len(data))

    def __str__(self) -> str:
        count = f"{self.length} " if known(self.length) else ""
        return f"array of {count}{self.item}"


# Annotations for the ports of ops. The second part says what the array or opaque holds.
Ints = Annotated[Array, "int"]
Floats = Annotated[Array, "float"]
Strings = Annotated[Array, "string"]
Rects = Annotated[Array, "rect"]
Points = Annotated[Array, "point"]
Points2f = Annotated[Array, "point2f"]
Points3f = Annotated[Array, "point3f"]
Polygons = Annotated[Array, "polygon"]
Keypoints = Annotated[Array, "keypoints"]
Masks = Annotated[Array, "mask"]
Images = Annotated[Array, "image"]
Tensors = Annotated[Array, "tensor"]
OneBool = Annotated[Opaque, "bool"]
OneInt = Annotated[Opaque, "int"]
OneFloat = Annotated[Opaque, "float"]
OnePoint = Annotated[Opaque, "point"]
OneRect = Annotated[Opaque, "rect"]
OneSize = Annotated[Opaque, "size"]
