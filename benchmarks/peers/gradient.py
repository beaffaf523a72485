"""The nine-op gradient chain. `contenders/chains.py` has the same steps for OpenCV and G-API."""

import skerry
from skerry import ops


def build() -> skerry.Graph:
    image = skerry.Image("image")
    smooth = ops.gaussian_blur(ops.convert_color(image, to="gray"), size=5)
    across = ops.sobel(smooth, dx=1, dtype="float32")
    down = ops.sobel(smooth, dy=1, dtype="float32")
    length = ops.sqrt(ops.add(ops.multiply(across, across), ops.multiply(down, down)))
    return skerry.Graph(inputs=[image], outputs={"gradient": ops.convert(length, dtype="uint8")})
