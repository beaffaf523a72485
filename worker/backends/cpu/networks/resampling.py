from typing import Any

import numpy as np

from skerry.worker.backends.cpu.flags import Mat
from skerry.worker.backends.cpu.video.frames import pixels_of
from skerry.worker.graph.kernels import kernel
from skerry.worker.graph.ops.networks import resampling as ops

# Where the scaled image is so many times the part that is kept, only that part is computed. Pillow
# may then round a value the other way, so ordinary images are scaled whole.
_MOST_WASTE = 8


@kernel(ops.resample)
def resample(image: Mat, **params: Any) -> tuple[Mat, Mat]:
    from PIL import Image  # Most graphs never need it.

    pixels = pixels_of(image)
    source = pixels.shape[1::-1]
    inner, corner = ops.place(params, source)
    size = params["size"] or inner
    how = Image.Resampling[params["filter"].upper()]
    kept = (-corner[0], -corner[1], size[0] - corner[0], size[1] - corner[1])
    whole = Image.fromarray(pixels)
    if inner[0] * inner[1] > _MOST_WASTE * size[0] * size[1]:
        edges = np.clip(kept, 0, inner * 2)
        box: Any = tuple(edges * (source * 2) / (inner * 2))
        scaled = whole.resize((int(edges[2] - edges[0]), int(edges[3] - edges[1])), how, box)
        kept = tuple(kept - np.tile(edges[:2], 2))
    else:
        scaled = whole.resize(inner, how)
    result = scaled if scaled.size == size and kept[:2] == (0, 0) else scaled.crop(kept)
    return np.array(result), np.array([source, size, inner, corner], np.int32)
