"""The formats that results are exported in, and how an export reaches its file or folder."""

import logging
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from skerry._internal.files import descriptor_of, replacing, replacing_folder
from skerry._internal.validation import quote, suggest
from skerry._internal.zip_streams import ends_with, unzip
from skerry.errors import UsageError, cause

# Ends an export that failed midway, and is followed by the error's code and text. A proxy that
# speaks HTTP/1.0 cannot tell a cut from an end, but no reader of JSON or CSV takes this.
BROKEN = b'\n"The export failed here, and this file is incomplete.'
LEFT_OUT = "errors.csv"  # The last member of an archive that lacks some of its items.

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Format:
    """An entry of `FORMATS`. With its writer, it is all that the API, commands and page need.

    The writer has `pieces(selection)`, which gives the bytes of the file. That of a zipped format
    has `members(selection)` in its place, which gives `zip_streams.Member`s. Either refuses a job
    that it cannot export before it gives anything. An empty piece says that work is going on.
    """

    name: str
    writer: str  # A module under `skerry`. By name, so that only its own libraries are loaded.
    media_type: str
    suffixes: tuple[str, ...]
    title: str | None = None  # In the page's menu, which leaves out a format that has none.
    use: str = ""  # A few words beside the title.
    requires: Literal["boxes", "video"] | None = None  # What the job must have.
    library: str | None = None  # A module that comes with the extra of this format's name.
    media_suffix: str | None = None  # Of its members, if a job could take them for inputs.

    @property
    def zipped(self) -> bool:
        """Whether it is many files, which travel as an archive and may be saved as a folder."""
        return self.suffixes == (".zip",)

    def check_roles(self, roles: Mapping[str, str]) -> None:
        if self.requires == "boxes" and "boxes" not in roles.values():
            raise UsageError(
                f"format: {self.name} holds boxes, and no output of this job has the role boxes. "
                "Name one in the job file, as in `roles: {NAME: boxes}`"
            )


_ZIP = "application/zip", (".zip",)
_DRAWN = "With results drawn"
FORMATS: dict[str, Format] = {
    format.name: format
    for format in (
        Format(
            "jsonl",
            "storage.export.json_lines",
            "application/x-ndjson",
            (".jsonl", ".ndjson"),
            "JSON Lines",
            "Whole rows",
        ),
        Format(
            "csv", "storage.export.spreadsheet", "text/csv", (".csv",), "CSV", "For a spreadsheet"
        ),
        Format(
            "parquet",
            "storage.export.parquet",
            "application/vnd.apache.parquet",
            (".parquet", ".pq"),
            "Parquet",
            "Typed columns",
            library="pyarrow.parquet",
        ),
        Format(
            "coco",
            "storage.export.coco",
            "application/json",
            (".json",),
            "COCO",
            "Boxes as JSON",
            requires="boxes",
        ),
        Format("yolo", "storage.export.yolo", *_ZIP, "YOLO", "Boxes as text files", "boxes"),
        Format("images", "scheduler.exports.images", *_ZIP, "Images", _DRAWN, media_suffix=".jpg"),
        Format(
            "video", "scheduler.exports.videos", "video/mp4", (".mp4",), "Video", _DRAWN, "video"
        ),
        Format("videos", "scheduler.exports.videos", *_ZIP, media_suffix=".mp4"),
    )
}


@dataclass(frozen=True)
class Destination:
    path: Path
    format: Format

    @classmethod
    def checked(cls, path: str | os.PathLike[str], format: str | None = None) -> Self:
        """Refuse before a job runs what could not be written after it."""
        destination = cls(Path(path), _format_for(Path(path), format))
        try:
            problem = destination._problem()
        except (OSError, ValueError) as error:
            problem = cause(error)
        if problem:
            raise UsageError(f"cannot write {path}: {problem}")
        return destination

    @property
    def is_folder(self) -> bool:
        return (
            self.format.zipped and self.path.suffix.lower() != ".zip" and not _is_stream(self.path)
        )

    def _problem(self) -> str | None:
        if (descriptor := descriptor_of(self.path)) is not None:
            os.write(descriptor, b"")  # It fails unless that is open for writing.
        if _is_stream(self.path):
            return None
        path = self.path.resolve()
        if not self.is_folder:
            if path.is_dir():
                return "it is a folder"
        elif path.exists() and not path.is_dir():
            return f"it is a file, and {self.format.name} needs a folder or a name ending in .zip"
        elif path.exists() and any(path.iterdir()):
            return "the folder is not empty. Remove it, or name a new one"
        elif path == Path.cwd() or path.is_mount():
            return "this folder cannot be replaced by the finished one. Name a new one inside it"
        if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
            return f"{path.parent} is not a folder that is writable"
        return None

    def save(self, pieces: Iterable[bytes]) -> None:
        """The name is taken only once the last piece is on the disk."""
        try:
            if self.is_folder:
                with replacing_folder(self.path) as folder:
                    unzip(pieces, folder)
            else:
                with replacing(self.path) as file:
                    file.writelines(pieces)
        except BrokenPipeError:  # A reader such as `head` has had enough.
            return
        except OSError as error:
            raise UsageError(f"cannot write {self.path}: {cause(error)}") from None
        if self._lacks_items():
            log.warning("Some items are not in %s. Its %s says why.", self.path, LEFT_OUT)

    def _lacks_items(self) -> bool:
        if self.is_folder:
            return (self.path / LEFT_OUT).exists()
        return self.format.zipped and not _is_stream(self.path) and ends_with(self.path, LEFT_OUT)


def _is_stream(path: Path) -> bool:
    """`os.path` says no to a name that is too long, where `Path` raises."""
    if not os.path.exists(path):  # noqa: PTH110
        return False
    return descriptor_of(path) is not None or path.is_fifo() or path.is_char_device()


def _format_for(path: Path, name: str | None) -> Format:
    suffix = path.suffix.lower()
    fitting = [format for format in FORMATS.values() if suffix in format.suffixes]
    if name == "video" and suffix in ("", ".zip") and not _is_stream(path):
        name = "videos"
    if name is not None:
        if name not in FORMATS:
            raise UsageError(f"format: there is none named {quote(name)}{suggest(name, FORMATS)}")
        if fitting and FORMATS[name] not in fitting and (name, suffix) != ("jsonl", ".json"):
            wanted = FORMATS[name].suffixes[0] + " or be a folder's" * FORMATS[name].zipped
            raise UsageError(f"cannot write {path} as {name}: the name should end in {wanted}")
        return FORMATS[name]
    if not suffix and _is_stream(path):
        return FORMATS["jsonl"]
    telling = [f.suffixes[0] for f in FORMATS.values() if f.suffixes[0] not in (".json", ".zip")]
    endings = f"{', '.join(telling[:-1])} or {telling[-1]}"
    if suffix == ".json":  # Many who ask for it want the rows, and not COCO.
        problem = "say --format coco, or end the name in .jsonl for the rows"
    elif len(fitting) == 1:
        return fitting[0]
    elif fitting or not suffix:
        many = " or ".join(name for name, format in FORMATS.items() if format.zipped)
        problem = f"a folder or a .zip needs --format {many}"
        problem += "" if fitting else f". A file's name must end in {endings}"
    else:
        problem = f"the name must end in {endings}, unless --format is given"
    raise UsageError(f"cannot write {path}: {problem}")
