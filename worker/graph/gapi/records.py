"""A blob as plain records, read the way one release writes them.

A blob has no magic number, version or length. In order, it holds:

    ops        id, tag, the shape of each result, the arguments, a reference to each result
    data       shape, id, description, storage, and the kind that an array or opaque holds
    counters   the next free id of each shape
    inputs     references
    outputs    references
    constants  a 64-bit position in `data`, and the value

A reference is an id and then a shape; each shape counts its own ids. An argument is 1, a kind and
a reference, or 0, a kind and a plain value of that kind. Ops come in no useful order.
OpenCV's releases differ in what they write, and a blob does not say which one wrote it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from skerry.errors import GraphError
from skerry.worker.graph.gapi.cursor import Cursor, Mat
from skerry.worker.graph.ir.graph import check_count

SHAPES = ("mat", "scalar", "array", "opaque", "frame")
_STORAGES = ("internal", "input", "output", "constant")
_ONLY_IN_CONTAINERS = ("int64", "point2f", "point3f", "prim")

# The fields of each drawing primitive, in the order in which they are written.
_PRIMITIVES = {
    0: ("text", "flipped:bool color:scalar font scale:double line_type origin:point "
        "text:string thickness"),
    2: ("rect", "color:scalar line_type rect:rect shift thickness"),
    3: ("circle", "center:point color:scalar line_type radius shift thickness"),
    4: ("line", "color:scalar line_type start:point end:point shift thickness"),
    5: ("mosaic", "cell decimation rect:rect"),
    6: ("image", "origin:point alpha:mat pixels:pixels"),
    7: ("polygon", "color:scalar line_type points:points shift thickness"),
}  # fmt: skip


@dataclass(frozen=True)
class Release:
    name: str
    kinds: tuple[str, ...]  # A kind is written as its position here.
    has_constants: bool = True  # Whether the values of constants follow the list of outputs.
    has_elements: bool = True  # Whether a data record says what an array or an opaque holds.
    channel_step: int = 8  # A matrix's type is depth + step x (channels - 1).

    def kind(self, code: int) -> str | None:
        return self.kinds[code] if 0 <= code < len(self.kinds) else None


_KINDS = (
    *("unknown", "bool", "int", "int64", "double", "float", "uint64", "string"),
    *("point", "point2f", "point3f", "size", "rect", "scalar", "mat", "prim"),
)


def _without(*absent: str) -> tuple[str, ...]:
    """New kinds were put in the middle of the enum, which renumbered all that came after."""
    return tuple(kind for kind in _KINDS if kind not in absent)


RELEASES = (
    Release("4.7 to 4.13", _KINDS),
    Release("5.0", _KINDS, channel_step=32),
    Release("4.5.5 to 4.6", _without("point3f")),
    Release("4.5.3", _without("point3f"), has_constants=False),
    Release("4.5.1 to 4.5.2", _without("point3f", "int64"), has_constants=False),
    Release("4.5.0", _without("point3f", "int64", "point2f"), has_constants=False),
    Release(
        "4.4",
        _without("point3f", "int64", "point2f", "float", "uint64", "string", "prim"),
        has_constants=False,
        has_elements=False,
    ),
)


class Ref(NamedTuple):
    id: int
    shape: str

    def __str__(self) -> str:
        return f"{self.shape} {self.id}"


class Plain(NamedTuple):
    kind: str
    value: Any


class OpRecord(NamedTuple):
    id: str
    tag: str
    arguments: tuple[Ref | Plain, ...]
    results: tuple[Ref, ...]


class DataRecord(NamedTuple):
    ref: Ref
    is_constant: bool
    element: int  # Left as a number: it has no bearing on the layout, so releases can share it.


class Stored(NamedTuple):
    """A constant's value. `element` is the kind that an array or an opaque holds."""

    shape: str
    element: str
    value: Any


@dataclass(frozen=True)
class Blob:
    ops: tuple[OpRecord, ...]
    data: tuple[DataRecord, ...]
    inputs: tuple[Ref, ...]
    outputs: tuple[Ref, ...]
    constants: tuple[tuple[int, Stored], ...] | None  # None if the blob ends before them.


class Parser(Cursor):
    """Reads a blob as one release, and remembers which of its traits made a difference."""

    def __init__(self, raw: bytes, release: Release) -> None:
        super().__init__(raw)
        self._release = release
        self._codes: set[int] = set()
        self._saw_channels = self._saw_data = False
        self._readers: dict[str, Callable[[], Any]] = {
            "bool": self.flag,
            "int": self.integer,
            "int64": lambda: self.wide(signed=True),
            "uint64": lambda: self.wide(signed=False),
            "double": lambda: self.doubles(1)[0],
            "float": lambda: self.floats(1)[0],
            "string": self.text,
            "point": lambda: self.integers(2),
            "points": lambda: self.listed("points", self._readers["point"]),
            "point2f": lambda: self.floats(2),
            "point3f": lambda: self.floats(3),
            "size": lambda: self.integers(2),
            "rect": lambda: self.integers(4),
            "scalar": lambda: self.doubles(4),
            "mat": self._mat,
            "pixels": self._pixels,
            "prim": self._primitive,
        }

    def speaks_for(self, other: Release) -> bool:
        """Whether reading as `other` would have gone exactly as this reading did."""
        own = self._release
        return (
            all(own.kind(code) == other.kind(code) for code in self._codes)
            and not (self._saw_channels and own.channel_step != other.channel_step)
            and not (self._saw_data and own.has_elements != other.has_elements)
        )

    def blob(self) -> Blob:
        ops = self._limited("nodes", self._op)
        self._saw_data = True
        data = self.listed("data objects", self._data)
        self.listed("counters", self._counter)
        inputs, outputs = self._limited("inputs", self._ref), self._limited("outputs", self._ref)
        constants = self._limited("constants", self._constant) if self.left else None
        if self.left:
            raise self.misread(f"{self.left:,} bytes follow the end of the graph")
        return Blob(ops, data, inputs, outputs, constants)

    def _limited(self, what: str, read: Callable[[], Any]) -> tuple[Any, ...]:
        count = self.count(what)
        try:
            check_count(what, count)
        except GraphError as error:  # Under the wrong release, any number may stand here.
            raise self.misread(str(error)) from None
        return self.repeat(count, read)

    def _shape(self) -> str:
        return self.choice("shape of data", SHAPES)

    def _ref(self) -> Ref:
        return Ref(self.integer(), self._shape())

    def _counter(self) -> tuple[str, int]:
        return self._shape(), self.integer()

    def _kind(self) -> str:
        code = self.integer()
        self._codes.add(code)
        kind = self._release.kind(code)
        if kind is None or kind == "unknown":
            raise self.misread(f"{code} is not a kind of value")
        return kind

    def _op(self) -> OpRecord:
        id, tag = self.text(), self.text()
        shapes = self.listed("results", self._shape)
        arguments = self.listed("arguments", self._argument)
        results = self.listed("results", self._ref)
        if not results or shapes != tuple(ref.shape for ref in results):
            raise self.misread("an op's results are not those that it declares")
        return OpRecord(id, tag, arguments, results)

    def _argument(self) -> Ref | Plain:
        if self.choice("form of argument", (False, True)):
            self.integer()  # The data record has the kind; this one is left at 0.
            return self._ref()
        kind = self._kind()
        if kind in _ONLY_IN_CONTAINERS:
            raise self.misread(f"an argument cannot be a plain {kind}")
        return Plain(kind, self._readers[kind]())

    def _data(self) -> DataRecord:
        shape, id = self._shape(), self.integer()
        self.description()
        storage = self.choice("kind of storage", _STORAGES)
        element = self.integer() if self._release.has_elements else 0
        return DataRecord(Ref(id, shape), storage == "constant", element)

    def description(self) -> str | None:
        """Read past one, and give its shape. Only constants have one, and their values say more."""
        shape = self.choice("kind of description", (None, *SHAPES))
        if shape == "mat":
            self.integers(4)  # Depth, channels, width and height.
            self.flag()  # Planar.
            self.listed("axes", self.integer)
        elif shape == "frame":
            self.integers(3)  # Format, width and height.
        return shape

    def _constant(self) -> tuple[int, Stored]:
        return self.wide(signed=False), self.value()

    def value(self) -> Stored:
        shape = self.choice("kind of constant", (None, None, None, *SHAPES[:4]))
        if shape is None:
            raise self.misread("a constant is not a matrix, a scalar, an array or an opaque")
        if shape in ("mat", "scalar"):
            return Stored(shape, "", self._readers[shape]())
        element = self._kind()
        read = self._readers[element]
        weight = {"prim": 8, "mat": 4}.get(element, 1)
        value = self.listed("elements", read, weight) if shape == "array" else read()
        return Stored(shape, element, value)

    def _mat(self) -> Mat:
        rows, columns, type = self.integers(3)
        self._saw_channels |= type >= 8
        more_channels, depth = divmod(type, self._release.channel_step)
        return self.mat(rows, columns, depth, more_channels + 1)

    def _pixels(self) -> Mat:
        mat = self._mat()
        self.spend(3 * mat.shape[0] * mat.shape[1])  # A drawing holds its pixels as lists.
        return mat

    def _primitive(self) -> dict[str, Any]:
        index = self.integer()
        if index not in _PRIMITIVES:
            raise self.misread(f"{index} is not a drawing primitive")
        shape, layout = _PRIMITIVES[index]
        fields = (field.partition(":") for field in layout.split())
        return {"kind": shape} | {name: self._readers[kind or "int"]() for name, _, kind in fields}
