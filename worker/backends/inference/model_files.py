"""Finds a model's files, and names them by their content."""

import functools
import hashlib
from dataclasses import dataclass
from pathlib import Path

from skerry.errors import ModelError, cause


@dataclass(frozen=True)
class ModelFile:
    path: Path
    digest: str  # Covers the weight files too.


def locate(model: str) -> ModelFile:
    path = Path(model).expanduser().absolute()
    try:
        parts = [path, *_weight_files(path)]
        hashes = [_hash(part, _stamp(part)) for part in parts]
    except OSError as error:
        raise ModelError(f"cannot read {error.filename or path}: {cause(error)}") from None
    joined = hashes[0] if len(hashes) == 1 else hashlib.sha256("".join(hashes).encode()).hexdigest()
    return ModelFile(path, f"sha256:{joined}")


def _weight_files(path: Path) -> list[Path]:
    weights = path.with_suffix(".bin")
    return [weights] if path.suffix.lower() == ".xml" and weights.exists() else []


def _stamp(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@functools.lru_cache(maxsize=64)
def _hash(path: Path, stamp: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
