"""Where a truth's files are: on disk within the access policy, in a .zip, or behind a URL."""

import os
import posixpath
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from typing import IO, BinaryIO, cast
from urllib.parse import unquote, urlsplit

from skerry._internal.text_files import TextFile, without_stray_bytes
from skerry.access import policy
from skerry.access.urls import is_remote, is_web, redacted
from skerry.errors import MediaError, UsageError, cause

Opener = Callable[[str], AbstractContextManager[BinaryIO]]

LARGEST = 1 << 30  # Characters of one file. COCO's training set has under half as many.
_UNREADABLE = (OSError, MediaError, UnicodeError, zipfile.BadZipFile, zlib.error, RuntimeError)


class Files:
    """Those of this machine. What the policy does not allow counts as absent, until it is read."""

    def __init__(self, opener: Opener) -> None:
        self._opener = opener

    def is_file(self, path: str) -> bool:
        return policy.exists(path) and os.path.isfile(path)  # noqa: PTH113 - Path raises

    def is_folder(self, path: str) -> bool:
        return policy.exists(path) and os.path.isdir(path)  # noqa: PTH112

    def names(self, folder: str) -> list[str]:
        """What a folder holds, but for what is hidden."""
        try:
            return sorted(name for name in self._names(folder) if not _is_hidden(name))
        except OSError as error:
            raise UsageError(f"cannot list {folder}: {cause(error)}") from None

    def walk(self, folder: str, above: tuple[str, ...] = ()) -> Iterator[str]:
        if (real := policy.resolve(folder)) in above:  # A link has led back.
            return
        for name in self.names(folder):
            path = posixpath.join(folder, name)
            yield from self.walk(path, (*above, real)) if self.is_folder(path) else [path]

    def text(self, path: str) -> str:
        pieces, length = [], 0
        try:
            with self._open(path) as file:
                for piece in (decoded := TextFile(cast(BinaryIO, file))):
                    pieces.append(piece if piece.isascii() else without_stray_bytes(piece))
                    if (length := length + len(piece)) > LARGEST:
                        raise UsageError(f"{path} is larger than {LARGEST >> 30} GiB. Split it")
                    if "\0" in piece:
                        raise UsageError(f"{path} is not text, so it holds no labels")
        except _UNREADABLE as error:
            raise UsageError(f"cannot read {path}: {cause(error)}") from None
        if decoded.doubt:
            raise UsageError(
                f"{path}: its encoding is unclear, as it may hold {decoded.doubt}. Save it as UTF-8"
            )
        return "".join(pieces).lstrip("\ufeff").removesuffix("\x1a")

    def text_if_any(self, path: str) -> str | None:
        """A file that is not allowed raises, since it must not pass for one that is not there."""
        policy.require("truth", path)
        return self.text(path) if os.path.lexists(path) else None

    def lines(self, path: str) -> list[str]:
        return [line.strip() for line in self.text(path).strip().splitlines()]

    def _names(self, folder: str) -> list[str]:
        return os.listdir(folder)  # noqa: PTH208

    def _open(self, path: str) -> AbstractContextManager[IO[bytes]]:
        policy.require("truth", path)
        return self._opener(path)


class _Held(Files):
    """An archive's members, or one file from elsewhere."""

    def __init__(self, files: Mapping[str, Callable[[], AbstractContextManager[IO[bytes]]]]):
        self._files = files
        self._folders: dict[str, set[str]] = {}
        for path in files:
            while name := posixpath.basename(path):
                self._folders.setdefault(path := posixpath.dirname(path), set()).add(name)

    def is_file(self, path: str) -> bool:
        return path in self._files

    def is_folder(self, path: str) -> bool:
        return path in self._folders

    def text_if_any(self, path: str) -> str | None:
        return self.text(path) if path in self._files else None

    def _names(self, folder: str) -> list[str]:
        return list(self._folders.get(folder, ()))

    def _open(self, path: str) -> AbstractContextManager[IO[bytes]]:
        if path not in self._files:
            raise FileNotFoundError("no such file")
        return self._files[path]()


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir")


@contextmanager
def opened(location: str, opener: Opener, field: str = "truth") -> Iterator[tuple[Files, str]]:
    """The files around a location, and its path among them."""
    if is_remote(location):
        path = unquote(urlsplit(location).path) if is_web(location) else location
        path = posixpath.basename(path) or "download"
    else:
        location = path = os.path.abspath(os.path.expanduser(location))  # noqa: PTH100, PTH111
    policy.require(field, location)
    is_zip = path.lower().endswith(".zip") and not Files(opener).is_folder(location)
    if not (is_zip or is_remote(location)):
        yield Files(opener), path
        return
    with ExitStack() as stack:
        try:
            file = stack.enter_context(opener(location))
            archive = stack.enter_context(zipfile.ZipFile(file)) if is_zip else None
        except _UNREADABLE as error:
            raise UsageError(f"cannot read {redacted(location)}: {cause(error)}") from None
        if archive is None:
            yield _Held({path: lambda: nullcontext(file)}), path
            return
        members = {
            path + posixpath.normpath("/" + each.filename.replace("\\", "/").lstrip("/")): each
            for each in archive.infolist()
            if not each.is_dir()
        }
        yield _Held({name: partial(archive.open, each) for name, each in members.items()}), path
