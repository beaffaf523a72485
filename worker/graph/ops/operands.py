"""What the ops that work element by element ask of their operands."""

from typing import Literal, TypeVar, cast

from skerry.worker.graph.ir.registry import Params, require
from skerry.worker.graph.ir.values import Image, Scalar, Tensor

# The result is an image if an operand is one, else a tensor if an operand is one, else a scalar.
Operand = TypeVar("Operand", bound=Tensor | Scalar)
Elements = TypeVar("Elements", bound=Tensor)

Number = Literal[
    "uint8", "int8", "uint16", "int16", "uint32", "int32", "float16", "float32", "float64"
]
Dtype = Literal[Number, "bool", "uint64", "int64"]
# Types that follow the operand's. "auto" is settled when a node is made, so no rule meets it.
Relative = Literal["float", "signed"]
Auto = Literal["auto"]

# Times so small a factor, as in 1/255, the bytes of an image would round to three values at most.
SHRINKING = 0.01


def common(*, mixed: bool = False, **operands: Operand) -> Operand:
    """The operand that the result takes after. Shapes must agree, and unless `mixed`, types."""
    tensors = {name: value for name, value in operands.items() if isinstance(value, Tensor)}
    names = " and ".join(tensors)
    require(tensors, f"{' or '.join(operands)} must be an image or a tensor, got only scalars")
    first = max(tensors.values(), key=lambda value: isinstance(value, Image))
    got = " and ".join(map(str, tensors.values()))
    for value in tensors.values():
        masking = {getattr(each, "channels", 0) for each in (value, first)} == {1, 3}
        fix = ". Use apply_mask for a mask, or else convert_color" if masking else ""
        require(value.shape == first.shape, f"{names} must have the same shape, got {got}{fix}")
        require(
            mixed or value.dtype == first.dtype,
            f"{names} must have the same dtype, got {got}. Use convert first",
        )
    return cast(Operand, first)


def result_dtype(source: str, dtype: str | None) -> str:
    """Of integers "float" makes floats, and "signed" only of those that have no sign."""
    if dtype not in ("float", "signed"):
        return dtype or source
    if source.startswith("float") or (dtype == "signed" and source.startswith("int")):
        return source
    return "float64" if source.endswith(("32", "64")) else "float32"


def retyped(value: Operand, dtype: str | None) -> Operand:
    if not (dtype and isinstance(value, Tensor)):
        return value
    return cast(Operand, value.with_dtype(result_dtype(value.dtype, dtype)))


def auto_dtype(given: Params, chosen: str | None) -> Params:
    """For an op's `implies`: the type that it chose, unless the node names one."""
    return {"dtype": chosen} if given.get("dtype", "auto") == "auto" else {}


def keep_operand_dtype(params: Params) -> Params:
    """The upgrade of an op whose result had its operand's type by default."""
    return {"dtype": None, **params}


def require_numbers(**operands: Tensor | Scalar) -> None:
    """Arithmetic goes through float64, which cannot hold every 64-bit integer."""
    for name, value in operands.items():
        require(
            not isinstance(value, Tensor) or value.dtype not in ("bool", "int64", "uint64"),
            f"{name} must be of floats, or of integers up to 32 bits, got {value}. "
            "Use convert first",
        )


def require_floats(**operands: Tensor) -> None:
    for name, value in operands.items():
        require(
            value.dtype in ("float32", "float64"),
            f"{name} must be float32 or float64, got {value.dtype}. Use convert first",
        )
