"""The op that prepares an image as the libraries that train networks do."""

from typing import Literal

from skerry.worker.graph.ir.frames import VideoFrame
from skerry.worker.graph.ir.registry import Params, op, require
from skerry.worker.graph.ir.sizes import UNKNOWN, known
from skerry.worker.graph.ir.traits import Traits
from skerry.worker.graph.ir.values import Image, Tensor
from skerry.worker.graph.ops.networks.detection import pixels_of
from skerry.worker.graph.ops.rules import Side, Size, require_image, sized

Filter = Literal["nearest", "box", "bilinear", "hamming", "bicubic", "lanczos"]


def scaled_size(source: Size, shortest: int | None, longest: int | None) -> Size:
    """Each side is rounded as transformers rounds it, since one pixel more shifts all others."""
    short, long = sorted(source)
    if shortest is None:
        assert longest is not None
        sides = int(short * (longest / long) + 0.5), longest
    else:
        exact: float = shortest
        if longest and long / short * shortest > longest:
            exact = longest * short / long
        sides = round(exact), long if round(exact) == short else int(exact * long / short)
    short, long = (max(1, side) for side in sides)
    return (short, long) if source[0] < source[1] else (long, short)


def place(params: Params, source: Size) -> tuple[Size, Size]:
    """The size of the scaled source, and its corner in the result. It may reach beyond that."""
    if not (params["shortest"] or params["longest"]):
        return params["size"], (0, 0)
    inner = scaled_size(source, params["shortest"], params["longest"])
    left, top = (
        _offset(kept - side, params["centering"])
        for side, kept in zip(inner, params["size"] or inner, strict=True)
    )
    return inner, (left, top)


def _offset(spare: int, centering: str) -> int:
    if centering == "floor":
        return -(-spare // 2)
    return spare // 2 if spare > 0 else round(spare / 2)


@op("resample", geometry="moves")
@Traits(copies=True, resizes=True, place=place, any_size=lambda params: params["size"] is not None)
def resample(
    image: Image | VideoFrame,
    *,
    size: Size | None = None,
    shortest: Side | None = None,
    longest: Side | None = None,
    filter: Filter = "bilinear",
    centering: Literal["floor", "round"] = "floor",
) -> tuple[Image, Tensor]:
    """Resize with Pillow's antialiased `filter`, on which most networks were trained.

    `size` alone stretches the image to (width, height). `shortest` and `longest` keep its
    proportions: the short side becomes `shortest`, unless the long one would pass `longest`. With
    `size` as well, the centre of that size is cut out, and padded with black where the image is
    smaller. A centre between two pixels goes by `centering`: "floor" as in transformers, or "round"
    as in torchvision and timm. The second result is the placement, as `letterbox` gives it.
    """
    pixels = pixels_of(image)
    require(size or shortest or longest, "give size, shortest or longest")
    require(
        not (shortest and longest) or shortest <= longest,
        f"shortest must not exceed longest, got {shortest} and {longest}",
    )
    require_image("image", pixels, "uint8", channels=(1, 3))
    if size is None:
        is_known = known(*pixels.size)
        size = scaled_size(pixels.size, shortest, longest) if is_known else (UNKNOWN, UNKNOWN)
    return sized(pixels, *size), Tensor(shape=(4, 2), dtype="int32")
