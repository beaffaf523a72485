"""Networks from `torch.export` and ONNX, and the ops around them, on batches on one device."""

from importlib.util import find_spec
from pathlib import Path

from skerry.schema.devices import Device
from skerry.worker.graph.backend import Capabilities


def _is_installed_for(device: Device) -> bool:
    """It looks at the files, since importing PyTorch takes seconds."""
    if (found := find_spec("torch")) is None or found.origin is None:
        return False
    return device.kind != "cuda" or any(Path(found.origin).parent.glob("lib/*torch_cuda*"))


TORCH = "torch"
CAPABILITIES = Capabilities(
    rank=38,
    networks_on=("cuda",),
    own_format=".pt2",
    converts=_is_installed_for,
    batches=True,
    device_memory=True,
    encoded_input=True,
    any_size=True,
    precisions=lambda device: {"auto": "f16" if device.kind == "cuda" else "f32"},
    import_ahead=(f"{__name__}.backend",),
    distributions=("torch", "onnxruntime", "nvidia"),
    install="'skerry[torch]'",
)
