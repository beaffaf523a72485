"""OpenCV and NumPy on the CPU. Each module holds the kernels for the ops module of its name."""

from skerry.worker.graph.backend import Capabilities

CAPABILITIES = Capabilities(
    rank=10, any_size=True, import_ahead=(f"{__name__}.backend",), install="opencv-python-headless"
)
