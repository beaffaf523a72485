"""From a file's colour tags to the conversion that they call for, if any.

Nearly all ICC profiles are three curves and a matrix. Those are read here, so that sRGB is known
without loading a library and 16-bit files convert quickly. Little CMS takes the others.
"""

import struct
from functools import lru_cache
from typing import Any

import numpy as np

from skerry.errors import MediaError
from skerry.schema.media_options import MediaOptions
from skerry.worker.media import color
from skerry.worker.media.color import Cicp, Conversion, Curve, Gamma

Profile = bytes | Cicp | Gamma  # Bytes are an ICC profile.

DAMAGED = "its colour profile is damaged; to read it without, set `color: stored` under `images`"
_SPACES = {1: b"GRAY", 3: b"RGB ", 4: b"CMYK"}
_PARAMETER_COUNTS = (1, 3, 4, 5, 7)  # By the type of a parametric curve.


def preferred(icc: bytes | None, tags: Cicp | None) -> Profile | None:
    """Of a file that may have both. Beside HDR tags, a profile is only for older viewers."""
    return tags if tags and tags.transfer in (color.PQ, color.HLG) else icc or tags


def conversion(profile: Profile | None, channels: int, options: MediaOptions) -> Conversion | None:
    """None where the values stay. A profile for other channels is ignored, as viewers do."""
    if not profile or options.images.color == "stored":
        return None
    try:
        if isinstance(profile, Cicp):
            return color.from_cicp(profile)
        if isinstance(profile, Gamma):
            return color.from_gamma(profile)
        if profile[36:40] != b"acsp" or profile[16:20] != _SPACES[channels]:
            return None
        return _from_icc(profile)
    except (ValueError, LookupError, ArithmeticError, RuntimeError, struct.error):
        raise MediaError(DAMAGED) from None


@lru_cache(maxsize=16)
def _from_icc(profile: bytes) -> Conversion | None:
    space, tags = profile[16:20], {}
    for index in range(int.from_bytes(profile[128:132])):
        name, start, size = struct.unpack_from(">4sII", profile, 132 + 12 * index)
        tags[name] = memoryview(profile)[start : start + size]
    if b"cicp" in tags and tags[b"cicp"][9] in (color.PQ, color.HLG):
        return color.from_cicp(Cicp(tags[b"cicp"][8], tags[b"cicp"][9]))
    if space == b"CMYK" or profile[20:24] != b"XYZ " or not tags.keys() & {b"kTRC", b"rTRC"}:
        return _through_tables(profile)
    if space == b"GRAY":
        convert = color.from_curves([_curve(tags[b"kTRC"])] * 3)
    else:
        curves = [_curve(tags[name]) for name in (b"rTRC", b"gTRC", b"bTRC")]
        columns = [_numbers(tags[name], 8, 3) for name in (b"rXYZ", b"gXYZ", b"bXYZ")]
        if abs(np.linalg.det(columns)) < 1e-6:
            raise ValueError("its primaries span no space")
        convert = color.from_curves(curves, np.transpose(columns))
    return _through_tables(profile) if convert and b"A2B0" in tags else convert


def _numbers(tag: memoryview, start: int, count: int) -> Any:
    return np.frombuffer(tag, ">i4", count, start) / 65536


def _curve(tag: memoryview) -> Curve:
    if bytes(tag[:4]) == b"curv":
        points = np.frombuffer(tag, ">u2", int.from_bytes(tag[8:12]), 12)
        if len(points) < 2:
            return lambda v: v ** (points[0] / 256 if len(points) else 1)
        return lambda v: np.interp(v, np.linspace(0, 1, len(points)), points / 65535)
    if bytes(tag[:4]) != b"para":
        raise ValueError("a curve is of no known type")
    kind = int.from_bytes(tag[8:10])
    given = _numbers(tag, 12, _PARAMETER_COUNTS[kind]).tolist()
    g, a, b, c, d, e, f = given + [1, 1, 0, 0, 0, 0, 0][len(given) :]
    if g <= 0:
        raise ValueError("a curve does not rise")
    if kind == 2:  # Its fourth number is an offset, where later types have a slope.
        c, e = 0, c
    return lambda v: np.where(v >= d, np.maximum(a * v + b, 0) ** g + e, c * v + f)


def _through_tables(profile: bytes) -> Conversion:
    import imagecodecs

    space, srgb = profile[16:20].decode().strip().lower(), imagecodecs.cms_profile("srgb")

    def convert(image: Any) -> Any:
        return imagecodecs.cms_transform(
            image, profile, srgb, colorspace=space, outcolorspace="rgb", planar=False
        )

    convert(np.zeros({"gray": (8, 8), "rgb": (8, 8, 3), "cmyk": (8, 8, 4)}[space], np.uint8))
    return convert
