"""Which commit a revision stands for, and which files it has."""

import json
import os
import threading
import time
from contextlib import suppress
from contextvars import copy_context
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import quote as escape

from skerry._internal.files import replacing
from skerry.errors import ModelError
from skerry.worker.models.cache import locked
from skerry.worker.models.hub.addresses import Address, is_commit
from skerry.worker.models.hub.connection import UnreachableError, connected, require_success

FRESH_SECONDS = 60.0  # The commands of one script agree on what a branch is.
PATIENCE_SECONDS = 2.0  # For news of a branch that is cached.
QUIET_SECONDS = 600.0  # After the hub gave none.


class Listing(NamedTuple):
    commit: str
    files: tuple[str, ...]
    license: str = ""

    def pin(self, address: Address) -> Address:
        return replace(address, revision=self.commit)


def listing_of(address: Address, *, refresh: bool = False) -> Listing:
    """A cached commit needs no hub. A cached branch asks it briefly, and does without an answer."""
    address.require_allowed()
    address = address.of_file("")
    kept = None if refresh and not address.is_pinned else kept_listing(address)
    if kept and (address.is_pinned or time.time() < _note(address).stat().st_mtime + FRESH_SECONDS):
        return kept
    if refresh or not (kept := kept or _latest_kept(address)):
        try:
            return _keep(address, _ask(address))
        except UnreachableError:
            if refresh or not (shared := _of_shared_cache(address)):
                raise
            return shared
    news = _ask_briefly(address)
    with suppress(OSError, ModelError):  # The cache may be read-only.
        kept = _keep(address, news or kept)
        if not news:
            os.utime(_note(address), (time.time(), time.time() + QUIET_SECONDS))
    return kept


def _note(address: Address) -> Path:
    return address.folder() / f"{escape(address.revision, safe='')}.json"


def kept_listing(address: Address) -> Listing | None:
    try:
        commit, files, license = json.loads(_note(address).read_bytes())
    except (OSError, ValueError, TypeError):
        return None
    return Listing(commit, tuple(files), license)


def _latest_kept(address: Address) -> Listing | None:
    """A model that was fetched by its commit, as a task's default is, answers to its name too."""
    commits = [path for path in address.folder().glob("*/") if is_commit(path.name)]
    if address.revision != "main" or not commits:
        return None
    latest = max(commits, key=lambda path: path.stat().st_mtime)
    return kept_listing(replace(address, revision=latest.name))


def _keep(address: Address, listing: Listing) -> Listing:
    for note in (_note(listing.pin(address)), _note(address)):
        with locked(note, f"waiting for {address.repo}"), replacing(note) as file:
            file.write(json.dumps(listing).encode())
    return listing


def _ask(address: Address) -> Listing:
    with connected(address) as client:
        revision = escape(address.revision, safe="")
        response = client.get(f"/api/{address.kind}s/{address.repo}/revision/{revision}")
    require_success(response, address)
    try:
        said = response.json()
        names = [PurePosixPath(sibling["rfilename"]) for sibling in said["siblings"]]
        if not is_commit(said["sha"]):
            raise ValueError
        license = (said.get("cardData") or {}).get("license") or ""
    except (ValueError, KeyError, TypeError, AttributeError):
        raise UnreachableError(
            f"the answer about {address.repo} is not the hub's. Check HF_ENDPOINT, and whether a "
            "proxy wants you to log in"
        ) from None
    inside = (str(name) for name in names if not name.is_absolute() and ".." not in name.parts)
    return Listing(said["sha"], tuple(inside), str(license))


def _ask_briefly(address: Address) -> Listing | None:
    """In a thread, since no timeout covers looking up a host's name."""
    answers = []

    def ask() -> None:
        with suppress(ModelError):
            answers.append(_ask(address))

    thread = threading.Thread(target=copy_context().run, args=[ask], daemon=True)
    thread.start()
    thread.join(PATIENCE_SECONDS)
    return answers[0] if answers else None


def _of_shared_cache(address: Address) -> Listing | None:
    """As much of the repository as another program has downloaded."""
    folder, commit = address.shared_folder(), address.revision
    with suppress(OSError):
        commit = (folder / "refs" / address.revision).read_text().strip()
    snapshot = folder / "snapshots" / commit
    files = [str(path.relative_to(snapshot)) for path in snapshot.rglob("*") if path.is_file()]
    return Listing(commit, tuple(files)) if files and is_commit(commit) else None
