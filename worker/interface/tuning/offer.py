"""The backends and precisions that this machine offers a job's networks."""

from skerry.schema.devices import parse_device
from skerry.schema.job import JobSpec, Network
from skerry.worker.backends import capabilities_of
from skerry.worker.backends.placement import runtimes_for, runtimes_on, sole_reader

PRECISIONS = ("f32", "bf16", "f16", "int8")


class Offer:
    def __init__(self, spec: JobSpec) -> None:
        self._device = parse_device(spec.device)
        self.backends = runtimes_on(self._device)
        self.reducing_backend = self.backends[0]  # The one whose lower precisions are tried.
        self.precisions = self._precisions(self.reducing_backend) if spec.networks else {}

    def settle(self, network: Network, backend: str | None, precision: str) -> tuple[str, str]:
        """The backend and precision that a network gets when these are asked for."""
        # Options belong to one backend, and so do some files.
        if backend is None or network.options or network.providers or sole_reader(network.model):
            backend = runtimes_for(network, self._device)[0]
        # A backend with a format of its own runs other files as they are.
        if capabilities_of(backend).own_format and not (network.part or sole_reader(network.model)):
            return backend, "f32"
        if precision == "auto":
            precision = self._precisions(backend).get("auto", "f32")
        return backend, precision

    def _precisions(self, backend: str) -> dict[str, str]:
        return dict(capabilities_of(backend).precisions(self._device))
