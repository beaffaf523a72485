"""What listing a job's inputs gives."""

import posixpath
from dataclasses import dataclass, field
from typing import Any

from skerry._internal.table_files import PARQUET_SUFFIXES

_IMAGES = (
    "apng avif bmp btf dib gif heic heif hif jfif jpe jpeg jpg jxl mpo npy pbm pgm png pnm ppm tf8 "
    "tif tiff webp"
)
_VIDEOS = (
    "264 265 3g2 3gp asf avi dav flv h264 h265 hevc ivf m1v m2t m2ts m2v m4v mkv mov mp4 mpeg mpg "
    "mts mxf ogv ts vob webm wmv y4m"
)
_CAMERA_RAW = (
    "3fr arw cr2 cr3 crw dng erf iiq kdc mef mos mrw nef nrw orf pef raf raw rw2 rwl sr2 srf srw "
    "x3f"
)
# Thumbnails, bins and snapshots. Their kin whose names start with a dot need no mention.
_SYSTEM_FOLDERS = frozenset(
    name.casefold()
    for name in (
        *("@eaDir", "@tmp", "@sharebin", "@sharesnap", "#recycle", "#snapshot"),  # Synology
        *("@Recycle", "@Recently-Snapshot", "@__thumb", "@Transcode"),  # QNAP
        "~snapshot",  # NetApp
        *("$RECYCLE.BIN", "RECYCLER", "System Volume Information"),  # Windows
        *("__MACOSX", "Network Trash Folder", "lost+found"),
    )
)

_RAW_SUFFIXES = frozenset(f".{name}" for name in _CAMERA_RAW.split())
_JPEG_2000_SUFFIXES = frozenset({".j2c", ".j2k", ".jp2", ".jpc", ".jpf", ".jph", ".jpx"})
IMAGE_SUFFIXES = frozenset(f".{name}" for name in _IMAGES.split())
VIDEO_SUFFIXES = frozenset(f".{name}" for name in _VIDEOS.split())
MEDIA_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES


@dataclass(frozen=True)
class Found:
    source: str
    columns: dict[str, Any] | None = None  # From a manifest or a shard. See `source_columns`.
    # Which version of the file it is, if listing can tell. A member has its archive's.
    fingerprint: str | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Skipped:
    source: str
    reason: str


def is_media(name: str) -> bool:
    return posixpath.splitext(name)[1].lower() in MEDIA_SUFFIXES


def why_not_media(name: str) -> str | None:
    if (suffix := posixpath.splitext(name)[1].lower()) in MEDIA_SUFFIXES:
        return None
    if suffix in _RAW_SUFFIXES:
        return "it is a camera's raw file; develop it to JPEG or TIFF first"
    if suffix in _JPEG_2000_SUFFIXES:
        return "it is JPEG 2000, which Skerry does not read; convert it to PNG or TIFF first"
    if suffix in PARQUET_SUFFIXES:
        return "it is a table, which is read only if it is named, or matched by *.parquet"
    return "its extension is not an image's or a video's"


def why_hidden(name: str) -> str | None:
    """Why a file or folder of this name is passed over, unless it is asked for by name."""
    if name.startswith(".") and name != ".":  # A bucket's key may hold `/./`.
        return "its name starts with a dot"
    if name.casefold() in _SYSTEM_FOLDERS:
        return "it holds a NAS's or a system's own thumbnails, bin or snapshots"
    return None
