"""Joins the compiler to the backends: loads a graph's networks, and compiles it for a device."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from typing import Any, get_args

from skerry._internal.validation import quote, suggest
from skerry.errors import JobError, ModelError, UnavailableError
from skerry.schema.devices import Device, parse_device
from skerry.schema.job import Lowering, Network
from skerry.schema.settings import Settings
from skerry.worker.backends import RUNTIMES, Context, load_backend
from skerry.worker.backends.calibration import Calibration, in_f32, uncalibrated, with_models
from skerry.worker.backends.devices import require_device
from skerry.worker.backends.inference.model import BoundModel
from skerry.worker.backends.inference.runtime import Engine, Runtime
from skerry.worker.backends.placement import backends_for_ops, check_pins, runtimes_for
from skerry.worker.graph.backend import CPU, TORCH, Backend, Target
from skerry.worker.graph.builder import Graph, ir_of
from skerry.worker.graph.execution.compiled import CompiledGraph
from skerry.worker.graph.ir.graph import IR, blaming
from skerry.worker.graph.passes.networks.binding import refuse_unbound
from skerry.worker.graph.passes.restore import restore_ops
from skerry.worker.graph.passes.simplify import drop_unused
from skerry.worker.machine.cores import usable_threads
from skerry.worker.models.file_faults import fault_of, refuse_stand_ins
from skerry.worker.models.files import ModelFile, is_exported_program, locate
from skerry.worker.plugins.loading import load_plugins


def compile(
    graph: Graph,
    device: str = "cpu",
    networks: Mapping[str, Network | str | os.PathLike[str]] | None = None,
    *,
    islands: Mapping[str, str] | None = None,
    lower: Lowering = "exact",
    threads: int | None = None,
    calibration: Iterable[Any] | None = None,
) -> CompiledGraph:
    """Make a graph callable, with a model bound to each of its network tags.

    `islands` pins named islands to backends, and `lower` says which ops may be compiled into
    OpenVINO. `threads` defaults to all the cores that this process may use. OpenCV has one setting
    for the whole process, which this changes.

    A network with `precision="int8"` is calibrated on the first hundred or so of `calibration`:
    pictures, items of `read_media` or, for a graph with several inputs, tuples or dicts.
    """
    require_device(wanted := parse_device(device))
    if lower not in get_args(Lowering):
        raise JobError(f"lower cannot be {quote(lower)}{suggest(lower, get_args(Lowering))}")
    if threads is not None and threads < 1:
        raise JobError(f"threads must be at least 1, got {threads}")
    bound = {
        tag: network if isinstance(network, Network) else Network(network)
        for tag, network in (networks or {}).items()
    }
    check_pins(ir_of(graph), islands or {}, wanted)
    settings = Settings.load()
    load_plugins(settings.plugins)
    context = make_context(settings, wanted, threads or usable_threads())
    target = Loader(context).target(ir_of(graph), bound, islands or {}, lower)
    if waiting := uncalibrated(target):
        if not isinstance(calibration, Iterable) or isinstance(calibration, str | bytes | Mapping):
            raise ModelError(
                f"network {quote(next(iter(waiting)))}: int8 needs samples to calibrate on. "
                "Give compile a list of typical inputs as `calibration`"
            )
        exact = Loader(context).target(ir_of(graph), in_f32(bound, context), islands or {}, lower)
        calibrating = Calibration(ir_of(graph), exact, context)
        calibrating.record(calibration, _run_sample)
        bound = with_models(bound, calibrating.quantize())
        target = Loader(context).target(ir_of(graph), bound, islands or {}, lower)
    return CompiledGraph(ir_of(graph), target)


def _run_sample(compiled: CompiledGraph, sample: Any) -> None:
    if isinstance(sample, Mapping):
        compiled(**sample)
    else:
        list(compiled.stream([sample], live=False))


def make_context(settings: Settings, device: Device, threads: int) -> Context:
    cache = None  # Compiling only takes longer without one.
    with suppress(UnavailableError):
        cache = folder if os.access(folder := settings.folder("cache"), os.W_OK) else None
    libraries = {
        "openvino": settings.openvino_extensions,
        "onnxruntime": settings.onnxruntime_libraries,
    }
    return Context(device, threads, cache, libraries, options=settings.runtime_options)


class Loader:
    """Loads the backends and models that one graph needs."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.backends: dict[str, Backend] = {}
        self.models: dict[str, BoundModel] = {}

    def target(
        self,
        graph: IR,
        networks: Mapping[str, Network],
        pins: Mapping[str, str] = {},
        lower: Lowering = "exact",
    ) -> Target:
        self.context = replace(self.context, lower=lower)
        device = self.context.device
        graph = drop_unused(restore_ops(graph))
        refuse_unbound(graph, networks)
        for name in (CPU, *backends_for_ops(device), *pins.values()):
            self.backend(name)
        for node in graph.nodes:
            if (tag := node.network) is not None and tag not in self.models:
                runtimes = runtimes_for(node, networks[tag], device, pins)
                with blaming(node, graph):
                    self.models[tag] = self._load_model(tag, networks[tag], runtimes)
        preferred = backends_for_ops(device)
        if any(model.backend == TORCH for model in self.models.values()):
            preferred = (TORCH, *preferred)
        return Target(self.backends, preferred, self.models, pins, lower)

    def backend(self, name: str) -> Backend:
        if name not in self.backends:
            self.backends[name] = load_backend(name, self.context)
        return self.backends[name]

    def _load_model(self, tag: str, network: Network, runtimes: Sequence[str]) -> BoundModel:
        import_module("skerry.worker.backends.inference.kernels")
        try:
            file = locate(network.model, self.context.cache)
            refuse_stand_ins(file)
            return BoundModel(tag, network, file, self._engines(file, network, runtimes))
        except ModelError as error:
            raise ModelError(f"network {quote(tag)}: {error}") from None

    def _engines(
        self, file: ModelFile, network: Network, runtimes: Sequence[str]
    ) -> Iterator[tuple[str, Engine]]:
        """The model on each runtime that reads it, best first. None is loaded before its turn."""
        refusals, last_resorts = [], []
        for name in runtimes:
            try:
                runtime = self.backend(name)
                if not isinstance(runtime, Runtime):
                    raise ModelError(f"it runs no networks. Use {' or '.join(RUNTIMES)}")
                if name != TORCH and is_exported_program(file.path.name):
                    raise ModelError("a .pt2 file runs only on the torch backend")
                engine = runtime.read(file, network)
            except (ModelError, UnavailableError) as error:
                refusals.append(f"{name}: {str(error).rstrip('.')}.")
                continue
            if engine.last_resort:
                last_resorts.append((name, engine))
            else:
                yield name, engine
        yield from last_resorts
        if len(refusals) == len(runtimes):
            said = f"On {' On '.join(refusals)}"
            if TORCH not in runtimes and (fault := fault_of(file.path, said)):
                raise ModelError(f"cannot run {file.path}: {fault}")
            raise ModelError(f"cannot run {file.path}. {said}")
