"""Converts colours to sRGB, from a space that is given by its curves and its primaries."""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import cv2
import numpy as np

# From grey or RGB of 8 or 16 bits to sRGB of the same type.
Conversion = Callable[[Any], Any]
# From stored levels between 0 and 1 to light, of which 1 is the white of paper.
Curve = Callable[[Any], Any]
# The x and y of white, red, green and blue.
Chromaticities = tuple[float, ...]

PQ, HLG = 16, 18
_D65, _C = (0.3127, 0.3290), (0.310, 0.316)
_D50 = np.array([0.9642, 1, 0.8249])  # The white of ICC's XYZ.
SRGB_PRIMARIES = (*_D65, 0.64, 0.33, 0.30, 0.60, 0.15, 0.06)
_PRIMARIES = {
    4: (*_C, 0.67, 0.33, 0.21, 0.71, 0.14, 0.08),
    5: (*_D65, 0.64, 0.33, 0.29, 0.60, 0.15, 0.06),
    6: (*_D65, 0.630, 0.340, 0.310, 0.595, 0.155, 0.070),
    7: (*_D65, 0.630, 0.340, 0.310, 0.595, 0.155, 0.070),
    8: (*_C, 0.681, 0.319, 0.243, 0.692, 0.145, 0.049),
    9: (*_D65, 0.708, 0.292, 0.170, 0.797, 0.131, 0.046),
    10: (1 / 3, 1 / 3, 1, 0, 0, 1, 0, 0),
    11: (0.314, 0.351, 0.680, 0.320, 0.265, 0.690, 0.150, 0.060),
    12: (*_D65, 0.680, 0.320, 0.265, 0.690, 0.150, 0.060),
    22: (*_D65, 0.630, 0.340, 0.295, 0.605, 0.155, 0.077),
}
_GAMMAS = {4: 2.2, 5: 2.8, 8: 1.0, 17: 2.6}
_BRADFORD = np.array(
    [[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]]
)
_LUMINANCE = np.array([[0.2126, 0.7152, 0.0722]])
_WHITE_NITS, _HLG_PEAK_NITS = 203, 1000  # As in ITU-R BT.2408.
_KNEE = 0.8  # HDR light above it is compressed into what is left below white.
_STRIP_PIXELS = 2**15  # Their floats stay in the cache.


class Cicp(NamedTuple):
    """The codes of ITU-T H.273, as `nclx` boxes and `cICP` chunks hold them."""

    primaries: int
    transfer: int
    full_range: bool = True


class Gamma(NamedTuple):
    """A power curve, or sRGB's for None."""

    exponent: float | None
    chromaticities: Chromaticities = SRGB_PRIMARIES


ADOBE_RGB = Gamma(563 / 256, (*_D65, 0.64, 0.33, 0.21, 0.71, 0.15, 0.06))


@lru_cache(maxsize=16)
def from_cicp(tags: Cicp) -> Conversion | None:
    """Viewers show BT.709's curve, and one that is not stated, as sRGB's."""
    decode = {PQ: _pq, HLG: _hlg}.get(tags.transfer) or _power(_GAMMAS.get(tags.transfer))

    def curve(level: Any) -> Any:
        return decode(level if tags.full_range else np.clip((level * 255 - 16) / 219, 0, 1))

    to_xyz = _to_xyz(_PRIMARIES.get(tags.primaries, SRGB_PRIMARIES))
    return from_curves([curve] * 3, to_xyz, tags.transfer if tags.transfer in (PQ, HLG) else None)


@lru_cache(maxsize=16)
def from_gamma(tags: Gamma) -> Conversion | None:
    return from_curves([_power(tags.exponent)] * 3, _to_xyz(tags.chromaticities))


def from_curves(
    curves: Sequence[Curve], to_xyz: Any = None, hdr: int | None = None
) -> Conversion | None:
    """None for what is sRGB already, within the rounding that tells its many profiles apart."""
    matrix = np.eye(3) if to_xyz is None else np.linalg.solve(_to_xyz(SRGB_PRIMARIES), to_xyz)
    if np.allclose(matrix, np.eye(3), atol=0.003):
        matrix, levels = np.eye(3), np.linspace(0, 1, 256)
        if all(np.allclose(_encode(curve(levels)), levels, atol=1 / 255) for curve in curves):
            return None

    @cache
    def table(top: int) -> Any:
        levels = np.linspace(0, 1, top + 1)
        return np.dstack([curve(levels) for curve in curves]).astype(np.float32)

    def convert(image: Any) -> Any:
        top = np.iinfo(image.dtype).max
        if image.ndim == 2:
            ramp = np.arange(top + 1, dtype=image.dtype).repeat(3).reshape(1, -1, 3)
            return convert(ramp)[0, :, 1][image]
        result = np.empty(image.shape, image.dtype)
        rows = max(1, _STRIP_PIXELS // image.shape[1])
        for row in range(0, len(image), rows):
            light = cv2.transform(_look_up(image[row : row + rows], table(top)), matrix)
            result[row : row + rows] = _quantize(_tone_map(light, hdr) if hdr else light, top)
        return result

    return convert


def _look_up(image: Any, table: Any) -> Any:
    if image.dtype == np.uint8:
        return cv2.LUT(np.ascontiguousarray(image), table)
    return np.dstack([table[0, :, channel][image[..., channel]] for channel in range(3)])


def _quantize(light: Any, top: int) -> Any:
    if top > 255:
        return np.rint(_encode(light) * top)
    return _srgb_bytes().take((np.clip(light, 0, 1) * 65535).astype(np.uint16))


@cache
def _srgb_bytes() -> Any:
    return np.rint(_encode(np.linspace(0, 1, 2**16)) * 255).astype(np.uint8)


def _tone_map(light: Any, transfer: int) -> Any:
    """All three channels are scaled alike, so that highlights keep their hue."""
    if transfer == HLG:  # It stores the scene's light, which a display shows with more contrast.
        luminance = np.maximum(cv2.transform(light, _LUMINANCE), 0)[..., None]
        light = light * luminance**0.2 * (_HLG_PEAK_NITS / _WHITE_NITS)
    peak = np.maximum(np.maximum(light[..., 0], light[..., 1]), np.maximum(light[..., 2], _KNEE))
    over = peak - _KNEE
    return light * ((_KNEE + (1 - _KNEE) * over / (over + 1 - _KNEE)) / peak)[..., None]


def _to_xyz(chromaticities: Chromaticities) -> Any:
    """The matrix from linear RGB to XYZ, with white moved to D50."""
    x, y = np.reshape(chromaticities, (4, 2)).T
    points = np.array([x, y, 1 - x - y])
    white, primaries = points[:, 0] / y[0], points[:, 1:]
    gains = np.diag(_BRADFORD @ _D50 / (_BRADFORD @ white))
    adapt = np.linalg.solve(_BRADFORD, gains @ _BRADFORD)
    return adapt @ (primaries * np.linalg.solve(primaries, white))


def _encode(light: Any) -> Any:
    light = np.clip(light, 0, 1)
    return np.where(light <= 0.0031308, light * 12.92, 1.055 * light ** (1 / 2.4) - 0.055)


def _power(exponent: float | None) -> Curve:
    if exponent is None:
        return lambda v: np.where(v <= 0.04045, v / 12.92, ((v + 0.055) / 1.055) ** 2.4)
    return lambda v: v**exponent


def _pq(level: Any) -> Any:
    root = level ** (32 / 2523)
    ratio = np.maximum(root - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * root)
    return ratio ** (8192 / 1305) * (10_000 / _WHITE_NITS)


def _hlg(level: Any) -> Any:
    bright = (np.exp((level - 0.55991073) / 0.17883277) + 0.28466892) / 12
    return np.where(level <= 0.5, level**2 / 3, bright)
