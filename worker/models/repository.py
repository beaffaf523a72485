"""A model's files, wherever they are: a hub repository, a folder of the same kind, or one file."""

import hashlib
import json
import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from skerry._internal.validation import quote, suggest
from skerry.access.policy import exists, open_allowed, refusal
from skerry.errors import ModelError, cause
from skerry.worker.models.cache import remembered_digest
from skerry.worker.models.files import locate, refuse_checkpoint
from skerry.worker.models.formats.headers import Header, Shape, read_header
from skerry.worker.models.hub.addresses import Address
from skerry.worker.models.hub.downloads import download, is_downloaded, require_available
from skerry.worker.models.hub.listings import listing_of

MAX_CONFIG_BYTES = 2**26
_SUBFOLDERS = ("onnx", "openvino")  # Where exports lie, below the config files.
_USUAL_FILES = ("onnx/model.onnx", "model.onnx", "inference.onnx", "openvino_model.xml")
_INDEX = "model.safetensors.index.json"
# All that converting a model and encoding words may read, beside the weights.
_CONFIG_FILES = (
    *("config.json", "preprocessor_config.json", "processor_config.json", _INDEX),
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"),
    *("vocab.json", "merges.txt"),
)


class Repository:
    """Hands out config files and metadata. Weights are fetched only when asked for.

    Attributes:
        location: What names it for good: `hf://owner/repo@commit`, or an absolute folder.
        name: What to call it in a message.
        files: The names of its files, such as "config.json" and "onnx/model.onnx".
        named: The one file that the user named, if any.
        license: As the hub gives it, or "".
    """

    def __init__(self, model: str) -> None:
        """`model` is a path, or an `hf://` address with or without a file."""
        self._hub: Address | None = None
        self.license = ""
        refuse_checkpoint(model)
        if "://" in model:
            address = Address.parse(model)
            listing = listing_of(address)
            self._hub, self.license = listing.pin(address).of_file(""), listing.license
            self.location, self.name = str(self._hub), address.repo
            self.files, self.named = frozenset(listing.files), address.file or None
            if self.named:
                self._require(self.named)
            return
        path = Path(model).expanduser().absolute()
        if not exists(path) or not (path.is_dir() or path.is_file()):
            raise ModelError(
                f"there is no file or folder {path}. Give the path of an ONNX or OpenVINO file, or "
                "a repository of Hugging Face as OWNER/NAME"
            )
        folder = path if path.is_dir() else path.parent
        if folder.name in _SUBFOLDERS and not exists(folder / "config.json"):
            folder = folder.parent if exists(folder.parent / "config.json") else folder
        self.location, self.name = str(folder), str(path)
        self.named = None if path.is_dir() else str(path.relative_to(folder))
        self.files = frozenset([*_files_in(folder), *filter(None, [self.named])])

    def has(self, name: str) -> bool:
        return name in self.files

    def address(self, name: str) -> str:
        """What a `Network` takes as its `model` to run this file as it is."""
        self._require(name)
        return f"{self.location}/{name}"

    def path(self, name: str) -> Path:
        """The file on this machine, downloaded if need be."""
        self._require(name)
        return download(self._hub.of_file(name)) if self._hub else Path(self.location, name)

    def json(self, name: str) -> Mapping[str, Any]:
        """A config file. It is empty if the repository has none of that name."""
        return self._parsed(name, json.loads)

    def yaml(self, name: str) -> Mapping[str, Any]:
        """Likewise."""
        return self._parsed(name, yaml.safe_load)

    @cached_property
    def config(self) -> Mapping[str, Any]:
        return self.json("config.json")

    @cached_property
    def preprocessor(self) -> Mapping[str, Any]:
        """The settings of transformers' image processor, in either of the files that hold them."""
        nested = self.json("processor_config.json").get("image_processor")
        return nested if isinstance(nested, dict) else self.json("preprocessor_config.json")

    @cached_property
    def model_file(self) -> str | None:
        """The file to run as it is: the one named, the usual one, or the only one."""
        usual = [name for name in _USUAL_FILES if self.has(name)]
        only = self.runnable if len(self.runnable) == 1 else []
        return next(iter([self.named] if self.named else usual or only), None)

    @property
    def runnable(self) -> list[str]:
        """Its ONNX and OpenVINO files."""
        return sorted(
            name
            for name in self.files
            if name.lower().endswith(".onnx")
            or (name.endswith(".xml") and self.has(f"{name.removesuffix('.xml')}.bin"))
        )

    def why_no_file(self) -> str:
        if files := self.runnable:
            return f"{self.name} has several models. Name one, such as {self.address(files[0])}"
        return f"{self.name} has no ONNX or OpenVINO file. Export the model to ONNX"

    def checkpoint(self) -> list[str]:
        """The safetensors files. Raises ModelError if there are none."""
        if self.has("model.safetensors"):
            return ["model.safetensors"]
        if isinstance(shards := self.json(_INDEX).get("weight_map"), dict):
            for name in (names := sorted(set(map(str, shards.values())))):
                if "/" in name or not name.endswith(".safetensors"):
                    raise ModelError(f"{_INDEX} of {self.name} names the file {quote(name)}")
                self._require(name)
            return names
        if any(name.endswith((".bin", ".pt", ".pth", ".ckpt")) for name in self.files):
            raise ModelError(
                f"{self.name} has its weights only as a pickle, which can run code, so Skerry "
                "does not load it. If you trust it, load it with its own library, save it as "
                "safetensors with `save_pretrained(FOLDER)`, and give that folder"
            )
        raise ModelError(f"{self.name} has no weights: no model.safetensors and no ONNX file")

    def sources(self) -> list[str]:
        """The files that its parts are converted from."""
        return [*filter(self.has, _CONFIG_FILES), *self.checkpoint()]

    @property
    def is_here(self) -> bool:
        """Whether its weights need no download."""
        hub = self._hub
        return hub is None or all(is_downloaded(hub.of_file(name)) for name in self.checkpoint())

    def require_weights(self) -> None:
        """A gated repository may hand out its config files all the same."""
        if self._hub:
            require_available(self._hub.of_file(self.checkpoint()[0]))

    def digest(self) -> str:
        """Of its `sources`, which this downloads."""
        try:
            digests = {name: remembered_digest(self.path(name)) for name in self.sources()}
        except OSError as error:
            raise ModelError(f"cannot read {error.filename}: {cause(error)}") from None
        return f"sha256:{hashlib.sha256(json.dumps(digests).encode()).hexdigest()}"

    @property
    def metadata(self) -> Mapping[str, str]:
        """What the exporter wrote into `model_file`. On the hub, this downloads that file."""
        return self._header.metadata

    @property
    def inputs(self) -> Mapping[str, Shape]:
        """Those of `model_file`, in order. On the hub, this downloads that file."""
        return self._header.inputs

    @property
    def outputs(self) -> Mapping[str, Shape]:
        """Likewise."""
        return self._header.outputs

    @cached_property
    def _header(self) -> Header:
        if self.model_file is None:
            return Header({}, {}, {})
        address = self.address(self.model_file)
        return read_header(locate(address).path if self._hub else Path(address))

    def _require(self, name: str) -> None:
        if not self.has(name):
            alike = [f for f in sorted(self.files) if f.endswith(PurePosixPath(name).suffix)]
            raise ModelError(f"{self.name} has no file {quote(name)}{suggest(name, alike)}")

    def _parsed(self, name: str, parse: Any) -> Mapping[str, Any]:
        if not self.has(name):
            return {}
        path = self.path(name)
        try:
            with path.open("rb") if self._hub else open_allowed(path) as file:
                data = file.read(MAX_CONFIG_BYTES + 1)
            if len(data) > MAX_CONFIG_BYTES:
                raise ValueError(f"it has over {MAX_CONFIG_BYTES // 2**20} MB")
            if not isinstance(parsed := parse(data), dict):
                raise ValueError("it is not a mapping of keys to values")
        except (OSError, ValueError, RecursionError, yaml.YAMLError) as error:
            raise ModelError(f"cannot read {name} of {self.name}: {cause(error)}") from None
        return parsed


def _files_in(folder: Path) -> list[str]:
    """What a job may not read counts as absent."""
    names = []
    for below in ("", *_SUBFOLDERS):
        try:
            with os.scandir(folder / below) as entries:
                found = [e for e in entries if _may_be_of_a_model(e.name) and e.is_file()]
        except OSError:
            continue
        names += [str(PurePosixPath(below, e.name)) for e in found if not refusal(e.path)]
    return names


def _may_be_of_a_model(name: str) -> bool:
    """A model often lies among thousands of photos."""
    return not name.lower().endswith((".jpg", ".jpeg", ".png", ".webp", ".mp4"))
