"""Ops that learn from a source's earlier frames what moves, and how."""

from typing import Annotated, Literal

from pydantic import Field

from skerry.worker.graph.ir.registry import op, require
from skerry.worker.graph.ir.traits import Traits
from skerry.worker.graph.ir.values import Floats, Image, Ints, OneBool, Opaque, Tensor, Value
from skerry.worker.graph.ops.rules import Count, NotNegative, require_image

_Vector = Annotated[tuple[float, ...], Field(min_length=1, max_length=256)]
_Matrix = Annotated[tuple[_Vector, ...], Field(min_length=1, max_length=256)]
_Numbers = Tensor | Floats | Ints | Opaque
_LENGTHS = {"int": 1, "float": 1, "point": 2, "point2f": 2, "size": 2, "point3f": 3, "rect": 4}


@op("subtract_background", roles="mask", geometry="keeps", stateful=True)
def subtract_background(
    image: Image,
    *,
    method: Literal["mog2", "knn"] = "mog2",
    history: Count = 500,
    threshold: Annotated[float, Field(gt=0)] | None = None,
    shadows: bool = True,
    learning_rate: Annotated[float, Field(ge=0, le=1)] | None = None,
) -> Image:
    """A mask of what differs from the source's background: 255, or 127 for a shadow, or else 0.

    The background is learnt from about the last `history` frames that it was given, or at a fixed
    `learning_rate`. On the first frames all is new, and a frame of another size starts afresh.
    `threshold` is a squared distance: in standard deviations for "mog2", 16 by default, and in
    grey levels for "knn", 400 by default.
    """
    require_image("image", image, "uint8", channels=(1, 3))
    return image.changed(channels=1)


@op("kalman_filter", geometry="keeps", stateful=True)
@Traits(takes_null=(0, 1, 2))
def kalman_filter(
    measurement: _Numbers,
    measured: OneBool | None = None,
    control: _Numbers | None = None,
    *,
    transition: _Matrix,
    observation: _Matrix,
    process_noise: NotNegative | _Matrix = 1.0,
    measurement_noise: NotNegative | _Matrix = 1.0,
    control_matrix: _Matrix | None = None,
    state: _Vector | None = None,
    error: NotNegative | _Matrix = 1.0,
) -> Tensor:
    """The state of a linear system, as n numbers in float64, after one more step for each frame.

    A step multiplies the state by the n x n `transition`, and adds `control_matrix` times
    `control`. The `measurement` then corrects it, unless that is null or `measured` is not true.
    It is m numbers, such as a point or a rect, which the m x n `observation` makes of a state.
    The first `state` is zeros by default, and `error` is its covariance. For that and for the two
    noises, one number stands for a diagonal matrix.
    """
    states, numbers = len(transition), len(observation)
    _require_size("transition", transition, states, states)
    _require_size("observation", observation, numbers, states)
    _require_size("process_noise", process_noise, states, states)
    _require_size("measurement_noise", measurement_noise, numbers, numbers)
    _require_size("error", error, states, states)
    require(state is None or len(state) == states, f"state must have {states} numbers")
    _require_length("measurement", measurement, numbers)
    require((control is None) == (control_matrix is None), "control and control_matrix go together")
    if control is not None and control_matrix is not None:
        _require_size("control_matrix", control_matrix, states, len(control_matrix[0]))
        _require_length("control", control, len(control_matrix[0]))
    return Tensor(shape=(states,), dtype="float64")


def _require_size(name: str, matrix: float | _Matrix, rows: int, columns: int) -> None:
    require(
        not isinstance(matrix, tuple) or [len(row) for row in matrix] == [columns] * rows,
        f"{name} must have {rows} rows of {columns} numbers",
    )


def _require_length(name: str, value: Value, count: int) -> None:
    if isinstance(value, Tensor):
        fits = value.shape in ((count,), (count, 1), (1, count))
    elif isinstance(value, Opaque):
        fits = value.of == "any" or _LENGTHS.get(value.of) == count
    else:
        fits = True  # An array's length shows with the data.
    require(fits, f"{name} must be {count} number{'s' * (count != 1)}, got {value}")
