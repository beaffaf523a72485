"""The backends and precisions that this machine offers a job's networks."""

from contextlib import suppress

from skerry.errors import SkerryError
from skerry.schema.devices import parse_device
from skerry.schema.job import JobSpec, Network
from skerry.worker.backends import Context
from skerry.worker.backends.placement import runtimes_on
from skerry.worker.graph.backend import TORCH
from skerry.worker.models.files import is_exported_program

PRECISIONS = ("f32", "bf16", "f16", "int8")


class Offer:
    reducing_backend = "openvino"  # The one whose lower precisions are tried.

    def __init__(self, spec: JobSpec) -> None:
        self._device = parse_device(spec.device)
        self.backends = runtimes_on(self._device)
        wanted = spec.networks and self.reducing_backend in self.backends
        self.precisions = _on_openvino(spec) if wanted else {}

    def settle(self, network: Network, backend: str | None, precision: str) -> tuple[str, str]:
        """The backend and precision that a network gets when these are asked for."""
        if is_exported_program(network.model):  # No other backend reads it.
            usual = "f16" if self._device.kind == "cuda" else "f32"
            return network.backend or TORCH, usual if precision == "auto" else precision
        own = network.backend or ("onnxruntime" if network.providers else self.backends[0])
        # Options belong to one backend.
        backend = own if backend is None or network.options or network.providers else backend
        if precision == "auto":
            precision = self.precisions.get("auto", "f32") if backend == "openvino" else "f32"
        return backend, precision


def _on_openvino(spec: JobSpec) -> dict[str, str]:
    """What each precision that the device has comes to."""
    from skerry.worker.backends.openvino.device import OpenVinoDevice

    device, offered = OpenVinoDevice(Context(parse_device(spec.device), 1, None)), {}
    for name in (*PRECISIONS, "auto"):
        with suppress(SkerryError):
            offered[name] = device.resolve_precision(name)
    return offered
