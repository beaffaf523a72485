"""What the model cache holds: listing it, filling it ahead of a job, and removing from it."""

import json
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from skerry._internal.caches import size_of
from skerry._internal.validation import quote, suggest
from skerry.errors import ModelError, NotFoundError, cause
from skerry.worker.models import progress
from skerry.worker.models.cache import cache_folder, locked
from skerry.worker.models.conversion.process import ABOUT
from skerry.worker.models.families import open_model, reading
from skerry.worker.models.family import Request
from skerry.worker.models.files import locate
from skerry.worker.models.hub.addresses import Address, is_commit
from skerry.worker.models.hub.connection import UnreachableError
from skerry.worker.models.hub.listings import kept_listing, listing_of
from skerry.worker.models.resolving import make


@dataclass
class CachedModel:
    model: str  # `hf://owner/repo`, or a folder that was converted.
    revision: str | None = None
    license: str = ""
    converted: list[str] = field(default_factory=list)  # The parts.
    folders: list[Path] = field(default_factory=list)

    @property
    def bytes(self) -> int:
        return sum(map(size_of, self.folders))


def cached_models() -> list[CachedModel]:
    found: dict[str, CachedModel] = {}
    for address, folder in _downloads():
        listing = kept_listing(address)
        found[str(address)] = _entry(str(address))
        found[str(address)].license = listing.license if listing else ""
        found[str(address)].folders.append(folder)
    for note in sorted(cache_folder("converted").glob(f"*/{ABOUT}")):
        with suppress(OSError, ValueError):  # It is being removed.
            about = json.loads(note.read_bytes())
            entry = found.setdefault(about["location"], _entry(about["location"]))
            entry.converted = sorted({*entry.converted, about["part"]})
            entry.folders.append(note.parent)
    return [found[location] for location in sorted(found)]


def _entry(location: str) -> CachedModel:
    model, _, revision = location.partition("@") if "://" in location else (location, "", "")
    return CachedModel(model, revision or None)


def _downloads() -> Iterator[tuple[Address, Path]]:
    for folder in cache_folder("hub").glob("*--*--*/*/"):
        kind, owner, name = folder.parent.name.split("--", 2)
        if is_commit(folder.name):
            yield Address(f"{owner}/{name}", kind.removesuffix("s"), folder.name), folder


def fetch(model: str) -> str:
    """Make it ready for every task that it serves, with no hub. Returns its pinned location."""
    if "://" in model:
        with suppress(UnreachableError):  # What is cached will do, if it is all there.
            listing_of(Address.parse(model), refresh=True)
    with progress.shown():
        try:
            family = open_model(model)
        except ModelError:
            if "://" not in model or not Address.parse(model).file:
                raise
            locate(model)  # A file of no family still serves a graph.
            return model
        with reading(family.repository):
            labels = ("photo",) if family.takes_words else family.labels
            networks = [family.networks(Request(task, labels)) for task in family.tasks]
        for network in (network for bound in networks for network in bound.values()):
            make(network)
    return family.repository.location


def matching(model: str) -> list[CachedModel]:
    """Each cached revision of a model, or the one whose commit starts as the address says."""
    revision = ""
    if "://" in model:
        address = Address.parse(model)
        listing = None if address.revision == "main" else kept_listing(address)
        revision = listing.commit if listing else address.revision.removeprefix("main")
        model = str(Address(address.repo, address.kind))
    entries = cached_models()
    return [e for e in entries if e.model == model and (e.revision or "").startswith(revision)]


def not_cached(model: str) -> NotFoundError:
    hint = suggest(model, dict.fromkeys(entry.model for entry in cached_models()))
    return NotFoundError(f"{quote(model, 200)} is not in the cache{hint}")


def remove(entry: CachedModel) -> None:
    """A process that has the model loaded runs on. The next to need it makes it again."""
    for folder in entry.folders:
        with locked(folder, f"waiting for {entry.model}"):
            try:  # Half of a model must never pass for all of it.
                shutil.rmtree(doomed := folder.with_suffix(".part"), ignore_errors=True)
                shutil.rmtree(folder.rename(doomed))
            except OSError as error:
                raise ModelError(f"cannot remove {folder}: {cause(error)}") from None
