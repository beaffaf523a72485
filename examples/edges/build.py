"""Build graph.json, which measures how much of a picture is edges."""

from pathlib import Path

import skerry
from skerry import ops


def build() -> skerry.Graph:
    image = skerry.Image("image")
    gray = ops.convert_color(ops.resize(image, size=(320, 240)), to="gray")
    edges = ops.canny(ops.gaussian_blur(gray, size=5), low=50, high=150)
    return skerry.Graph(inputs=[image], outputs={"edges": ops.mean(edges)})


if __name__ == "__main__":
    build().save(Path(__file__).with_name("graph.json"))
