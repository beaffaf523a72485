"""What listing a job's inputs gives."""

from dataclasses import dataclass, field
from typing import Any

_IMAGES = (
    "apng avif bmp dib gif heic heif hif jfif jpe jpeg jpg mpo npy pbm pgm png pnm ppm tif tiff "
    "webp"
)
_VIDEOS = (
    "264 265 3g2 3gp asf avi dav flv h264 h265 hevc ivf m1v m2t m2ts m2v m4v mkv mov mp4 mpeg mpg "
    "mts mxf ogv ts vob webm wmv y4m"
)

IMAGE_SUFFIXES = frozenset(f".{name}" for name in _IMAGES.split())
VIDEO_SUFFIXES = frozenset(f".{name}" for name in _VIDEOS.split())
MEDIA_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES


@dataclass(frozen=True)
class Found:
    source: str
    columns: dict[str, Any] | None = None  # From a manifest's row.
    # Which version of the file it is, if listing can tell. A member has its archive's.
    fingerprint: str | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Skipped:
    source: str
    reason: str
