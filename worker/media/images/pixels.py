"""From a decoder's samples to what a viewer shows: colours, alpha, depth and orientation."""

import struct
from typing import Any, NamedTuple

import cv2
import numpy as np

from skerry.errors import MediaError, UnavailableError, cause
from skerry.schema.media_options import MediaOptions
from skerry.worker.media.images.profiles import Profile, conversion

ORIENTATION_TAG = 274
_BANDS_OF_A_PIXEL = 8  # Past so many, each further lot counts again towards the size limit.
_FLIPS = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}
# By the channels that there are, and those that are wanted.
_FROM_RGB = {
    (1, 3): cv2.COLOR_GRAY2BGR,
    (1, 4): cv2.COLOR_GRAY2BGRA,
    (3, 1): cv2.COLOR_RGB2GRAY,
    (3, 3): cv2.COLOR_RGB2BGR,
    (3, 4): cv2.COLOR_RGB2BGRA,
}


class Page(NamedTuple):
    """An image as its file stores it."""

    pixels: Any  # Grey, RGB or inks, and then perhaps alpha.
    orientation: int = 1
    profile: Profile | None = None
    bits: int | None = None  # Of a sample. None if a decoder has scaled them to fill their type.
    inks: bool = False  # CMYK
    premultiplied: bool = False
    delay: float | None = None  # For how many milliseconds an animation asks to show it.

    @property
    def seconds(self) -> float:
        """For how long it is shown. Browsers slow down what asks for 10 ms or less."""
        return 0 if self.delay is None else self.delay / 1000 if self.delay > 10 else 0.1


def explained(error: Exception, name: str, where: str = "") -> Exception:
    """The decoders raise errors of every type for a damaged file."""
    if isinstance(error, UnavailableError):
        return error
    if isinstance(error, MediaError):
        return MediaError(f"{where}{error}")
    if isinstance(error, MemoryError):
        return MediaError(f"{where}there is not enough memory to decode it")
    return MediaError(f"{where}the {name} is damaged or cut short ({cause(error)})")


def check_size(width: int, height: int, options: MediaOptions) -> None:
    if width <= 0 or height <= 0:
        raise ValueError(f"its size is {width}x{height}")
    if width * height / 1e6 > options.max_megapixels:
        raise MediaError(
            f"at {width}x{height} it is over {options.max_megapixels:g} megapixels; "
            "raise max_megapixels to read it"
        )


def check_values(count: int, described: str, options: MediaOptions) -> None:
    """The size limit, for what has many bands or is no image at all."""
    if count / _BANDS_OF_A_PIXEL / 1e6 > options.max_megapixels:
        raise MediaError(
            f"{described} it counts as over {options.max_megapixels:g} megapixels; "
            "raise max_megapixels to read it"
        )


def check_depth(page: Page, options: MediaOptions) -> None:
    """Labels and counts are often kept in 16 bits, and 8 would leave nothing of them."""
    if page.bits != 16 or options.images.depth == 16 or page.inks:
        return
    if 0 < (most := int(_split(page)[0].max())) < 256:
        raise MediaError(
            f"its 16-bit values go no higher than {most}, so in 8 bits it would be black; "
            "set `depth: 16` under `images` to keep them"
        )


def finish(page: Page, options: MediaOptions) -> Any:
    """Upright, with the pixels that the options ask for."""
    wanted = options.images
    if page.bits not in (None, 8, 16):
        page = page._replace(pixels=widen(page.pixels, page.bits))
    if page.premultiplied:
        page = page._replace(pixels=_unpremultiply(page.pixels))
    image, alpha = _split(page)
    if convert := conversion(page.profile, _channels(image), options):
        image = convert(_at_depth(image, 16) if wanted.depth == 16 else image)
    elif page.inks:
        white = ~image[..., 3:] / np.float32(np.iinfo(image.dtype).max)
        image = np.rint(~image[..., :3] * white).astype(image.dtype)
    image = _at_depth(image, wanted.depth)
    if alpha is not None and not wanted.alpha and wanted.background == "white":
        image = _on_white(image, _at_depth(alpha, wanted.depth))
    code = _FROM_RGB.get((_channels(image), wanted.channels))
    # The copy frees the result from a decoder's buffer, which may be read-only or used again.
    image = image.copy() if code is None else cv2.cvtColor(image, code)
    if alpha is not None and wanted.alpha:
        image[..., 3] = _at_depth(alpha, wanted.depth)
    return upright(image, page.orientation)


def _channels(image: Any) -> int:
    return 1 if image.ndim == 2 else int(image.shape[2])


def _split(page: Page) -> tuple[Any, Any]:
    """The colours, and the alpha or None."""
    pixels, count = np.atleast_3d(page.pixels), _channels(page.pixels)
    colors = 4 if page.inks else 1 if count < 3 else 3
    alpha = pixels[..., colors] if count > colors else None
    if (colors, count) == (3, 4):  # Many times quicker than copying a slice.
        return cv2.cvtColor(np.ascontiguousarray(pixels), cv2.COLOR_RGBA2RGB), alpha
    return pixels[..., 0] if colors == 1 else pixels[..., :colors], alpha


def _at_depth(image: Any, depth: int) -> Any:
    image = np.ascontiguousarray(image)
    if 8 * image.itemsize == depth:
        return image
    return image * np.uint16(257) if depth == 16 else cv2.convertScaleAbs(image, alpha=1 / 257)


def _on_white(image: Any, alpha: Any) -> Any:
    top = np.iinfo(alpha.dtype).max
    if alpha.min() == top:
        return image
    return ~cv2.multiply(~image, cv2.merge([alpha] * _channels(image)), scale=1 / top)


def widen(image: Any, bits: int) -> Any:
    """Scale samples of 1 to 16 bits so that the largest becomes 65535."""
    levels = np.rint(np.linspace(0, 65535, 2**bits)).astype(np.uint16)
    return levels[image.astype(np.uint8) if image.dtype == bool else image]


def _unpremultiply(image: Any) -> Any:
    """Undo the darkening of colours that are stored multiplied by their alpha."""
    top = np.iinfo(image.dtype).max
    gain = np.float32(top) / np.maximum(image[..., -1:], 1)
    straight = image.copy()
    straight[..., :-1] = np.minimum(np.rint(image[..., :-1] * gain), top)
    return straight


def upright(image: Any, orientation: int) -> Any:
    flip = _FLIPS.get(orientation)
    if 5 <= orientation <= 8:
        turned = cv2.transpose(image)
        return turned if flip is None else cv2.flip(turned, flip, turned)
    return image if flip is None else cv2.flip(image, flip)


def upright_tensor(tensor: Any, orientation: int) -> Any:
    """As `upright`, for the types and the numbers of bands that OpenCV does not take."""
    if 5 <= orientation <= 8:
        tensor = tensor.swapaxes(0, 1)
    if (flip := _FLIPS.get(orientation)) is not None:
        tensor = np.flip(tensor, (0, 1) if flip < 0 else flip)
    return tensor.astype(tensor.dtype.newbyteorder("="), order="C")


def exif_orientation(exif: bytes) -> int:
    """Reads the one tag, so that faults in the others, which are common, do not matter."""
    exif = exif.removeprefix(b"Exif\0\0")
    order = "<" if exif.startswith(b"II") else ">"
    try:
        (start,) = struct.unpack_from(f"{order}I", exif, 4)
        (count,) = struct.unpack_from(f"{order}H", exif, start)
        for at in range(start + 2, start + 2 + 12 * count, 12):
            tag, kind = struct.unpack_from(f"{order}HH", exif, at)
            if tag == ORIENTATION_TAG:
                code = {1: "B", 4: "I", 9: "i"}.get(kind, "H")
                return int(struct.unpack_from(order + code, exif, at + 8)[0])
    except struct.error:
        pass
    return 1
