"""Telling files apart, and writing them so that a crash never leaves half of one."""

import errno
import os
import re
import secrets
import shutil
import stat
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

# A blob has no magic number. It starts with the count of its ops, the length of the first op's id,
# and that id. No text has three NULs in a row and then two letters, not even in UTF-16 or UTF-32.
_GAPI_BLOB = re.compile(
    rb".{8}org\.opencv\.|..\0\0(?:[^\0]\0{3}[ -~]{2}|\x01\0{3}[ -~])", re.DOTALL
)
_MAX_LINKS = 40
_ACL = "system.posix_acl_access"


def is_gapi_blob(start: bytes) -> bool:
    """Whether a file starts as the output of `cv::gapi::serialize` does."""
    return b"\0" in start[:8] and bool(_GAPI_BLOB.match(start))


def descriptor_of(path: Path) -> int | None:
    """The open file of this process that a name such as /dev/stdout or /dev/fd/3 stands for."""
    for _ in range(_MAX_LINKS):
        if path.name.isdecimal() and os.path.realpath(path.parent) == os.path.realpath("/dev/fd"):
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


@contextmanager
def replacing(path: Path, *, mode: int | None = None) -> Iterator[BinaryIO]:
    """Open a file that takes the name `path` only once the block has ended well.

    Without a `mode`, it is open to the same users as the file that it replaces.
    """
    if (descriptor := descriptor_of(path)) is not None:  # Opened anew, it would lose a `>>`.
        with open(descriptor, "wb", closefd=False) as stream:
            yield stream
        return
    if path.exists() and not path.is_file():  # A pipe or a device is written to, not replaced.
        with path.open("wb") as stream:
            yield stream
        return
    path = Path(os.path.realpath(path)) if path.is_symlink() else path
    inherits = mode is None and path.exists()
    draft = _draft_of(path)
    first = 0o600 if inherits else mode or 0o666
    try:
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, first), "wb") as file:
            if inherits:
                _copy_access(path, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def replacing_folder(path: Path, *, full: bool = False) -> Iterator[Path]:
    """Make a folder that takes the name `path` once the block ends.

    That must be free or empty, unless it may be `full`.
    """
    path = Path(os.path.realpath(path))
    draft = _draft_of(path)
    try:
        draft.mkdir()
        _copy_access(path, draft)
        yield draft
        if full and path.is_dir():
            _exchange(draft, path)
        else:
            draft.replace(path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _exchange(new: Path, old: Path) -> None:
    """In one step where the system can. Elsewhere, as on NFS, the name is free for a moment."""
    import ctypes

    here, exchange = -100, 2  # Linux's AT_FDCWD and RENAME_EXCHANGE.
    if rename := getattr(ctypes.CDLL(None, use_errno=True), "renameat2", None):
        if rename(here, bytes(new), here, bytes(old), exchange) == 0:
            return
        if (number := ctypes.get_errno()) not in (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP):
            raise OSError(number, os.strerror(number))
    aside = old.rename(_draft_of(old))
    try:
        new.rename(old)
    except OSError:
        aside.rename(old)
        raise
    aside.rename(new)


def _draft_of(path: Path) -> Path:
    return path.with_name(f"{_draft_prefix(path)}{secrets.token_hex(8)}.part")


def _draft_prefix(path: Path) -> str:
    return f".{zlib.crc32(os.fsencode(path.name)):08x}"


def remove_drafts(path: Path) -> None:
    """Clear what killed writers of `path` have left. One that only stalled can no longer finish."""
    path = Path(os.path.realpath(path))
    for draft in path.parent.glob(f"{_draft_prefix(path)}{'?' * 16}.part"):
        if draft.is_dir():
            shutil.rmtree(draft, ignore_errors=True)
        else:
            draft.unlink(missing_ok=True)


def _copy_access(old: Path, new: Path) -> None:
    try:
        status = old.stat()
    except FileNotFoundError:
        return
    mode = stat.S_IMODE(status.st_mode)
    try:
        os.chown(new, status.st_uid if os.geteuid() == 0 else -1, status.st_gid)
    except OSError:
        mode &= ~stat.S_IRWXG  # These rights were meant for another group.
    with suppress(OSError):  # Some file systems have no modes.
        new.chmod(mode)
        if mode & stat.S_IRWXG and hasattr(os, "getxattr"):
            os.setxattr(new, _ACL, os.getxattr(old, _ACL))


def make_private(path: Path) -> None:
    """Close a file or folder of this user's to other users.

    Its group keeps its rights where the folder has the setgid bit, as one that is shared has.
    """
    with suppress(OSError):  # It is missing, or its file system is read-only or has no modes.
        status = path.stat()
        if not status.st_mode & 0o077 or status.st_uid != os.geteuid():
            return
        folder = status if stat.S_ISDIR(status.st_mode) else path.resolve().parent.stat()
        closed = stat.S_IRWXO if folder.st_mode & stat.S_ISGID else stat.S_IRWXO | stat.S_IRWXG
        if status.st_mode & closed:
            path.chmod(stat.S_IMODE(status.st_mode) & ~closed)


def private_folder(path: Path) -> Path:
    """Make a folder for Skerry's own data, or close the one that is there to other users.

    A folder that clearly serves more, such as /tmp or the user's home, is left open.
    """
    path.mkdir(parents=True, exist_ok=True)
    status = path.stat()
    general = ("/", os.path.realpath(os.path.expanduser("~")))  # noqa: PTH111 - it never raises
    if not status.st_mode & stat.S_ISVTX and os.path.realpath(path) not in general:
        make_private(path)
    return path


def private_database(path: Path) -> None:
    """Create an SQLite file, or close the one that is there. Its journals take after it."""
    path = Path(os.path.realpath(path))
    with suppress(OSError):  # It exists, or SQLite will say what is wrong.
        shared = path.parent.stat().st_mode & stat.S_ISGID
        # Closing a file drops the process's locks on it, so the real one is never opened here.
        mode = 0o660 if shared else 0o600
        if not path.exists():
            draft = path.with_name(f".{secrets.token_hex(8)}.part")
            os.close(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode))
            try:
                path.hardlink_to(draft)
            finally:
                draft.unlink()
    for end in ("", "-wal", "-shm", "-journal"):
        if is_file(file := Path(f"{path}{end}")):
            make_private(file)


def is_file(path: str | Path) -> bool:
    """`Path.is_file` raises for a name that is too long, or in a folder that is closed."""
    return os.path.isfile(path)  # noqa: PTH113
