"""OpenVINO computes every integer in 32 bits, and says nothing when a result wraps.

Sizes and indices are small, so most models that hold int64 are safe. The layers that are not get a
twin in floats, which shows whether the true result fits.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from skerry.errors import ModelError
from skerry.worker.backends.inference.runtime import Session
from skerry.worker.backends.openvino.library import Flow, opset, ov

_REFUSAL = "OpenVINO cannot compute with integers beyond 32 bits. Use onnxruntime"
_WIDE = ("i64", "u64", "u32")
_LIMIT = 2**31 - 256  # Less a margin for the rounding of floats.
_LARGE = 2**16  # A constant from here on can take even an index beyond the limit.
# What they give as integers is a size or an index, whatever they are given.
_COUNTING = ("ShapeOf", "NonZero", "NonMaxSuppression", "MulticlassNms", "MatrixNms", "Bucketize")
_SELECTING = ("Gather", "GatherElements", "GatherND", "Reshape", "Slice", "StridedSlice")
_LOOPS = ("Loop", "TensorIterator")


def _floats(node: Any, index: int) -> Flow:
    return opset.convert(node.input_value(index), "f32")


def _of_two(op: Callable[..., Flow], *attributes: str) -> Callable[[Any], Flow]:
    return lambda node: op(
        _floats(node, 0), _floats(node, 1), *(node.get_attributes()[name] for name in attributes)
    )


def _along_axes(op: Callable[..., Flow]) -> Callable[[Any], Flow]:
    return lambda node: op(_floats(node, 0), node.input_value(1))


_TWINS: dict[str, Callable[[Any], Flow]] = {
    "Add": _of_two(opset.add),
    "Subtract": _of_two(opset.subtract),
    "Multiply": _of_two(opset.multiply),
    "Power": _of_two(opset.power),
    "SquaredDifference": _of_two(opset.squared_difference),
    "MatMul": _of_two(opset.matmul, "transpose_a", "transpose_b"),
    "ReduceSum": _along_axes(opset.reduce_sum),
    "ReduceL1": _along_axes(opset.reduce_l1),
    "ReduceProd": _along_axes(opset.reduce_prod),
    "CumSum": _along_axes(opset.cum_sum),
    "Convert": lambda node: _floats(node, 0),
    "Gather": lambda node: opset.convert(node, "f32"),  # A table's numbers are cut to the limit.
}


def layers_that_may_wrap(model: Any) -> list[Any]:
    """Those whose wide integers grow with the numbers that the model is fed, or whose bodies do."""
    layers = model.get_ordered_ops()
    wide = {layer.get_instance_id() for layer in layers if _gives_wide_integers(layer)}
    unbounded: set[tuple[int, int]] = set()
    found = []
    for layer in layers if wide or any(map(_bodies, layers)) else ():
        kind, is_wide = layer.get_type_name(), layer.get_instance_id() in wide
        sources = layer.input_values()
        # Their other inputs only say which numbers to take.
        carried = sources[:1] if kind in _SELECTING else sources
        fed = kind == "Parameter" or any(_key(source) in unbounded for source in carried)
        if any(map(layers_that_may_wrap, _bodies(layer))):
            fed = True  # A loop can make any number of small constants.
            found.append(layer)
        elif is_wide and _can_grow(layer) and (fed or any(map(_is_large_constant, sources))):
            found.append(layer)
        if fed and kind not in _COUNTING:
            results = layer.outputs()[:1] if kind == "TopK" else layer.outputs()
            unbounded.update(_key(r) for r in results if r.get_element_type() != ov.Type.boolean)
    return found


def _bodies(layer: Any) -> list[Any]:
    if (kind := layer.get_type_name()) == "If":
        return [layer.get_function(0), layer.get_function(1)]
    return [layer.get_function()] if kind in _LOOPS else []


def _key(output: Any) -> tuple[int, int]:
    return output.get_node().get_instance_id(), output.get_index()


def _gives_wide_integers(layer: Any) -> bool:
    return any(result.get_element_type().get_type_name() in _WIDE for result in layer.outputs())


def _can_grow(layer: Any) -> bool:
    if layer.get_type_name() == "Convert":
        return bool(layer.get_input_element_type(0).is_real())
    if layer.get_type_name() == "Gather":
        return _is_large_constant(layer.input_value(0), _LIMIT)
    return layer.get_type_name() in _TWINS


def _is_large_constant(source: Any, least: int = _LARGE) -> bool:
    node = source.get_node()
    if node.get_type_name() != "Constant" or not _gives_wide_integers(node):
        return False
    return bool((np.abs(node.get_data().astype(np.float64)) >= least).any())


def with_overflow_flag(model: Any) -> Any:
    """The model with one more output, which is true where an integer has wrapped."""
    results = [*model.get_results(), opset.result(_has_wrapped(model), name="skerry_overflow")]
    return ov.Model(results, model.get_sinks(), model.get_parameters(), model.get_friendly_name())


def _has_wrapped(model: Any) -> Flow:
    flag = opset.constant(np.array(False))
    for layer in layers_that_may_wrap(model):
        twin = _TWINS.get(layer.get_type_name(), _alarm_of_bodies)
        sizes = opset.reshape(opset.absolute(twin(layer)), np.array([-1]), False)
        beyond = opset.greater_equal(sizes, np.float32(_LIMIT))
        flag = opset.logical_or(flag, opset.reduce_logical_or(beyond, np.array(0)))
    return flag


def _alarm_of_bodies(layer: Any) -> Flow:
    """Give the layer one more output, which is beyond the limit if any run of a body wrapped."""
    alarms = []
    for body in _bodies(layer):
        on, off = np.array([[2 * _LIMIT], [0]], np.float32)
        alarm = opset.select(_has_wrapped(body), on, off)
        alarms.append(opset.result(alarm))
        body.add_results(alarms[-1:])
    if layer.get_type_name() in _LOOPS:
        output = layer.get_concatenated_slices(alarms[0].output(0), 0, 1, 1, -1, 0)
    else:
        output = layer.set_output(*alarms)
    layer.validate_and_infer_types()
    return output


def refusing_overflow(session: Session) -> Session:
    """For a model from `with_overflow_flag`."""

    def run(requests: Iterable[Sequence[Any]]) -> Sequence[Sequence[Any]]:
        answers = session(requests)
        if any(answer[-1] for answer in answers):
            raise ModelError(_REFUSAL)
        return [answer[:-1] for answer in answers]

    return run


def checked_inputs(arrays: Sequence[Any]) -> dict[int, Any]:
    """By index, since OpenVINO takes longer to look at a list."""
    for array in arrays:
        is_wide = array.dtype.kind in "iu" and not np.can_cast(array.dtype, np.int32)
        if is_wide and (array != array.astype(np.int32)).any():
            raise ModelError(_REFUSAL)
    return dict(enumerate(arrays))
