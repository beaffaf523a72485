"""Which backends a job gets, and what it may ask of them. It goes by their capabilities alone."""

from collections.abc import Iterable, Mapping, Sequence
from importlib import import_module
from pathlib import PurePosixPath

from skerry._internal.validation import quote, suggest
from skerry.errors import JobError, PolicyError
from skerry.schema.devices import Device
from skerry.schema.job import Network
from skerry.worker.backends import backend_names, capabilities_of
from skerry.worker.graph.backend import CPU
from skerry.worker.graph.ir.graph import IR
from skerry.worker.models.files import ONNX


def backends_for_ops(device: Device) -> tuple[str, ...]:
    return (*backend_names(lambda can: device.kind in can.ops_on), CPU)


def runtimes_on(device: Device) -> tuple[str, ...]:
    """Every device has the CPU's runtimes too, but a network goes there only when told to."""
    return backend_names(lambda can: device.kind in can.networks_on)


def general_runtimes() -> tuple[str, ...]:
    """Those that get networks on some device without being named."""
    return backend_names(lambda can: can.networks_on)


def sole_reader(model: str) -> str | None:
    """The backend that alone reads such a file, if there is one."""
    name = PurePosixPath(model).name.lower()
    readers = backend_names(lambda can: can.own_format and name.endswith(can.own_format))
    return next(iter(readers), None)


def runtimes_for(network: Network, device: Device, pinned: str | None = None) -> tuple[str, ...]:
    """The backends to try for a network, in order. `pinned` is the backend of its island."""
    if network.backend or network.providers:
        return (network.backend or _with_providers(),)
    if reader := sole_reader(network.model):
        return (reader,)
    return (pinned,) if pinned and pinned in general_runtimes() else runtimes_on(device)


def format_for(network: Network, device: Device, backend: str | None = None) -> str:
    """The suffix of the file that a repository's part is converted to on this machine."""
    stated = capabilities_of(backend or runtimes_for(network, device)[0])
    # The others' options, and int8, need a file that the others read.
    is_plain = not network.options and network.precision != "int8"
    return stated.own_format if is_plain and stated.converts(device) else ONNX


def _with_providers() -> str:
    return backend_names(lambda can: can.providers)[0]


def import_ahead(networks: Iterable[Network], device: Device) -> None:
    """Import what a job is sure to need. It starts no runtime."""
    for name in (CPU, *(runtimes_for(network, device)[0] for network in networks)):
        for module in capabilities_of(name).import_ahead:
            import_module(module)


def check_pins(graph: IR, pins: Mapping[str, str], device: Device) -> None:
    named = list(dict.fromkeys(node.island for node in graph.nodes if node.island))
    for island, backend in pins.items():
        if island not in named:
            fix = suggest(island, named) or ". Name one with `with skerry.island(...)`"
            raise JobError(f"islands: the graph has no island {quote(island)}{fix}")
        if (needed := capabilities_of(backend).needs_device) and device.kind != needed:
            raise JobError(f"islands.{island}: the {backend} backend needs `device: {needed}`")


def check_job_options(field: str, network: Network) -> None:
    """For a job from the API. Runtimes gain options with each release, so unlisted is refused."""
    stated = capabilities_of(network.backend or _with_providers())
    _check_options(f"{field}.options", network.options, stated.job_options)
    for provider in network.providers:
        for options in provider.values() if isinstance(provider, dict) else ():
            _check_options(f"{field}.providers", options, stated.provider_job_options)


def _check_options(field: str, names: Iterable[str], allowed: Sequence[str]) -> None:
    for name in names:
        if name not in allowed:
            raise PolicyError(
                f"{field}: {quote(name)} is for the operator to set, in SKERRY_RUNTIME_OPTIONS. "
                f"A job may set {', '.join(allowed) or 'no option of this backend'}"
            )
