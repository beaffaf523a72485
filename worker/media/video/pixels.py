"""A decoded frame as upright pixels in the right colours."""

from typing import Any

import cv2
import numpy as np
from av.video.frame import VideoFrame
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter
from numpy.typing import NDArray

from skerry.schema.media_options import ImageOptions
from skerry.worker.graph.backend import VideoFormat
from skerry.worker.graph.ir.data import TURNS
from skerry.worker.graph.ir.frames import Frame
from skerry.worker.media.color import HLG, PQ, Cicp, Conversion, from_cicp

_UNTAGGED, _BT2020 = 2, 9  # Codes of ITU-T H.273.
_WIDE_PRIMARIES = (_BT2020, 11, 12)  # And both kinds of P3.
PLAIN_FORMATS = ("yuv420p", "yuvj420p")
# How much red and blue count in luma, by the code of the matrix.
_BT601, _BT709 = (0.299, 0.114), (0.2126, 0.0722)
_SHARES = {1: _BT709, _UNTAGGED: _BT601, 5: _BT601, 6: _BT601, _BT2020: (0.2627, 0.0593)}


class Converter:
    """Keeps FFmpeg's tables from one frame to the next."""

    def __init__(self) -> None:
        self._reformatter = VideoReformatter()

    def image(self, frame: VideoFrame, options: ImageOptions) -> NDArray[Any]:
        to_srgb = _conversion(frame, options)
        alpha = options.alpha or _needs_white(frame, options)
        deep = frame.format.components[0].bits > 8 and (options.depth == 16 or bool(to_srgb))
        format = ("bgr48le", "bgra64le") if deep else ("bgr24", "bgra")
        converted = self._reformat(frame, format[alpha])
        image = pixels = _plane(converted, 0, 4 if alpha else 3, "<u2" if deep else "u1")
        if to_srgb:
            image = np.dstack([to_srgb(image[..., 2::-1])[..., ::-1], image[..., 3:]])
        if alpha and not options.alpha:
            image = _on_white(image)
        if deep and options.depth == 8:
            image = cv2.convertScaleAbs(image, alpha=1 / 257)
        if options.gray:
            image = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        image = _upright(image, frame, shared=converted is frame and image is pixels)
        return image.astype(np.uint16) * 257 if options.depth == 16 and not deep else image

    def frame(self, frame: VideoFrame, options: ImageOptions) -> Frame:
        odd = frame.width % 2 or frame.height % 2
        if odd or _conversion(frame, options) or _needs_white(frame, options):
            shown = ImageOptions(color=options.color, background=options.background)
            image = self.image(frame, shown)
            if odd:
                return Frame("BGR", [image])
            frame = VideoFrame.from_ndarray(image, "bgr24")
        nv12 = self._reformat(
            frame, "nv12", dst_colorspace=Colorspace.ITU601, dst_color_range=ColorRange.MPEG
        )
        planes = _plane(nv12, 0, 1, "u1")[..., 0], _plane(nv12, 1, 2, "u1")
        return Frame("NV12", [_upright(plane, frame, shared=nv12 is frame) for plane in planes])

    def _reformat(self, frame: VideoFrame, format: str, **how: Any) -> VideoFrame:
        if (matrix := _matrix(frame)) != frame.colorspace:
            how["src_colorspace"] = matrix
        return self._reformatter.reformat(frame, format=format, threads=1, **how)


def plain_format(frame: VideoFrame, codec: str, options: ImageOptions) -> VideoFormat | None:
    """How to make of such frames what `Converter.image` does, if a matrix and a turn will do."""
    shares, size = _SHARES.get(_matrix(frame)), (frame.width, frame.height)
    is_plain = frame.format.name in PLAIN_FORMATS and not frame.interlaced_frame
    if not (is_plain and shares) or size[0] % 2 or size[1] % 2 or _conversion(frame, options):
        return None
    is_full = frame.color_range == ColorRange.JPEG or frame.format.name == "yuvj420p"
    luma, chroma = (1, 1) if is_full else (255 / 219, 255 / 224)
    (red, blue), green = shares, 1 - sum(shares)
    blue_u, red_v = 2 * (1 - blue) * chroma, 2 * (1 - red) * chroma
    factors = luma, blue_u, -blue_u * blue / green, -red_v * red / green, red_v
    orientation = next(number for number, turn in TURNS.items() if turn == _turn(frame))
    matrix = 0 if is_full else 16, *(round(factor * 2**13) for factor in factors)
    return VideoFormat(codec, size, orientation, matrix)


def _matrix(frame: VideoFrame) -> int:
    if frame.colorspace == _UNTAGGED and not frame.format.is_rgb:  # As players take it.
        short, long = sorted((frame.width, frame.height))
        if _primaries(frame) == _BT2020:
            return _BT2020
        if long >= 1280 or short >= 720:
            return Colorspace.ITU709
    return frame.colorspace


def _primaries(frame: VideoFrame) -> int:
    untagged_hdr = frame.color_primaries == _UNTAGGED and frame.color_trc in (PQ, HLG)
    return _BT2020 if untagged_hdr else frame.color_primaries


def _conversion(frame: VideoFrame, options: ImageOptions) -> Conversion | None:
    """Players show the primaries and curves of ordinary television as they do sRGB's."""
    hdr = frame.color_trc in (PQ, HLG)
    if options.color == "stored" or not (hdr or frame.color_primaries in _WIDE_PRIMARIES):
        return None
    return from_cicp(Cicp(_primaries(frame), frame.color_trc))


def _needs_white(frame: VideoFrame, options: ImageOptions) -> bool:
    format = frame.format
    return options.background == "white" and format.components[-1].is_alpha


def _on_white(bgra: NDArray[Any]) -> NDArray[Any]:
    cover = bgra[..., 3:].repeat(3, axis=2)
    return np.invert(cv2.multiply(~bgra[..., :3], cover, scale=1 / np.iinfo(bgra.dtype).max))


def _plane(frame: VideoFrame, number: int, channels: int, dtype: str) -> NDArray[Any]:
    plane, size = frame.planes[number], np.dtype(dtype).itemsize
    shape, strides = (plane.height, plane.width, channels), (plane.line_size, channels * size, size)
    return np.ndarray(shape, dtype, memoryview(plane), strides=strides)


def _turn(frame: VideoFrame) -> tuple[bool, bool, bool]:
    """What the display matrix says, in the terms of `TURNS`."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    a, b, _, c, d = (1, 0, 0, 0, 1) if matrix is None else np.frombuffer(matrix, "i4")[:5].tolist()
    return (True, b < 0, c < 0) if abs(b) > abs(a) else (False, d < 0, a < 0)


def _upright(pixels: NDArray[Any], frame: VideoFrame, *, shared: bool) -> NDArray[Any]:
    """Turned and mirrored. `shared` pixels are the decoder's own."""
    turned, upwards, leftwards = _turn(frame)
    if turned:
        pixels = cv2.transpose(pixels)
    if upwards or leftwards:
        return cv2.flip(pixels, -1 if upwards and leftwards else int(leftwards))
    return pixels.copy() if shared and not turned else np.ascontiguousarray(pixels)
