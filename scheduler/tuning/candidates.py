"""The ways to run a job that are worth trying on this machine."""

from collections.abc import Collection
from contextlib import suppress

from skerry.errors import SkerryError
from skerry.scheduler.tuning.job_editing import Keys
from skerry.scheduler.tuning.report import Candidate, Choice
from skerry.schema.devices import parse_device
from skerry.schema.job import JobSpec, Network
from skerry.worker.backends import Context
from skerry.worker.backends.placement import runtimes_on
from skerry.worker.graph.backend import TORCH
from skerry.worker.models.files import is_exported_program

PRECISIONS = ("f32", "bf16", "f16", "int8")


def candidates_for(spec: JobSpec, precisions: Collection[str]) -> list[Candidate]:
    """Exact f32 comes first, and what may lose more comes later."""
    runtimes = runtimes_on(device := parse_device(spec.device))
    offered = _on_openvino(spec) if spec.networks and "openvino" in runtimes else {}

    def choice(network: Network, backend: str | None, precision: str) -> Choice:
        if is_exported_program(network.model):  # No other backend reads it.
            usual = "f16" if device.kind == "cuda" else "f32"
            precision = usual if precision == "auto" else precision
            return Choice(backend=network.backend or TORCH, precision=precision)
        own = network.backend or ("onnxruntime" if network.providers else runtimes[0])
        # Options belong to one backend.
        backend = own if backend is None or network.options or network.providers else backend
        if precision == "auto":
            precision = offered.get("auto", "f32") if backend == "openvino" else "f32"
        return Choice(backend=backend, precision=precision)

    def for_all(backend: str | None, precision: str) -> dict[str, Choice]:
        return {tag: choice(network, backend, precision) for tag, network in spec.networks.items()}

    exact = for_all(None, "f32")
    current = {tag: choice(net, None, net.precision) for tag, net in spec.networks.items()}
    ways = [exact, *(for_all(backend, "f32") for backend in runtimes)]
    for precision in (name for name in PRECISIONS[1:] if name in offered and name in precisions):
        lower = for_all("openvino", precision)
        lower = {tag: way for tag, way in lower.items() if way.backend == "openvino"}
        if precision == "int8":  # One network may bear it, and another not.
            ways += [exact | {tag: way} for tag, way in lower.items()]
        ways.append(exact | lower)
    ways.append(current)
    return [
        Candidate(networks=way, decode=decode, current=(way, decode) == (current, spec.decode))
        for decode in ("exact", "fast")
        for number, way in enumerate(ways)
        if way not in ways[:number]
    ]


def _on_openvino(spec: JobSpec) -> dict[str, str]:
    """What each precision that the device has comes to."""
    from skerry.worker.backends.openvino.device import OpenVinoDevice

    device, offered = OpenVinoDevice(Context(parse_device(spec.device), 1, None)), {}
    for name in (*PRECISIONS, "auto"):
        with suppress(SkerryError):
            offered[name] = device.resolve_precision(name)
    return offered


def applied(spec: JobSpec, candidate: Candidate) -> JobSpec:
    networks = {
        tag: network.model_copy(update=candidate.networks[tag].model_dump())
        for tag, network in spec.networks.items()
    }
    return spec.model_copy(update={"networks": networks, "decode": candidate.decode})


def changes_between(old: Candidate, new: Candidate) -> dict[Keys, str]:
    changes: dict[Keys, str] = {("decode",): new.decode} if new.decode != old.decode else {}
    for tag, choice in new.networks.items():
        if choice != old.networks[tag]:  # `auto` would mean something else on another backend.
            changes["networks", tag, "precision"] = choice.precision
        if choice.backend != old.networks[tag].backend:
            changes["networks", tag, "backend"] = choice.backend
    return changes
