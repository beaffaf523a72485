"""Calibrates a graph's int8 networks on what they are fed when it runs in f32."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from skerry._internal import caches
from skerry._internal.files import replacing_folder
from skerry.errors import ModelError, UnavailableError, cause
from skerry.schema.job import Network
from skerry.worker.backends import Context, capabilities_of
from skerry.worker.backends.inference.feeding import Feed
from skerry.worker.backends.inference.model import BoundModel
from skerry.worker.backends.inference.runtime import Engine, Session
from skerry.worker.graph.backend import Activation, Target
from skerry.worker.graph.execution.compiled import CompiledGraph
from skerry.worker.graph.ir.graph import IR
from skerry.worker.models.files import file_digest
from skerry.worker.models.resolving import as_file

ITEMS = 100
FEWEST_REQUESTS = 32  # A network that has had fewer by then is given more items.
MODEL_NAME = "int8.xml"

T = TypeVar("T")
PER_ITEM = 4  # So that one crowd does not outweigh all the other images.
MAX_REQUESTS = 400
MAX_BYTES = 512 << 20


class Recorder(Engine):
    """Keeps what a network is fed, while it runs as usual."""

    lanes = 1

    def __init__(self, engine: Engine) -> None:
        super().__init__(engine.inputs, engine.outputs, engine.precision, device=engine.device)
        self.engine, self.metadata = engine, engine.metadata
        self.requests: list[Request] = []
        self._of_item: list[Request] = []
        self._bytes = 0

    def activation(self, output: int) -> Activation | None:
        return self.engine.activation(output)

    def open(self, feeds: Sequence[Feed | None]) -> Session:
        session = self.engine.open(feeds)

        def run(requests: Iterable[Sequence[Any]]) -> Sequence[Sequence[Any]]:
            copies = [[np.array(array) for array in arrays] for arrays in requests]
            self._of_item += [Request(feeds, arrays) for arrays in copies]
            return session(copies)

        return run

    @property
    def full(self) -> bool:
        return len(self.requests) >= MAX_REQUESTS or self._bytes >= MAX_BYTES

    def end_item(self) -> None:
        """Keep a few of the requests since the last call."""
        # One NaN would become the range of every layer after it.
        sound = [r for r in self._of_item if all(np.isfinite(array).all() for array in r.arrays)]
        self._of_item = []
        count = 0 if self.full else min(PER_ITEM, len(sound))
        for place in range(count):
            self.requests.append(request := sound[place * len(sound) // count])
            self._bytes += sum(array.nbytes for array in request.arrays)

    def digest(self) -> str:
        whole = hashlib.sha256()
        for feeds, arrays in self.requests:
            whole.update(repr([feeds, [(a.shape, a.dtype.str) for a in arrays]]).encode())
            for array in arrays:
                whole.update(array.tobytes())
        return whole.hexdigest()


def wants_int8(networks: Mapping[str, Network]) -> bool:
    return any(network.precision == "int8" for network in networks.values())


def in_f32(networks: Mapping[str, Network], context: Context) -> dict[str, Network]:
    """The networks as they run for a calibration. One that awaits it computes in f32 already."""
    exact = {"precision": "auto" if context.device.kind == "npu" else "f32"}
    return {
        tag: network if network.precision == "int8" else network.model_copy(update=exact)
        for tag, network in networks.items()
    }


def with_models(networks: Mapping[str, Network], models: Mapping[str, Path]) -> dict[str, Network]:
    return {
        tag: as_file(network).model_copy(update={"model": str(models[tag])})
        if tag in models
        else network
        for tag, network in networks.items()
    }


def uncalibrated(target: Target) -> dict[str, BoundModel]:
    models: Mapping[str, Any] = target.models
    return {tag: model for tag, model in models.items() if model.engine.uncalibrated}


def quantizer_versions(target: Target) -> dict[str, str]:
    """Of the libraries that would decide its int8 models."""
    quantizers = map(_quantizer, uncalibrated(target).values())
    return {name: v for quantizer in quantizers for name, v in quantizer.versions().items()}


def _quantizer(model: BoundModel) -> Any:
    return import_module(capabilities_of(model.backend).quantizer)


class Calibration:
    """Call `record`, then `quantize`. The target is of no other use afterwards."""

    def __init__(self, graph: IR, target: Target, context: Context) -> None:
        if context.cache is None:
            raise UnavailableError("cannot keep an int8 model: SKERRY_HOME is not writable")
        self._folder, self._models = context.cache / "int8", uncalibrated(target)
        self._recorders = {tag: Recorder(model.engine) for tag, model in self._models.items()}
        for tag, model in self._models.items():
            model.engine = self._recorders[tag]
        # What is fused with a network would hide its input.
        self._compiled = CompiledGraph(graph, replace(target, lower="none"))
        self.items = 0

    def record(self, items: Iterable[T], run: Callable[[CompiledGraph, T], Any]) -> None:
        """Takes only as many items as the networks need."""
        recorders = self._recorders.values()
        for item in items:
            run(self._compiled, item)
            self.items += 1
            for recorder in recorders:
                recorder.end_item()
            wanting = [recorder for recorder in recorders if not recorder.full]
            fed = all(len(recorder.requests) >= FEWEST_REQUESTS for recorder in wanting)
            if not wanting or (fed and self.items >= ITEMS):
                return

    def quantize(self, last_failure: str = "") -> dict[str, Path]:
        """The quantized model of each tag."""
        for tag, recorder in self._recorders.items():
            if not recorder.requests:
                raise ModelError(
                    f"{self._models[tag].title} got no input from a sample of {self.items} items, "
                    "so it cannot be calibrated for int8. Give inputs that reach it, or use f32"
                    + (last_failure and f". The last failure: {last_failure}")
                )
        return {
            tag: self._quantize(self._models[tag], self._recorders[tag]) for tag in self._models
        }

    def _quantize(self, model: BoundModel, recorder: Recorder) -> Path:
        quantizing = _quantizer(model)
        engine: Any = recorder.engine
        try:
            code = [quantizing.versions(), file_digest(Path(quantizing.__file__))]
            key = json.dumps([model.file.digest, recorder.digest(), code])
            path = self._folder / hashlib.sha256(key.encode()).hexdigest()[:32] / MODEL_NAME
            caches.use(path.parent)
            if not path.is_file():
                self._folder.mkdir(exist_ok=True)
                with replacing_folder(path.parent) as draft:
                    made = draft / MODEL_NAME
                    quantizing.quantize(engine.model, recorder.requests, Request.tensors, made)
        except ModelError as error:
            raise ModelError(f"{model.title}: {error}") from None
        except OSError as error:
            if not path.is_file():  # Or else another process came first.
                raise UnavailableError(f"cannot write {path}: {cause(error)}") from None
        return path


class Request(NamedTuple):
    """Images are kept as `Feed.fit` leaves them, at a quarter of their tensors' size."""

    feeds: Sequence[Feed | None]
    arrays: Sequence[Any]

    def tensors(self) -> list[Any]:
        pairs = zip(self.feeds, self.arrays, strict=True)
        return [array if feed is None else feed.to_tensor(array) for feed, array in pairs]
