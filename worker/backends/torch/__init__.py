"""Networks from `torch.export`, and the ops around them, on whole batches on one device."""

from skerry.worker.graph.backend import Capabilities

TORCH = "torch"
CAPABILITIES = Capabilities(
    rank=50,
    own_format=".pt2",
    batches=True,
    device_memory=True,
    encoded_input=True,
    any_size=True,
    precisions=lambda device: {"auto": "f16" if device.kind == "cuda" else "f32"},
    import_ahead=("torch",),
    distributions=("torch", "torchvision"),
    install="'skerry[torch]'",
)
