"""BMP and PNM, which hold one picture and no orientation."""

import io
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL.BmpImagePlugin import BmpImageFile
from PIL.PpmImagePlugin import PpmImageFile

from skerry.media_options import MediaOptions
from skerry.worker.media.images.pillow import pixels_of
from skerry.worker.media.images.pixels import check_size, finish

_GAP = rb"(?:\s|#[^\r\n]*[\r\n])+"
_PPM_HEADER = re.compile(rb"P6%b\d+%b\d+%b(\d+)\s" % (_GAP, _GAP, _GAP))


def read(data: bytes, options: MediaOptions) -> Iterator[Any]:
    image = (BmpImageFile if data.startswith(b"BM") else PpmImageFile)(io.BytesIO(data))
    check_size(*image.size, options)
    header = _PPM_HEADER.match(data)
    if header and int(header[1]) > 255:  # Pillow would keep 8 bits.
        samples = np.frombuffer(data, ">u2", image.width * image.height * 3, header.end())
        scaled = np.rint(np.minimum(samples * np.float32(65535 / int(header[1])), 65535))
        yield finish(scaled.astype(np.uint16).reshape(image.height, image.width, 3), options)
    else:
        yield finish(pixels_of(image), options)
