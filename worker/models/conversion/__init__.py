"""Turns a part of a repository into an ONNX or `.pt2` file, once, and encodes words."""

import hashlib
import inspect
import json
import shutil
from collections.abc import Callable, Sequence
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from skerry._internal import caches
from skerry._internal.validation import quote, suggest
from skerry.errors import ModelError
from skerry.worker.models import progress
from skerry.worker.models.cache import cache_folder, locked
from skerry.worker.models.conversion.process import ABOUT, MODEL, TOKENS, VECTORS, run_child
from skerry.worker.models.families import reading
from skerry.worker.models.family import TEXT, WORDS, Family, Wrapper
from skerry.worker.models.files import ONNX

CPU_INDEX = "https://download.pytorch.org/whl/cpu"


def check(
    family: Family,
    part: str,
    words: Sequence[str] | None,
    *,
    here: bool = False,
    format: str = ONNX,
) -> None:
    """Raise what converting would, from config files alone. `here` means on this machine."""
    _wrapper(family, part, words)
    repository = family.repository
    repository.checkpoint()
    if here and not is_converted(family, part, words, format):
        _require_libraries(family, part, ONNX if words else format)
    repository.require_weights()
    if words:
        with reading(repository):
            family.tokenize(words)


def is_converted(family: Family, part: str, words: Sequence[str] | None, format: str) -> bool:
    parts = [(part, format), *[(TEXT, ONNX)] * bool(words)]
    return family.repository.is_here and all(_folder(family, *each).is_dir() for each in parts)


def converted(family: Family, part: str, format: str = ONNX) -> Path:
    """The file of a part. The first to ask converts it, while the others wait."""
    repository = family.repository

    def convert(draft: Path, lock: int) -> None:
        _require_libraries(family, part, format)
        (source := draft / "source").mkdir()
        for name in repository.sources():  # So no code and no pickle is there to be loaded.
            (source / name).symlink_to(repository.path(name))
        kind = type(family)
        order = ["convert", str(draft), kind.__module__, kind.__name__, part, format]
        aim = "to ONNX" if format == ONNX else "for PyTorch"
        try:
            run_child(order, lock, f"converting {repository.name} {aim}, once")
        except ModelError as error:
            if format == ONNX:
                raise
            raise ModelError(f"{error}. With `--backend onnxruntime` it becomes ONNX") from None
        shutil.rmtree(source)
        about = {"name": repository.name, "location": repository.location, "part": part}
        (draft / ABOUT).write_text(json.dumps(about))

    folder = caches.use(_folder(family, part, format))
    return _once(folder, convert, f"convert {repository.name}") / f"{MODEL}{format}"


def encode_words(family: Family, words: Sequence[str]) -> Any:
    """An array with a row for each word, from the model's text part."""
    return np.load(encoded(family, words))


def encoded(family: Family, words: Sequence[str]) -> Path:
    """The file of that array. It is computed once."""
    with reading(family.repository):
        tokens = {name: np.asarray(array) for name, array in family.tokenize(words).items()}
    model = converted(family, TEXT)

    def encode(draft: Path, lock: int) -> None:
        np.savez(draft / TOKENS, **tokens)  # type: ignore[arg-type]
        run_child(["encode", str(draft), str(model)], lock, "encoding the labels")
        (draft / TOKENS).unlink()

    key = _hash({name: array.tolist() for name, array in tokens.items()})
    return _once(model.parent / "words" / key, encode, "encode the labels") / VECTORS


def _once(folder: Path, make: Callable[[Path, int], None], doing: str) -> Path:
    """The folder appears whole, or not at all."""
    if not folder.is_dir():
        with progress.shown(), locked(folder, f"waiting for another process to {doing}") as lock:
            if not folder.is_dir():
                draft = folder.with_suffix(".part")
                shutil.rmtree(draft, ignore_errors=True)  # Of a process that was killed.
                draft.mkdir()
                try:
                    make(draft, lock)
                    draft.rename(folder)
                finally:
                    shutil.rmtree(draft, ignore_errors=True)
    return folder


def _wrapper(family: Family, part: str, words: Sequence[str] | None = None) -> Wrapper:
    name = family.repository.name
    with reading(family.repository):
        wrappers = family.wrappers()
    if part not in wrappers:
        fix = suggest(part, wrappers) or ". Leave `part` out, and name a file"
        raise ModelError(f"{name} has no part {quote(part)} to convert{fix}")
    if words and WORDS not in wrappers[part].inputs:
        raise ModelError(f"the part {quote(part)} of {name} takes no `words`")
    return wrappers[part]


def _folder(family: Family, part: str, format: str) -> Path:
    """Named after all that decides the file: the weights, the config and the wrapper's code."""
    wrapper = _wrapper(family, part)
    functions = [type(family), *filter(inspect.isroutine, (wrapper.load, wrapper.forward))]
    code = sorted({Path(inspect.getfile(each)).read_text() for each in functions})
    release = [] if format == ONNX else [version("torch")]  # Only that one can load its exports.
    key = _hash([family.repository.digest(), part, repr(wrapper.inputs), code, *release])
    return cache_folder("converted", key)


def _hash(data: Any) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:32]


def _require_libraries(family: Family, part: str, format: str) -> None:
    needed = ["torch", "transformers"]
    if format == ONNX:
        needed += ["onnx", *["onnxscript"] * _wrapper(family, part).dynamo]
    if missing := [name for name in needed if find_spec(name) is None]:
        with_torch = f"'skerry[convert]' --extra-index-url {CPU_INDEX}"
        # A PyTorch that is there may be one for a GPU, which `convert` would replace.
        line = with_torch if "torch" in missing else "'skerry[transformers]'"
        raise ModelError(
            f"{family.repository.name} has no ONNX file, so it must be converted once, which "
            f"needs {' and '.join(missing[:2])}. Run: pip install {line}"
        )
