"""The formats of exports, and how one reaches its file, folder or bucket."""

import csv
import logging
import os
import secrets
import tempfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Any, Literal, Self

from skerry._internal.files import descriptor_of, remove_drafts, replacing, replacing_folder
from skerry._internal.validation import quote, suggest
from skerry._internal.zip_streams import Tail, unzip
from skerry.access.urls import BUCKETS, fault, filesystem, is_remote, redacted, retried, scheme_of
from skerry.errors import IncompleteExportError, UnavailableError, UsageError, cause

# Ends an export that failed midway, and is followed by the error's code and text. A proxy that
# speaks HTTP/1.0 cannot tell a cut from an end, but no reader of JSON or CSV takes this.
BROKEN = b'\n"The export failed here, and this file is incomplete.'
LEFT_OUT = "errors.csv"  # The last member of an archive that lacks some of its items.
PARTITION_STEM = "results"  # Of the one file in a folder that a job exports to.
MARKER = ".skerry-export"  # In a folder of many files that a later job may replace.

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
    requires: Literal["boxes", "tracks", "video", "picture"] | None = None  # Of the job.
    library: str | None = None  # A module that comes with the extra of this format's name.
    media_suffix: str | None = None  # Of its members, or * for any, if they could be inputs.
    must_be_whole: bool = False  # Whether it is an error that some items are left out.
    several: str | None = None  # If it holds one source, the format with a file for each.

    @property
    def zipped(self) -> bool:
        """Whether it is many files, which travel as an archive and may be saved as a folder."""
        return self.suffixes == (".zip",)

    def check(self, roles: Mapping[str, str]) -> None:
        """Refuse what can be refused without a look at the rows."""
        self.check_roles(roles)
        if self.library:
            try:
                import_module(self.library)
            except ImportError:
                raise UnavailableError(
                    f"{self.title} needs {self.library.partition('.')[0]} where the export is "
                    f"made, which is on the service if there is one: "
                    f"pip install 'skerry[{self.name}]'"
                ) from None

    def check_roles(self, roles: Mapping[str, str]) -> None:
        if self.requires == "boxes" and "boxes" not in roles.values():
            raise UsageError(
                f"format: {self.name} holds boxes, and no output of this job has the role boxes. "
                "Name one in the job file, as in `roles: {NAME: boxes}`"
            )
        if self.requires == "tracks" and not {"boxes", "tracks"} <= set(roles.values()):
            raise UsageError(
                f"format: {self.name} holds tracked boxes, and this job has none. Run the task "
                "track, or make the boxes and the result of ops.track outputs of the graph"
            )
        if self.requires == "picture" and "picture" not in roles.values():
            raise UsageError(
                f"format: {self.name} holds new versions of the sources, and no output of this job "
                "has the role picture. Run the task blur, or name an image in the job file, as in "
                "`roles: {NAME: picture}`"
            )


_ZIP = "application/zip", (".zip",)
_MEDIA: dict[str, Any] = {"requires": "picture", "media_suffix": "*", "must_be_whole": True}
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
            "video",
            "scheduler.exports.videos",
            "video/mp4",
            (".mp4",),
            "Video",
            _DRAWN,
            "video",
            several="videos",
        ),
        Format("videos", "scheduler.exports.videos", *_ZIP, media_suffix=".mp4"),
        Format(
            "mot",
            "storage.export.mot",
            "text/plain",
            (".txt",),
            "MOT",
            "Tracks as text",
            "tracks",
            several="mot-files",
        ),
        Format("mot-files", "storage.export.mot", *_ZIP, requires="tracks"),
        Format("media", "scheduler.exports.media", *_ZIP, "Media", "The new files", **_MEDIA),
        Format("media-with-metadata", "scheduler.exports.media_with_metadata", *_ZIP, **_MEDIA),
    )
}


@dataclass(frozen=True)
class Destination:
    path: Path | str  # Text is the URL of an object in a bucket.
    format: Format
    is_partition: bool = False  # Whether it is a job's `export`, which later jobs replace.

    @classmethod
    def checked(cls, path: str | os.PathLike[str], format: str | None = None) -> Self:
        """Refuse before a job runs what could not be written after it."""
        place = cls.parse(os.fspath(path))
        destination = cls(place, _format_for(place, format))
        if isinstance(place, str) and (place.endswith("/") or not _suffix(place)):
            destination = cls.partition(place.rstrip("/"), destination.format.name)
        destination.check()
        return destination

    @classmethod
    def partition(cls, to: str, name: str | None) -> Self:
        """A folder gets one file, which is replaced in one step.

        So many files are one archive in a bucket, which has no other way to replace them at once.
        """
        format = partition_format(to, name)
        if not _names_a_file(to, name) and (is_remote(to) or not format.zipped):
            to = f"{to}/{PARTITION_STEM}{format.suffixes[0]}"
        return cls(cls.parse(to), format, is_partition=True)

    @staticmethod
    def parse(location: str) -> Path | str:
        return location if is_remote(location) else Path(location.removeprefix("file://"))

    @property
    def local(self) -> Path | None:
        return self.path if isinstance(self.path, Path) else None

    @property
    def is_folder(self) -> bool:
        if not (self.format.zipped and (path := self.local)):
            return False
        return path.suffix.lower() != ".zip" and not _is_stream(path)

    def check(self) -> None:
        try:
            problem = self._problem(self.local) if self.local else _bucket_problem(str(self.path))
        except (OSError, ValueError) as error:
            problem = cause(error)
        if problem:
            raise self._refusal(problem)

    def _refusal(self, problem: str) -> UsageError:
        return UsageError(f"cannot write {redacted(str(self.path))}: {problem}")

    def _problem(self, given: Path) -> str | None:
        if (descriptor := descriptor_of(given)) is not None:
            os.write(descriptor, b"")  # It fails unless that is open for writing.
        if _is_stream(given):
            return "it is a pipe or a device" if self.is_partition else None
        path = given.resolve()
        if not self.is_folder:
            if path.is_dir():
                return "it is a folder"
        elif path.exists() and not path.is_dir():
            return f"it is a file, and {self.format.name} needs a folder or a name ending in .zip"
        elif path.exists() and any(path.iterdir()) and not self._is_earlier_export(path):
            return "the folder is not empty. Remove it, or name a new one"
        elif path == Path.cwd() or path.is_mount():
            return "this folder cannot be replaced by the finished one. Name a new one inside it"
        nearest = next(folder for folder in path.parents if folder.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            return f"{nearest} is not a folder that is writable"
        with tempfile.TemporaryFile(dir=nearest):  # Only a try tells, for root or on a share.
            return None

    def _is_earlier_export(self, folder: Path) -> bool:
        return self.is_partition and (folder / MARKER).exists()

    def save(self, pieces: Iterable[bytes], ready: Callable[[], None] = lambda: None) -> None:
        """The name is taken only once the last piece is written, and `ready` has not raised.

        Raises:
            IncompleteExportError: It is written, but lacks items that its format must have.
        """
        tail = Tail(pieces)
        try:
            if (path := self.local) is None:
                self._upload(tail, ready)
            else:
                self._write(path, tail, ready)
        except BrokenPipeError:  # A reader such as `head` has had enough.
            if self.is_partition:
                raise
            return
        except OSError as error:
            raise self._refusal(cause(error)) from None
        if not (self.format.zipped and tail.is_named(LEFT_OUT)):
            return
        place = redacted(str(self.path))
        if self.format.must_be_whole:
            raise IncompleteExportError(
                f"{place} is written, but not whole. What was not processed is left out, and its "
                f"{LEFT_OUT} lists that{self._first_lacks()}"
            )
        log.warning("Some items are not in %s. Its %s says why.", place, LEFT_OUT)

    def _write(self, path: Path, pieces: Iterable[bytes], ready: Callable[[], None]) -> None:
        if not _is_stream(path):
            path.resolve().parent.mkdir(parents=True, exist_ok=True)
        if self.is_partition:
            self.check()
            remove_drafts(path)
        if not self.is_folder:
            with replacing(path) as file:
                file.writelines(pieces)
                ready()
            return
        with replacing_folder(path, full=self._is_earlier_export(path)) as folder:
            unzip(pieces, folder)
            if self.is_partition:
                (folder / MARKER).write_text("The next export here replaces this whole folder.\n")
            ready()

    def _upload(self, pieces: Iterable[bytes], ready: Callable[[], None]) -> None:
        """From a file, so that a transfer can start again. An object only ever appears whole."""
        store, key = filesystem(str(self.path))
        with tempfile.NamedTemporaryFile() as spool:
            spool.writelines(pieces)
            spool.flush()
            ready()
            self._ask(lambda: store.put_file(spool.name, key))

    def remove(self) -> None:
        """Take an earlier export away, in one step."""
        if (path := self.local) is None:
            store, key = filesystem(str(self.path))
            self._ask(lambda: store.rm_file(key), missing_ok=True)
        elif not path.is_dir():
            path.unlink(missing_ok=True)
        elif self._is_earlier_export(path):
            with replacing_folder(path, full=True):
                pass

    def _ask(self, call: Callable[[], object], *, missing_ok: bool = False) -> None:
        try:
            retried(call)
        except Exception as error:  # The libraries of buckets share no base class.
            if not (missing_ok and isinstance(error, FileNotFoundError)):
                raise self._refusal(fault(error)) from None

    def _first_lacks(self) -> str:
        if not self.is_folder:
            return ""
        with Path(self.path, LEFT_OUT).open(encoding="utf-8-sig", newline="") as file:
            lacks = [(row["source"], row["error"]) for row in islice(csv.DictReader(file), 4)]
        lines = [why if source in why else f"{source}: {why}" for source, why in lacks[:3]]
        return ":\n  " + "\n  ".join(lines + ["and more"] * (len(lacks) > 3))


def _bucket_problem(url: str) -> str | None:
    """Only a write tells whether one is allowed. Readers of tables pass over a name like this."""
    if scheme_of(url) not in BUCKETS:
        return "a URL must start with s3:// or gs://"
    bucket, *names = url.partition("://")[2].split("/")
    if not (bucket and names) or {"", ".", ".."} & set(names) or "?" in url or "@" in bucket:
        return "write it as s3://BUCKET/FOLDER/NAME, with no query, password, . or .."
    store, key = filesystem(url)
    probe = f"{key.rpartition('/')[0]}/.{secrets.token_hex(8)}.part"
    try:
        retried(lambda: store.pipe_file(probe, b""))
    except Exception as error:
        return fault(error)
    with suppress(Exception):  # The right to write may come without the right to delete.
        store.rm_file(probe)
    return None


def _suffix(location: Path | str) -> str:
    return Path(location).suffix.lower()


def _fitting(suffix: str, name: str | None) -> list[Format]:
    """Any text may end in .txt, so that says nothing unless its format is the one that is named."""
    formats = [format for format in FORMATS.values() if suffix in format.suffixes]
    return [format for format in formats if suffix != ".txt" or format.name == name]


def _names_a_file(to: str, name: str | None) -> bool:
    is_bucket = is_remote(to) and to.count("/") == 2
    return not is_bucket and bool(_fitting(_suffix(to), name))


def partition_format(to: str, name: str | None) -> Format:
    """That of a job's `export`, whose `to` is a folder unless it ends as a format's files do."""
    if _names_a_file(to, name):
        return _format_for(to, name)
    format = FORMATS[name or "jsonl"]
    return FORMATS[format.several or format.name]


def _is_stream(path: Path | str) -> bool:
    """`os.path` says no to a name that is too long, where `Path` raises."""
    if isinstance(path, str) or not os.path.exists(path):  # noqa: PTH110
        return False
    return descriptor_of(path) is not None or path.is_fifo() or path.is_char_device()


def _format_for(path: Path | str, name: str | None) -> Format:
    suffix = _suffix(path)
    path = redacted(path) if isinstance(path, str) else path
    fitting = _fitting(suffix, name)
    if name in FORMATS and suffix in ("", ".zip") and not _is_stream(path):
        name = FORMATS[name].several or name
    if name is not None:
        if name not in FORMATS:
            raise UsageError(f"format: there is none named {quote(name)}{suggest(name, FORMATS)}")
        if fitting and FORMATS[name] not in fitting and (name, suffix) != ("jsonl", ".json"):
            wanted = FORMATS[name].suffixes[0] + " or be a folder's" * FORMATS[name].zipped
            raise UsageError(f"cannot write {path} as {name}: the name should end in {wanted}")
        return FORMATS[name]
    if not suffix and _is_stream(path):
        return FORMATS["jsonl"]
    vague = (".json", ".txt", ".zip")
    telling = [f.suffixes[0] for f in FORMATS.values() if f.suffixes[0] not in vague]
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
