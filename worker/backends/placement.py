"""Which backends a device prefers, and whether a job's pins make sense. It loads no backend."""

from collections.abc import Mapping

from skerry._internal.validation import quote, suggest
from skerry.errors import JobError
from skerry.schema.devices import Device
from skerry.schema.job import Network
from skerry.worker.backends import RUNTIMES
from skerry.worker.graph.backend import CPU, TORCH
from skerry.worker.graph.ir.graph import IR, Node
from skerry.worker.models.files import is_exported_program

# Every device has the CPU backends too, but a network goes there only when told to.
_FOR_OPS = {"opencl": ("opencl", CPU), "intel-gpu": ("openvino", CPU), "npu": ("openvino", CPU)}
_FOR_NETWORKS = {"cuda": ("onnxruntime",), "intel-gpu": ("openvino",), "npu": ("openvino",)}


def backends_for_ops(device: Device) -> tuple[str, ...]:
    return _FOR_OPS.get(device.kind, (CPU,))


def runtimes_for(
    node: Node, network: Network, device: Device, pins: Mapping[str, str]
) -> tuple[str, ...]:
    """The backends to try for a node's network, in order."""
    if network.backend or network.providers:
        return (network.backend or "onnxruntime",)
    if is_exported_program(network.model):
        return (TORCH,)
    if (pinned := pins.get(node.island or "")) in RUNTIMES:
        return (pinned,)
    return runtimes_on(device)


def runtimes_on(device: Device) -> tuple[str, ...]:
    return _FOR_NETWORKS.get(device.kind, RUNTIMES)


def check_pins(graph: IR, pins: Mapping[str, str], device: Device) -> None:
    named = list(dict.fromkeys(node.island for node in graph.nodes if node.island))
    for island, backend in pins.items():
        if island not in named:
            fix = suggest(island, named) or ". Name one with `with skerry.island(...)`"
            raise JobError(f"islands: the graph has no island {quote(island)}{fix}")
        if backend == "opencl" and device.kind != "opencl":
            raise JobError(f"islands.{island}: the opencl backend needs `device: opencl`")
