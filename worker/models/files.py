"""Finds a model's files, on disk or on Hugging Face, and names them by their content."""

import functools
import hashlib
import mmap
import os
import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from skerry._internal.files import is_file
from skerry._internal.validation import quote, suggest
from skerry.errors import ModelError, cause
from skerry.worker.models.hub.addresses import Address
from skerry.worker.models.hub.downloads import download
from skerry.worker.models.hub.listings import listing_of

# In ONNX's protobuf, the entry {key: "location", value: ...} up to the length of its value.
_EXTERNAL_DATA = re.compile(rb"\x0a\x08location\x12([\x01-\x7f]|[\x80-\xff][\x01-\x1f])")
_NAME_A_FILE = "Name a file in it, or give it to a task, as in `skerry run detect --model`"
ONNX = ".onnx"


@dataclass(frozen=True)
class ModelFile:
    path: Path
    digest: str  # Covers the weight files too.


def locate(model: str) -> ModelFile:
    try:
        path = _download(model) if "://" in model else Path(model).expanduser().absolute()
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
    return _external_data(path, stamp(path))


@functools.lru_cache(maxsize=64)
def _external_data(path: Path, version: tuple[int, ...]) -> list[str]:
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
    hashes = [_hash(part, stamp(part)) for part in parts]
    joined = hashes[0] if len(hashes) == 1 else hashlib.sha256("".join(hashes).encode()).hexdigest()
    return f"sha256:{joined}"


def file_digest(path: Path) -> str:
    """The file is read only if it has changed since this process last asked."""
    return _digest([path])


def stamp(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@functools.lru_cache(maxsize=64)
def _hash(path: Path, version: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_location(model: str, *, repository: bool = False) -> None:
    """What can be said of a model's address without reading or fetching it."""
    refuse_checkpoint(model)
    if "://" in model:
        _address_of(model)
    elif os.path.isdir(model):  # noqa: PTH112 - it never raises
        if not repository:
            raise ModelError(f"{model} is a folder. {_NAME_A_FILE}")
    elif repository:
        raise ModelError(f"there is no folder {model}, as a network with a `part` needs")
    elif not (model.startswith("sha256:") or is_file(model)):
        raise ModelError(f"there is no file {model}")


def refuse_checkpoint(model: str) -> None:
    """A checkpoint is known by its name, so that none is downloaded or opened."""
    name = PurePosixPath(model).name
    if name.lower().endswith((".pt", ".pth", ".ckpt", ".pkl")) or name == "pytorch_model.bin":
        raise ModelError(
            f"{name} is a PyTorch checkpoint: a pickle, which can run code, so Skerry does not "
            "load it. Export the model to ONNX; for Ultralytics, with "
            f"`yolo export format=onnx model={name}`"
        )
    if name.lower().endswith(".safetensors"):
        raise ModelError(
            f"{name} holds only weights, and not the network that they belong to. Give the folder "
            "or the repository that has it beside its config.json, or export the model to ONNX"
        )


def _address_of(model: str) -> Address:
    if is_exported_program(model):
        raise ModelError("a .pt2 file can carry code, so it must be a file on this machine")
    return Address.parse(model)


def hub_file(model: str) -> Address:
    """The address of one file, at the commit that its revision stands for."""
    address = _address_of(model)
    listing = listing_of(address)
    if address.file not in listing.files:
        files = [name for name in listing.files if name.endswith((".onnx", ".xml", ".tflite"))]
        if not address.file:
            raise ModelError(f"{address.repo} is a whole repository. {_NAME_A_FILE}")
        raise ModelError(f"{address.repo} has no file {address.file}{suggest(address.file, files)}")
    return listing.pin(address)


def _download(model: str) -> Path:
    path = download(address := hub_file(model))
    for name in weight_files(path):
        download(address.of_file(str(PurePosixPath(address.file).parent / name)))
    return path
