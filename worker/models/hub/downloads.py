"""Downloads a file once, however many ask for it, and goes on where an earlier try stopped."""

import hashlib
import os
import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote as escape

from skerry.errors import ModelError
from skerry.worker.models import progress
from skerry.worker.models.cache import locked, remembered_digest
from skerry.worker.models.hub.addresses import Address
from skerry.worker.models.hub.connection import UnreachableError, connected, require_success

if TYPE_CHECKING:
    import httpx

_SHOWN_BYTES = 2**20  # A config file is there before anyone could read of it.


def _place(address: Address) -> Path:
    return address.folder() / address.revision / address.file


def _shared_place(address: Address) -> Path:
    return address.shared_folder() / "snapshots" / address.revision / address.file


def _url(address: Address) -> str:
    return f"/{address.prefix}{address.repo}/resolve/{address.revision}/{escape(address.file)}"


def is_downloaded(address: Address) -> bool:
    return _place(address).is_file() or _shared_place(address).is_file()


def require_available(address: Address) -> None:
    """Raise what a download would, such as that the model is gated, without making it."""
    if not is_downloaded(address):
        with connected(address) as client:
            require_success(client.head(_url(address)), address)


def download(address: Address) -> Path:
    """The file of a pinned address, on this machine. It is whole, or it is not there."""
    address.require_allowed()
    if (path := _place(address)).is_file():
        return path
    waiting = f"waiting for another process to download {address.repo}"
    with progress.shown(), locked(path, waiting):
        if not path.is_file():
            draft = path.with_name(f".{path.name}.part")
            if (shared := _shared_place(address)).is_file():
                _copy(shared.resolve(), draft, address)
            else:
                _fetch(address, draft)
            draft.replace(path)
    return path


def _copy(source: Path, draft: Path, address: Address) -> None:
    draft.unlink(missing_ok=True)
    if address.file.endswith(".safetensors"):  # The runtimes refuse links to other weights.
        with suppress(OSError):
            os.link(source, draft)
            return
    shutil.copyfile(source, draft)


def _fetch(address: Address, draft: Path) -> None:
    url = _url(address)
    with connected(address) as client:
        require_success(head := client.head(url), address)
    answers = [*head.history, head]
    tags = [tag for each in answers if (tag := each.headers.get("X-Linked-Etag"))]
    # The hub's tag for a large file is its SHA-256. That of a storage server behind it is not.
    tag = tags[0] if tags else "" if head.history else head.headers.get("ETag", "")
    digest = found[0] if (found := re.search(r"\b[0-9a-f]{64}\b", tag)) else None
    for earlier in (commit / address.file for commit in address.folder().iterdir()):
        if digest and earlier.is_file() and remembered_digest(earlier) == digest:
            return _copy(earlier, draft, address)
    while True:
        before = _size(draft)
        try:
            with connected(address) as client:
                _append(client, url, address, draft)
            break
        except UnreachableError:
            if _size(draft) <= before:
                raise
    with draft.open("rb") as file:
        if digest and hashlib.file_digest(file, "sha256").hexdigest() != digest:
            draft.unlink()
            raise ModelError(f"{address.file} of {address.repo} arrived damaged. Try again")
    return None


def _append(client: "httpx.Client", url: str, address: Address, draft: Path) -> None:
    had = _size(draft)
    with client.stream("GET", url, headers={"Range": f"bytes={had}-"} if had else {}) as response:
        if had and response.status_code == 416:  # Only the renaming was left to do.
            return
        require_success(response, address)
        had = had if response.status_code == 206 else 0
        total = had + int(response.headers.get("Content-Length", 0))
        with draft.open("ab" if had else "wb") as file:
            for piece in response.iter_bytes():
                file.write(piece)
                if (had := had + len(piece)) >= _SHOWN_BYTES or total >= _SHOWN_BYTES:
                    done = f"{100 * had // total}% of " if total >= had else ""
                    size = progress.megabytes(max(total, had))
                    progress.report(f"downloading {address.repo}: {done}{size}")


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
