"""Colour conversion and contrast."""

from typing import Literal

from skerry.worker.graph.ir.registry import Params, op, require
from skerry.worker.graph.ir.traits import Traits, always
from skerry.worker.graph.ir.values import Image
from skerry.worker.graph.ops.rules import require_image

Space = Literal["bgr", "rgb", "gray", "bgra", "rgba", "hsv", "lab", "luv", "yuv", "i420"]
Bayer = Literal["bayer_bggr", "bayer_gbrg", "bayer_grbg", "bayer_rggb"]

_CHANNELS = {"gray": 1, "i420": 1, "bayer": 1, "yuv422": 2, "bgra": 4, "rgba": 4}
_DTYPES = {
    **dict.fromkeys(("hsv", "lab", "luv"), ("uint8", "float32")),
    **dict.fromkeys(("i420", "yuv422"), ("uint8",)),
    "bayer": ("uint8", "uint16"),
}


def _not_subsampled(params: Params) -> bool:
    """In these spaces a pixel's meaning depends on its place."""
    return not any(params[end].startswith(("bayer", "i420", "yuv422")) for end in ("source", "to"))


@op("convert_color", geometry="keeps")
@Traits(scale_free=_not_subsampled)
def convert_color(
    image: Image, *, to: Literal[Space, "yuv422"], source: Literal[Space, Bayer] = "bgr"
) -> Image:
    """Convert the image from the colour space `source` to the colour space `to`.

    Ranges are OpenCV's: a uint8 hue is 0 to 179, and float32 colours are 0 to 1. "i420" is one
    channel, half as high again as the image. "yuv422" is two channels, with bytes U Y V Y. A
    Bayer pattern is named by its top left 2 x 2 pixels, so OpenCV's BayerGR is "bayer_gbrg".
    """
    family = source.partition("_")[0]
    for space in (family, to):
        require_image("image", image, *_DTYPES.get(space, ("uint8", "uint16", "float32")))
    channels = _CHANNELS.get(family, 3)
    require(
        image.channels == channels,
        f"image must have {channels} channel{'s' * (channels > 1)}, got {image.channels}. "
        f'Set source to its colour space, which is not "{source}"',
    )
    width, height = image.size
    if family == "bayer":
        require(width >= 3 and height >= 3, f"image must be at least 3 x 3, got {image}")
    if source == "i420":
        require(height % 3 == 0, f"an i420 image's height must divide by 3, got {image}")
        height = height // 3 * 2
    if {source, to} & {"i420", "yuv422"}:
        require(width % 2 == 0, f"image must have an even width, got {image}")
    if to == "i420":
        require(height % 2 == 0, f"image must have an even height, got {image}")
        height = height // 2 * 3
    return image.changed(height=height, channels=_CHANNELS.get(to, 3))


@op("convert_nv12", geometry="keeps")
def convert_nv12(
    y: Image, uv: Image, *, to: Literal["bgr", "rgb", "gray"] = "bgr", planar: bool = False
) -> Image:
    """Make an image of the two planes of limited-range BT.601 NV12. "gray" is `y` unchanged."""
    require_image("y", y, "uint8", channels=1)
    require_image("uv", uv, "uint8", channels=2)
    require(
        y.width == uv.width * 2 and y.height == uv.height * 2,
        f"y must be twice as wide and high as uv, got {y} and {uv}",
    )
    require(not (planar and to == "gray"), "a gray image cannot be planar")
    return y.changed(channels=_CHANNELS.get(to, 3), planar=planar)


@op("weighted_gray", geometry="keeps")
@Traits(scale_free=always)
def weighted_gray(image: Image, *, weights: tuple[float, float, float]) -> Image:
    """The sum of three channels, each times its weight, in the image's own channel order.

    Integers are rounded and saturate after the second channel, and again after the third.
    """
    require_image("image", image, channels=3)
    return image.changed(channels=1)


@op("equalize_histogram", geometry="keeps")
def equalize_histogram(image: Image) -> Image:
    """Spread the levels of a gray image evenly over 0 to 255."""
    require_image("image", image, "uint8", channels=1)
    return image
