"""What every reader does around its decoder: the size limit, orientation, depth and channels."""

import struct
from typing import Any

import cv2
import numpy as np

from skerry.errors import MediaError
from skerry.media_options import MediaOptions
from skerry.worker.media.images.buffers import borrow

ORIENTATION_TAG = 274
_FLIPS = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}
# By the channels that there are, and those that are wanted.
_FROM_RGB = {
    (1, 3): cv2.COLOR_GRAY2BGR,
    (1, 4): cv2.COLOR_GRAY2BGRA,
    (3, 1): cv2.COLOR_RGB2GRAY,
    (3, 3): cv2.COLOR_RGB2BGR,
    (3, 4): cv2.COLOR_RGB2BGRA,
    (4, 1): cv2.COLOR_RGBA2GRAY,
    (4, 3): cv2.COLOR_RGBA2BGR,
    (4, 4): cv2.COLOR_RGBA2BGRA,
}


def check_size(width: int, height: int, options: MediaOptions) -> None:
    if width <= 0 or height <= 0:
        raise ValueError(f"its size is {width}x{height}")
    if width * height / 1e6 > options.max_megapixels:
        raise MediaError(
            f"at {width}x{height} it is over {options.max_megapixels:g} megapixels; "
            "raise max_megapixels to read it"
        )


def finish(image: Any, options: MediaOptions, orientation: int = 1) -> Any:
    """From grey, grey and alpha, RGB or RGBA, of 8 or 16 bits, to what the options ask for."""
    if image.ndim == 3 and image.shape[2] == 2:
        image = image[..., [0, 0, 0, 1]] if options.images.alpha else image[..., 0]
    if image.ndim == 3 and image.shape[2] == 1:
        image = image[..., 0]
    image = np.ascontiguousarray(image)
    if image.dtype != options.images.dtype:
        wide = options.images.depth == 16
        image = image * np.uint16(257) if wide else cv2.convertScaleAbs(image, alpha=1 / 257)
    code = _FROM_RGB.get((1 if image.ndim == 2 else image.shape[2], options.images.channels))
    # The copy frees the result from a decoder's buffer, which may be read-only or used again.
    return upright(image.copy() if code is None else cv2.cvtColor(image, code), orientation)


def widen(image: Any, bits: int) -> Any:
    """Scale samples of 1 to 16 bits so that the largest becomes 65535."""
    levels = np.rint(np.linspace(0, 65535, 2**bits)).astype(np.uint16)
    return levels[image.astype(np.uint8) if image.dtype == bool else image]


def unpremultiply(image: Any) -> Any:
    """Undo the darkening of colours that are stored multiplied by their alpha."""
    top = np.iinfo(image.dtype).max
    gain = np.float32(top) / np.maximum(image[..., -1:], 1)
    straight = image.copy()
    straight[..., :-1] = np.minimum(np.rint(image[..., :-1] * gain), top)
    return straight


def upright(image: Any, orientation: int) -> Any:
    flip = _FLIPS.get(orientation)
    if 5 <= orientation <= 8:
        shape = (image.shape[1], image.shape[0], *image.shape[2:])
        turned = cv2.transpose(image, borrow(image.nbytes).view(image.dtype).reshape(shape))
        return turned if flip is None else cv2.flip(turned, flip, turned)
    return image if flip is None else cv2.flip(image, flip)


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
