"""A decoded frame as upright pixels in the right colours."""

from typing import Any

import cv2
import numpy as np
from av.video.frame import VideoFrame
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter
from numpy.typing import NDArray

from skerry.media_options import ImageOptions
from skerry.worker.graph.frames import Frame

_UNTAGGED = 2


class Converter:
    """Keeps FFmpeg's tables from one frame to the next."""

    def __init__(self) -> None:
        self._reformatter = VideoReformatter()

    def image(self, frame: VideoFrame, options: ImageOptions) -> NDArray[Any]:
        deep = options.depth == 16 and frame.format.components[0].bits > 8
        format = ("bgr48le", "bgra64le") if deep else ("bgr24", "bgra")
        converted = self._reformat(frame, format[options.alpha])
        image = _plane(converted, 0, 4 if options.alpha else 3, "<u2" if deep else "u1")
        if options.gray:
            image = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        image = _upright(image, frame, shared=converted is frame and not options.gray)
        return image.astype(np.uint16) * 257 if options.depth == 16 and not deep else image

    def frame(self, frame: VideoFrame) -> Frame:
        if frame.width % 2 or frame.height % 2:
            return Frame("BGR", [self.image(frame, ImageOptions())])
        nv12 = self._reformat(
            frame, "nv12", dst_colorspace=Colorspace.ITU601, dst_color_range=ColorRange.MPEG
        )
        planes = _plane(nv12, 0, 1, "u1")[..., 0], _plane(nv12, 1, 2, "u1")
        return Frame("NV12", [_upright(plane, frame, shared=nv12 is frame) for plane in planes])

    def _reformat(self, frame: VideoFrame, format: str, **how: Any) -> VideoFrame:
        short, long = sorted((frame.width, frame.height))
        high_definition = long >= 1280 or short >= 720
        if frame.colorspace == _UNTAGGED and high_definition and not frame.format.is_rgb:
            how["src_colorspace"] = Colorspace.ITU709  # As players take it.
        return self._reformatter.reformat(frame, format=format, threads=1, **how)


def _plane(frame: VideoFrame, number: int, channels: int, dtype: str) -> NDArray[Any]:
    plane, size = frame.planes[number], np.dtype(dtype).itemsize
    shape, strides = (plane.height, plane.width, channels), (plane.line_size, channels * size, size)
    return np.ndarray(shape, dtype, memoryview(plane), strides=strides)


def _upright(pixels: NDArray[Any], frame: VideoFrame, *, shared: bool) -> NDArray[Any]:
    """Turned and mirrored as the display matrix says. `shared` pixels are the decoder's own."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    a, b, _, c, d = (1, 0, 0, 0, 1) if matrix is None else np.frombuffer(matrix, "i4")[:5].tolist()
    turned = abs(b) > abs(a)
    if turned:
        pixels, a, d = cv2.transpose(pixels), c, b
    if a < 0 or d < 0:
        return cv2.flip(pixels, -1 if a < 0 and d < 0 else int(a < 0))
    return pixels.copy() if shared and not turned else np.ascontiguousarray(pixels)
