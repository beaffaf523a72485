"""Build graph.json, which finds faces with UltraFace and gives each its five likeliest classes."""

from pathlib import Path

import skerry
from skerry import ops


def build() -> skerry.Graph:
    image = skerry.Image("image")
    small, placement = ops.stretch(image, size=(320, 240))
    scores, corners = ops.infer("detector", small, outputs=("scores", "boxes"))
    found = ops.decode_boxes(
        placement, corners, scores, units="fraction", background=0, threshold=0.7
    )
    boxes, _, _ = ops.nms(*found, overlap=0.3)
    _, classes = ops.top_k(ops.infer_list("classifier", image, boxes), k=5)
    return skerry.Graph(inputs=[image], outputs={"boxes": boxes, "classes": classes})


if __name__ == "__main__":
    build().save(Path(__file__).with_name("graph.json"))
