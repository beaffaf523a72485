"""Decodes an image, known by its content, to upright 8-bit BGR."""

import io
from typing import Any

import cv2
import numpy as np
import PIL.Image
import simplejpeg

from skerry.errors import MediaError, cause

_ORIENTATION_TAG = 274
_MAX_PIXELS = 250_000_000


def decode_image(data: bytes) -> Any:
    if not data:
        raise MediaError("the file is empty")
    if data.startswith(b"\xff\xd8\xff"):
        return _decode_jpeg(data)
    return _decode_with_opencv(data)


def _decode_jpeg(data: bytes) -> Any:
    # OpenCV and Pillow fill in a JPEG that was cut and closed again; strict simplejpeg refuses it.
    try:
        height, width, space, _ = simplejpeg.decode_jpeg_header(data)
        if height * width > _MAX_PIXELS:
            raise MediaError(f"at {width}x{height} it is over {_MAX_PIXELS // 10**6} megapixels")
        image = simplejpeg.decode_jpeg(data, "BGR", strict=True)
    except ValueError as error:
        if "premature end" in str(error).lower():
            raise MediaError("the JPEG ends early") from None
        return _decode_with_opencv(data)  # Harmless faults, such as spare bytes, end up here.
    if space in ("CMYK", "YCCK"):
        return _decode_with_opencv(data)
    return _upright(image, _orientation(data))


def _decode_with_opencv(data: bytes) -> Any:
    try:
        image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)
    except cv2.error as error:
        raise MediaError(f"the image is damaged ({cause(error)})") from None
    if image is None:
        raise MediaError("it is not an image in a known format, or it is damaged or cut short")
    return image


def _orientation(jpeg: bytes) -> int:
    start = jpeg.find(b"Exif\0\0", 0, 2**17)
    if start < 0:
        return 1
    try:
        return int(PIL.Image.open(io.BytesIO(jpeg)).getexif().get(_ORIENTATION_TAG, 1))
    except (OSError, ValueError, TypeError, PIL.Image.DecompressionBombError):
        return 1


def _upright(image: Any, orientation: int) -> Any:
    if 5 <= orientation <= 8:
        image = cv2.transpose(image)
    flip = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}.get(orientation)
    return image if flip is None else cv2.flip(image, flip)
