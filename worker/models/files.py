"""Finds a model's files, on disk or on Hugging Face, and names them by their content."""

import functools
import hashlib
import mmap
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

from skerry._internal.files import is_file, replacing
from skerry._internal.validation import quote
from skerry.access.policy import current_policy
from skerry.access.urls import redacted
from skerry.errors import ModelError, cause

# A revision's slashes are written as %2F, but for those of the hub's own references.
_HUB = re.compile(
    r"hf://(?:(?P<kind>model|dataset|space)s/)?+(?P<repo>[\w.-]+/[\w.-]+)"
    r"(?:@(?P<revision>refs/pr/\d+|refs/convert/[\w.-]+|[^/]+))?/(?P<file>.+)"
)
# In ONNX's protobuf, the entry {key: "location", value: ...} up to the length of its value.
_EXTERNAL_DATA = re.compile(rb"\x0a\x08location\x12([\x01-\x7f]|[\x80-\xff][\x01-\x1f])")
_DOWNLOAD_HOSTS = ("*.hf.co", "*.huggingface.co")  # Where the hub sends requests for large files.


@dataclass(frozen=True)
class ModelFile:
    path: Path
    digest: str  # Covers the weight files too.


def locate(model: str, cache: Path | None) -> ModelFile:
    try:
        if "://" in model:
            return _download(model, cache)
        path = Path(model).expanduser().absolute()
        return ModelFile(
            path, _digest([path, *(path.parent / name for name in weight_files(path))])
        )
    except OSError as error:
        raise ModelError(f"cannot read {error.filename or model}: {cause(error)}") from None


def is_exported_program(name: str) -> bool:
    """Whether it is from `torch.export`. Such a file can carry code."""
    return PurePosixPath(name).name.lower().endswith(".pt2")  # So "a.pt2/." is one too.


def weight_files(path: Path) -> list[str]:
    """The files beside a model that hold its weights, relative to its folder."""
    if is_exported_program(path.name):
        return []
    if path.suffix.lower() == ".xml":
        has_weights = b'type="Const"' in path.read_bytes()
        return [path.with_suffix(".bin").name] if has_weights else []
    return _external_data(path, _stamp(path))


@functools.lru_cache(maxsize=64)
def _external_data(path: Path, stamp: tuple[int, ...]) -> list[str]:
    if not path.is_file() or not path.stat().st_size:
        raise ModelError(f"cannot read {path}: it is empty, or not a file")
    names = set()
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        for match in list(_EXTERNAL_DATA.finditer(data)):
            length = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(match[1]))
            # In a tensor the entry is field 13. Elsewhere, "location" is mere metadata.
            tag = match.start() - (2 if length + 12 < 128 else 3)
            if data[tag : tag + 1] == b"\x6a":
                names.add(os.fsdecode(data[match.end() : match.end() + length]))
    for name in names:
        if PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts or "\0" in name:
            raise ModelError(f"{path} keeps weights in {quote(name)}, outside its own folder")
        if is_exported_program(name):  # It would be fetched, and lie ready for another job.
            raise ModelError(f"{path} keeps weights in {quote(name)}, but .pt2 can carry code")
    return sorted(names)


def _digest(parts: list[Path]) -> str:
    hashes = [_hash(part, _stamp(part)) for part in parts]
    joined = hashes[0] if len(hashes) == 1 else hashlib.sha256("".join(hashes).encode()).hexdigest()
    return f"sha256:{joined}"


def file_digest(path: Path) -> str:
    """The file is read only if it has changed since this process last asked."""
    return _digest([path])


def _stamp(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@functools.lru_cache(maxsize=64)
def _hash(path: Path, stamp: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_location(model: str) -> None:
    """What can be said of a model's address without reading or fetching it."""
    if "://" in model:
        _hub_fetcher(model)
    elif not (model.startswith("sha256:") or is_file(model)):
        raise ModelError(f"there is no file {model}")


def _hub_fetcher(model: str) -> tuple[PurePosixPath, Callable[[PurePosixPath], Path]]:
    if is_exported_program(model):
        raise ModelError("a .pt2 file can carry code, so it must be a file on this machine")
    match = _HUB.fullmatch(model)
    if match is None or ".." in unquote(model).replace("@", "/").split("/") or "?" in model:
        raise ModelError(
            f"a model is a path or hf://owner/repo[@revision]/file, got {quote(redacted(model))}"
        )
    repo, revision = match["repo"], match["revision"] and unquote(match["revision"])
    if revision and revision.startswith("/"):  # The hub's cache makes a path of it.
        raise ModelError(f"{quote(revision)} is not the name of a revision")

    def fetch(name: PurePosixPath) -> Path:
        os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
        from huggingface_hub import hf_hub_download

        try:
            with guarding_hub(f"hf://{repo}"):
                found = hf_hub_download(repo, str(name), repo_type=match["kind"], revision=revision)
                return Path(found)
        except Exception as error:
            problem = cause(Exception(redacted(str(error))))  # The hub redirects to signed URLs.
            raise ModelError(f"cannot fetch {name} from {repo}: {problem}") from None

    return PurePosixPath(match["file"]), fetch


def _download(model: str, cache: Path | None) -> ModelFile:
    name, fetch = _hub_fetcher(model)
    parts = {name.name: fetch(name)}
    parts |= {part: fetch(name.parent / part) for part in weight_files(parts[name.name])}
    digest = _digest(list(parts.values()))
    if cache is None:
        return ModelFile(parts[name.name], digest)
    # The hub's cache is made of links, which the runtimes refuse for external data.
    folder = cache / "models" / digest.removeprefix("sha256:")
    for part, path in parts.items():
        if not (folder / part).exists():
            (folder / part).parent.mkdir(parents=True, exist_ok=True)
            with path.open("rb") as source, replacing(folder / part) as copy:
                shutil.copyfileobj(source, copy)
    return ModelFile(folder / name.name, digest)


@contextmanager
def guarding_hub(model: str) -> Iterator[None]:
    """Holds the hub's library, which follows redirects by itself, to a job's access policy."""
    from huggingface_hub import constants, get_session

    if (policy := current_policy()) is None:
        yield
        return
    if reason := policy.refusal(model):
        raise ModelError(reason)
    hub = urlsplit(constants.ENDPOINT).netloc.rpartition("@")[2].lower()
    widened = policy.model_copy(update={"hosts": (*policy.hosts, hub, *_DOWNLOAD_HOSTS)})

    def check(request: Any) -> None:
        if reason := widened.refusal(str(request.url)):
            raise ModelError(f"the hub redirects out of reach: {reason}")

    hooks = get_session().event_hooks["request"]
    hooks.append(check)
    # Xet's downloader makes requests of its own, which no hook sees.
    without_xet, constants.HF_HUB_DISABLE_XET = constants.HF_HUB_DISABLE_XET, True
    try:
        yield
    finally:
        constants.HF_HUB_DISABLE_XET = without_xet
        hooks.remove(check)
