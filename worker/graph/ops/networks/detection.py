"""Ops that fit an image to a detector, and turn its raw output into boxes, scores and classes.

`letterbox` and `stretch` return a placement beside the image, and no decoder works without one. So
no box in the network's coordinates reaches the graph, and each is rounded once, in source pixels.
"""

import ast
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

from pydantic import Field

from skerry._internal.validation import quote
from skerry.errors import GraphError
from skerry.schema.detections import Role
from skerry.worker.graph.ir.frames import VideoFrame
from skerry.worker.graph.ir.registry import Params, op, require
from skerry.worker.graph.ir.sizes import UNKNOWN, known, spell
from skerry.worker.graph.ir.traits import Traits, always
from skerry.worker.graph.ir.values import Array, Floats, Image, Ints, Rects, Tensor
from skerry.worker.graph.ops.rules import (
    FLOATS,
    Count,
    Interpolation,
    Side,
    Size,
    require_dtype,
    require_image,
)

Overlap = Annotated[float, Field(ge=0, le=1)]
ClassIndex = Annotated[int, Field(ge=0, lt=2**31)]
Units = Literal["pixels", "fraction"]
Detections = tuple[Rects, Floats, Ints]
DETECTED: tuple[Role, ...] = ("boxes", "scores", "labels")
_ANY_SIZE = (UNKNOWN, UNKNOWN)
YUNET_STRIDES = (8, 16, 32)
# By Ultralytics' name for the task.
_AFTER_THE_CLASSES = {"pose": "key points", "segment": "mask weights", "obb": "an angle"}
_DECODERS = {task: f"decode_ultralytics_{task}" for task in _AFTER_THE_CLASSES}
READY = "An Ultralytics export needs no graph: `skerry run detect INPUTS --model FILE`"
END_TO_END = (
    f"{READY}. In a graph, rows of corners, score and class go to decode_ultralytics with "
    'layout="end_to_end" or, cut apart with slice, to decode_boxes'
)


def is_grid(rows: int, strides: Sequence[int]) -> bool:
    """Whether some input has so many cells, if its sides are multiples of the largest stride."""
    return rows % sum((max(strides) // stride) ** 2 for stride in strides) == 0


def layout_advice(layout: str) -> str:
    """For an output whose two axes are the other way round."""
    if layout == "v5":
        return 'Try layout="v8"'
    return 'Try layout="v5" if each row has an objectness; if not, swap its axes with permute'


def detections() -> Detections:
    return Array(of="rect"), Array(of="float"), Array(of="int")


def pixels_of(image: Image | VideoFrame) -> Image:
    if isinstance(image, Image):
        return image
    return Image(width=image.width, height=image.height, channels=3, dtype="uint8")


def require_ssd(name: str, output: Tensor) -> None:
    require_dtype(name, output, *FLOATS)
    shape = output.shape
    require(
        len(shape) >= 2 and shape[-1] == 7 and all(size == 1 for size in shape[:-2]),
        f"{name} must be 1x1xNx7 (image, label, score, left, top, right, bottom), "
        f"got {spell(shape)}. For other layouts, use decode_boxes or decode_yolo",
    )


def _fitted(image: Image | VideoFrame, size: Size) -> tuple[Image, Tensor]:
    pixels = pixels_of(image)
    require_image("image", pixels, "uint8", "uint16", "int16", "float32", "float64")
    return pixels.changed(width=size[0], height=size[1]), Tensor(shape=(4, 2), dtype="int32")


def require_placement(placement: Tensor) -> None:
    require(
        placement.shape == (4, 2) and placement.dtype == "int32",
        f"placement must be the second result of letterbox or stretch, got {placement}",
    )


def table_sizes(name: str, output: Tensor, layout: str) -> tuple[int, int]:
    """The two sizes of an output that is a table, with or without a batch of one."""
    require_dtype(name, output, *FLOATS)
    shape = output.shape
    require(
        len(shape) >= 2 and all(size == 1 for size in shape[:-2]),
        f"{name} must be {layout}, got {spell(shape)}. Check the order of infer's outputs, and "
        "that the model decodes its own anchors",
    )
    return shape[-2], shape[-1]


def _inner_size(params: Params, source: Size) -> Size:
    width, height = params["size"]
    scale = min(width / source[0], height / source[1])
    return max(1, round(source[0] * scale)), max(1, round(source[1] * scale))


def letterbox_size(params: Params, source: Size) -> Size:
    (width, height), multiple = params["size"], params["multiple"]
    if not multiple:
        return width, height
    across, down = _inner_size(params, source)
    return across + (width - across) % multiple, down + (height - down) % multiple


def letterbox_place(params: Params, source: Size) -> tuple[Size, Size]:
    inner, (width, height) = _inner_size(params, source), letterbox_size(params, source)
    centred = (width - inner[0]) // 2, (height - inner[1]) // 2
    return inner, centred if params["align"] == "center" else (0, 0)


@op("letterbox", geometry="moves")
@Traits(
    copies=True,
    resizes=True,
    place=letterbox_place,
    result_size=letterbox_size,
    pads=True,
    any_size=lambda params: not params["multiple"],
)
def letterbox(
    image: Image | VideoFrame,
    *,
    size: Size,
    fill: float = 114,
    align: Literal["center", "top_left"] = "center",
    interpolation: Interpolation = "linear",
    multiple: Side | None = None,
) -> tuple[Image, Tensor]:
    """Scale the image to fit `size` with its proportions kept, and pad the rest with `fill`.

    `size` is the network's (width, height). The second result is the placement, with which a
    decoder maps boxes back. Its rows are the source's size, the result's, and the size and top
    left corner of the image within the result. For a network that takes any size, padding is left
    out in steps of `multiple` pixels.
    """
    if multiple:
        source = pixels_of(image).size
        sized = known(*source) and min(source) > 0
        size = letterbox_size({"size": size, "multiple": multiple}, source) if sized else _ANY_SIZE
    return _fitted(image, size)


@op("stretch", geometry="stretches")
@Traits(
    copies=True, resizes=True, place=lambda params, _: (params["size"], (0, 0)), any_size=always
)
def stretch(
    image: Image | VideoFrame, *, size: Size, interpolation: Interpolation = "linear"
) -> tuple[Image, Tensor]:
    """Resize the image to `size` with no padding, and give its placement as `letterbox` does."""
    return _fitted(image, size)


@op("restore_boxes", roles="boxes")
@Traits(same_boxes=True, in_model_pixels=always)
def restore_boxes(placement: Tensor, boxes: Rects) -> Rects:
    """Map boxes from the result of `letterbox` or `stretch` to the source, and clip them to it.

    A box in the padding stays as (0, 0, 0, 0). A decoder's boxes are in the source's pixels
    already.
    """
    require_placement(placement)
    return Array(of="rect", length=boxes.length)


@op("decode_ssd", roles=DETECTED)
@Traits(decodes=True)
def decode_ssd(placement: Tensor, output: Tensor, *, threshold: float = 0.5) -> Detections:
    """The boxes, scores and classes in an SSD's 1x1xNx7 output, in the source's pixels.

    A row is image, class, score, and left, top, right and bottom in 0..1. A negative image ends
    the list. Such a model has done its own `nms`.
    """
    require_placement(placement)
    require_ssd("output", output)
    return detections()


def _in_pixels(params: Params) -> bool:
    return bool(params["units"] == "pixels")


def _yolo_classes(params: Params, inputs: Sequence[Any]) -> int:
    if params["class_count"] or not inputs[1].ranked:
        return params["class_count"] or UNKNOWN
    shape: tuple[int, ...] = inputs[1].shape
    return shape[-1] - 5 if params["layout"] == "v5" else shape[-2] - 4


def _check_export(
    params: Params, tag: str, said: Mapping[str, str], has_more: bool
) -> dict[str, int]:
    """Ultralytics says in an export's metadata what its output holds. Its layers show less."""
    network = f"network {quote(tag)}"
    arguments = _literal(said.get("args"))
    has_nms = isinstance(arguments, dict) and arguments.get("nms") is True
    require(
        not (has_nms or said.get("end2end") == "True"),
        f"{network} is an end-to-end export. {END_TO_END}",
    )
    require(
        "task" not in said or "stride" not in said or params["layout"] == "v8",
        f'{network} gives no objectness. Use layout="v8", on its output as it comes',
    )
    names = _literal(said.get("names"))
    count = len(names) if isinstance(names, dict | list) else "the number of its classes"
    extra = _AFTER_THE_CLASSES.get(said.get("task", ""))
    has_more = has_more and params["layout"] == "v8"
    if has_more and "task" not in said:
        extra = "an angle, key points or mask weights"
    require(
        not extra or params["class_count"],
        f"{network} gives {extra} after its classes. For its boxes, set class_count to {count}. "
        f"For those as well, use {_DECODERS.get(said.get('task', ''), 'the op for its task')}. "
        + READY,
    )
    require(
        not (extra and isinstance(count, int)) or params["class_count"] <= count,
        f"{network} has {count} classes, and then {extra}. Set class_count to {count}",
    )
    if said.get("task") == "obb":
        return {"rotated": True}
    return {"has_more": True} if has_more else {}


def _literal(text: str | None) -> Any:
    try:
        return ast.literal_eval(text or "None")
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None


@op("decode_yolo", roles=DETECTED)
@Traits(
    decodes=True, in_model_pixels=_in_pixels, class_count=_yolo_classes, check_model=_check_export
)
def decode_yolo(
    placement: Tensor,
    output: Tensor,
    *,
    layout: Literal["v5", "v8"] = "v8",
    threshold: float = 0.25,
    units: Units = "pixels",
    class_count: Count | None = None,
    strides: Annotated[tuple[Side, ...], Field(max_length=16)] = (8, 16, 32),
) -> Detections:
    """The boxes, scores and classes in a YOLO's output, in the source's pixels. Follow with `nms`.

    Layout "v8", which v11 shares, is 1 x (4 + classes) x N. Layout "v5" is 1 x N x (5 + classes),
    with an objectness that multiplies the scores. A box gets its best class. Give `class_count`
    where mask weights, key points or an angle follow the classes; a rotated box gives the upright
    one around it. Boxes that all lie within 0..1 are fractions, whatever `units` says. N is checked
    against the model's `strides`, unless that is `()`. For end-to-end exports, masks, key points
    and the corners of rotated boxes, see `decode_ultralytics`.
    """
    require_placement(placement)
    wanted = "1 x N x (5 + classes)" if layout == "v5" else "1 x (4 + classes) x N"
    sizes = table_sizes("output", output, wanted)
    (count, entries), first_class = (sizes, 5) if layout == "v5" else (sizes[::-1], 4)
    # No real model has so few boxes for its classes.
    if strides and known(count, entries) and entries > 16 * count:
        swapped = layout == "v5" or is_grid(entries, strides) or count < 6
        fix = layout_advice(layout) if swapped else END_TO_END
        raise GraphError(f"output must be {wanted}, got {spell(output.shape)}. {fix}")
    require(
        entries >= first_class + (class_count or 1),
        f"output must be {wanted} with at least {class_count or 1} for classes, "
        f"got {spell(output.shape)}. Check layout and class_count",
    )
    return detections()


def _score_columns(_: Params, inputs: Sequence[Any]) -> int | None:
    boxes, scores = inputs[1:3]
    has_columns = scores.ranked and boxes.ranked and len(scores.shape) == len(boxes.shape)
    return scores.shape[-1] if has_columns and len(inputs) == 3 else None


@op("decode_boxes", roles=DETECTED)
@Traits(decodes=True, in_model_pixels=_in_pixels, class_count=_score_columns)
def decode_boxes(
    placement: Tensor,
    boxes: Tensor,
    scores: Tensor,
    classes: Tensor | None = None,
    *,
    units: Units,
    format: Literal["corners", "corners_yx", "center"] = "corners",
    threshold: float = 0.5,
    background: ClassIndex | None = None,
) -> Detections:
    """The boxes, scores and classes of a model with an output for each, in the source's pixels.

    `boxes` is 1xNx4, in the network's "pixels" or as a "fraction" of its input. Its `format` is
    "corners" (left, top, right, bottom), "corners_yx" (top, left, bottom, right) or "center" (x, y,
    width, height). `scores` is 1 x N x classes, and a box gets the best column other than
    `background`; or it is 1xN, and the class is 0 or comes from the 1xN `classes`. Follow with
    `nms`, unless the model has its own. Where one output holds all three, `slice` it: scores and
    classes may be 1xNx1.
    """
    require_placement(placement)
    count, width = table_sizes("boxes", boxes, "1xNx4")
    require(width == 4, f"boxes must be 1xNx4, got {spell(boxes.shape)}. Boxes come before scores")
    require_dtype("scores", scores, *FLOATS)
    each = boxes.shape[:-1]
    require(
        each in (scores.shape, scores.shape[:-1]),
        f"scores must be {spell(each)} or {spell(each)} x classes for {count} boxes, "
        f"got {spell(scores.shape)}. Check the order of infer's outputs",
    )
    columns = scores.shape[-1] if len(scores.shape) > len(each) else 1
    if classes is not None:
        require(
            classes.shape in (each, (*each, 1)) and columns == 1,
            f"classes and scores must both be {spell(each)}, got {spell(classes.shape)} and "
            f"{spell(scores.shape)}. Leave classes out where scores has a column for each",
        )
    elif background is not None:
        require(
            background < columns and columns > 1,
            f"background must be one of several columns of scores, which has {columns}",
        )
    return detections()


@op("decode_yunet", roles=DETECTED)
@Traits(decodes=True, in_model_pixels=always)
def decode_yunet(placement: Tensor, *outputs: Tensor, threshold: float = 0.7) -> Detections:
    """The faces in YuNet's outputs, in the source's pixels, all of class 0. Follow with `nms`.

    `outputs` are the model's 12 in order, or the first 9: `cls`, `obj` and `bbox`, each for the
    strides 8, 16 and 32. For the key points in the last three, see `decode_faces`.
    """
    require_placement(placement)
    order = "cls, obj, bbox and optionally kps, each for the strides 8, 16 and 32"
    require(len(outputs) in (9, 12), f"outputs must be 9 or 12 ({order}), got {len(outputs)}")
    for index, output in enumerate(outputs):
        wanted = (1, 1, 4, 10)[index // 3]
        rows, width = table_sizes(f"output {index}", output, f"1xNx{wanted}")
        require(
            width == wanted and rows == outputs[index % 3].shape[-2],
            f"outputs must be in the order {order}; output {index} is {spell(output.shape)}",
        )
    return detections()
