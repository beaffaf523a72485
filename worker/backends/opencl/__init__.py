"""OpenCV's OpenCL kernels, on `cv2.UMat`. Listing the devices does not load OpenCV."""

from skerry.worker.graph.backend import Capabilities

OPENCL = "opencl"
CAPABILITIES = Capabilities(
    rank=20, ops_on=("opencl",), needs_device="opencl", install="opencv-python-headless"
)
