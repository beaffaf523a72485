"""Outputs too large for a row, kept as files in a folder or under any fsspec URL."""

import hashlib
import os
import re
import secrets
from contextlib import suppress
from pathlib import Path
from typing import IO
from urllib.parse import unquote

from skerry._internal.files import private_folder, replacing
from skerry._internal.validation import quote
from skerry.access.urls import BUCKETS, fault, filesystem, is_remote, redacted, retried, scheme_of
from skerry.errors import NotFoundError, UnavailableError

MEDIA_TYPES = {
    "png": "image/png",
    "npy": "application/octet-stream",
    "mp4": "video/mp4",
    "webm": "video/webm",
}
NAME = re.compile(rf"[0-9a-f]{{64}}\.(?:{'|'.join(MEDIA_TYPES)})")
ASIDE = ".removed"  # Added to the name of a remote file that gc removed while jobs ran.


class ArtifactStore:
    """Names each file by its content, so an abandoned attempt cannot replace a committed one."""

    def __init__(self, root: str) -> None:
        if scheme_of(root) == "file":
            root = unquote(root.partition("://")[2])
        self.root = (root if is_remote(root) else str(Path(root).absolute())).removesuffix("/")

    def put(self, data: bytes, suffix: str) -> str:
        """Store the data, and return its path or URL, which holds no password."""
        digest = hashlib.sha256(data).hexdigest()
        location = f"{self.root}/{digest[:2]}/{digest}{suffix}"
        remote = is_remote(location)
        name = redacted(location) if remote else location
        try:
            if remote:
                retried(lambda: upload(data, location))
            else:
                _write(data, Path(location))
        except Exception as error:  # Each of fsspec's backends has errors of its own.
            raise UnavailableError(f"cannot store an artifact at {name}: {fault(error)}") from None
        return name

    def read(self, location: str) -> bytes:
        """The content of the artifact that a row names, by whichever path it knows the store."""
        with self.open(location.rpartition("/")[2])[0] as file:
            return file.read()

    def open(self, name: str) -> tuple[IO[bytes], int]:
        """An artifact and its size. Only a name that `put` could have made finds anything."""
        missing = no_artifact(name)
        if not NAME.fullmatch(name):
            raise missing
        try:
            if is_remote(self.root):
                return retried(lambda: _open_remote(f"{self.root}/{name[:2]}/{name}"))
            return _open_local(Path(self.root).resolve() / name[:2] / name)
        except FileNotFoundError:
            raise missing from None
        except Exception as error:
            raise UnavailableError(f"cannot read the artifact {name}: {fault(error)}") from None


def no_artifact(name: str) -> NotFoundError:
    return NotFoundError(
        f"there is no artifact {quote(name)}. Give the last part of an output's `artifact`."
    )


def _open_local(path: Path) -> tuple[IO[bytes], int]:
    if not path.is_file() or path.resolve() != path:  # A link could lead out of the store.
        raise FileNotFoundError
    size = path.stat().st_size
    return path.open("rb"), size


def _open_remote(url: str) -> tuple[IO[bytes], int]:
    system, path = filesystem(url)
    try:
        found = system.info(path)
    except FileNotFoundError:
        found = system.info(path := path + ASIDE)
    if found["type"] != "file":
        raise FileNotFoundError
    return system.open(path, "rb"), found["size"]


def _write(data: bytes, path: Path) -> None:
    try:
        os.utime(path)  # Garbage collection spares young files, whose rows may be yet to come.
    except (FileNotFoundError, PermissionError):
        private_folder(path.parent)
        with replacing(path) as file:
            file.write(data)


def upload(data: bytes, url: str) -> None:
    system, path = filesystem(url)
    if scheme_of(url) in BUCKETS:  # An object appears whole or not at all.
        system.pipe_file(path, data)
    else:  # Even if it is there, to renew its time.
        folder = path.rpartition("/")[0]
        draft = f"{folder}/.{secrets.token_hex(8)}.part"
        system.makedirs(folder, exist_ok=True)
        system.pipe_file(draft, data)
        system.mv(draft, path)


def remove(location: str) -> None:
    """Remove a file at a path or a URL, if it is there."""
    with suppress(FileNotFoundError):
        if is_remote(location):
            system, path = filesystem(location)
            system.rm_file(path)
        else:
            Path(location).unlink()
