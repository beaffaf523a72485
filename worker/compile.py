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
from skerry.worker.backends import Context, backend_names, capabilities_of, load_backend
from skerry.worker.backends.calibration import Calibration, in_f32, uncalibrated, with_models
from skerry.worker.backends.devices import require_device
from skerry.worker.backends.inference.model import BoundModel
from skerry.worker.backends.inference.runtime import Engine, Runtime
from skerry.worker.backends.placement import (
    backends_for_ops,
    check_pins,
    format_for,
    general_runtimes,
    runtimes_for,
    sole_reader,
)
from skerry.worker.graph.backend import CPU, Backend, DeviceLostError, Target
from skerry.worker.graph.builder import Graph, as_networks, ir_of
from skerry.worker.graph.execution.compiled import CompiledGraph
from skerry.worker.graph.ir.graph import IR, blaming
from skerry.worker.graph.passes.networks.binding import refuse_unbound
from skerry.worker.graph.passes.shapes import restore_ops
from skerry.worker.graph.passes.simplify import drop_unused
from skerry.worker.machine.cores import usable_threads
from skerry.worker.models.files import ModelFile, locate
from skerry.worker.models.formats.file_faults import fault_of, refuse_stand_ins
from skerry.worker.models.resolving import as_file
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

    Args:
        graph: One that was built, or that `load_graph` read.
        device: "cpu", "opencl", "cuda", "intel-gpu" or "npu", perhaps numbered, as in "cuda:1".
            Nothing falls back to another device.
        networks: For each tag, a `Network`, or just its model: a path or an `hf://` address.
            They outrank the graph's default bindings.
        islands: The backend to which each named island is pinned.
        lower: Which ops may be compiled into a network's runtime: "none", "exact" for those whose
            results stay the same, or "all".
        threads: By default, all the cores that this process may use. OpenCV has one setting for the
            whole process, which this changes.
        calibration: Typical inputs, for a network with `precision="int8"`: images, items of
            `read_media` or, for a graph with several inputs, tuples or dicts. The first hundred or
            so are used.

    Returns:
        The compiled graph. Call it on one item, or `stream` it over many.

    Raises:
        GraphError: The graph's ops do not fit together, or no backend can run one.
        ModelError: A model cannot be read or does not fit the graph, or int8 has no samples.
        JobError: `islands`, `lower` or `threads` is wrong.
        UsageError: `device` is not the name of one.
        UnavailableError: The device, or a backend's library, is missing on this machine.

    Example:
        >>> run = skerry.compile(graph, networks={"classifier": "resnet50.onnx"})
        >>> run(cv2.imread("cat.jpg"))["scores"]
    """
    require_device(wanted := parse_device(device))
    if lower not in get_args(Lowering):
        raise JobError(f"lower cannot be {quote(lower)}{suggest(lower, get_args(Lowering))}")
    if threads is not None and threads < 1:
        raise JobError(f"threads must be at least 1, got {threads}")
    bound = {**ir_of(graph).networks, **as_networks(networks)}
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
        name: getattr(settings, capabilities_of(name).libraries_setting)
        for name in backend_names(lambda can: can.libraries_setting)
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
                runtimes = runtimes_for(networks[tag], device, pins.get(node.island or ""))
                with blaming(node, graph):
                    self.models[tag] = self._load_model(tag, networks[tag], runtimes)
        used = dict.fromkeys(model.backend for model in self.models.values())
        resident = (name for name in used if capabilities_of(name).device_memory)
        preferred = (*resident, *backends_for_ops(device))
        return Target(self.backends, preferred, self.models, pins, lower)

    def backend(self, name: str) -> Backend:
        if name not in self.backends:
            self.backends[name] = load_backend(name, self.context)
        return self.backends[name]

    def _load_model(self, tag: str, network: Network, runtimes: Sequence[str]) -> BoundModel:
        import_module("skerry.worker.backends.inference.kernels")
        try:
            network = as_file(network, format_for(network, self.context.device, runtimes[0]))
            file = locate(network.model)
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
                    raise ModelError(f"it runs no networks. Use {' or '.join(general_runtimes())}")
                if (reader := sole_reader(file.path.name)) and reader != name:
                    suffix = capabilities_of(reader).own_format
                    raise ModelError(f"a {suffix} file runs only on the {reader} backend")
                engine = runtime.read(file, network)
            except DeviceLostError:
                raise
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
            if not sole_reader(file.path.name) and (fault := fault_of(file.path, said)):
                raise ModelError(f"cannot run {file.path}: {fault}")
            raise ModelError(f"cannot run {file.path}. {said}")
