import math
from functools import cache, lru_cache
from typing import Any

import numpy as np

from skerry.worker.backends.cpu.networks import resampling as on_cpu
from skerry.worker.backends.torch import TORCH
from skerry.worker.backends.torch.cuda import driver
from skerry.worker.backends.torch.device import beside, torch
from skerry.worker.backends.torch.sampling import stack_of
from skerry.worker.backends.torch.values import Images
from skerry.worker.graph.kernels import Shapes, kernel
from skerry.worker.graph.ops.networks import resampling as ops

# How many pixels each filter spans, in the order of `Filter` in resizing.cu.
_DIAMETERS = {"box": 1, "bilinear": 2, "hamming": 2, "bicubic": 4, "lanczos": 6}


def _has_no_weights(shapes: Shapes, *, filter: str, **_: Any) -> str | None:
    return None if filter in _DIAMETERS else f"it lacks the filter {filter}"


@kernel(ops.resample, on=TORCH, unless=_has_no_weights)
def resample(image: Images, **params: Any) -> tuple[Images, Any]:
    """Results of several sizes lie in the corners of one stack."""
    how = tuple(params.items())
    placed = np.array([_placement(how, size) for size in image.each_size()]).reshape(-1, 4, 2)
    placements = beside(placed, image.store.device)
    (width, height), count = placed[:, 1].max(0).tolist(), len(image)
    stack = image.store.new_empty((count, height, width, image.channels))
    if launch := driver.launcher(stack.device):
        diameter, number = _DIAMETERS[params["filter"]], list(_DIAMETERS).index(params["filter"])
        depth = 4 + math.ceil(diameter * max((placed[:, 0] / placed[:, 2]).max(), 1))
        tables = stack.new_empty((count, depth, width + height), dtype=torch.int32)
        weights = [placements, tables, count, height, width, depth, number, diameter]
        launch("filter_weights", count * (width + height), weights)
        tensors = [image.store, image.places.contiguous(), placements, tables, stack]
        launch("resample", count * width * height, [*tensors, *stack.shape, depth, _chooses()])
    else:
        _with_pillow(image, stack, params)
    result = Images.stacked(stack)
    if (placed[:, 1] != (width, height)).any():
        result = result.windows(torch.zeros_like(result.sizes), placements[:, 1])
    return result, placements.int()


@lru_cache(maxsize=2**14)
def _placement(how: tuple[tuple[str, Any], ...], source: tuple[int, int]) -> tuple[int, ...]:
    inner, corner = ops.place(params := dict(how), source)
    return *source, *(params["size"] or inner), *inner, *corner


@cache
def _chooses() -> bool:
    """Whether this release of Pillow may scale down the columns first, which rounds otherwise."""
    from PIL import Image

    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (60, 12), np.uint8))
    return image.resize((11, 9)).tobytes() != image.resize((11, 60)).resize((11, 9)).tobytes()


def _with_pillow(image: Images, stack: Any, params: dict[str, Any]) -> None:
    for number in range(len(image)):
        pixels = stack_of(image[number : number + 1])[0].squeeze(2).cpu().numpy()
        scaled = np.atleast_3d(on_cpu.resample(pixels, **params)[0])
        stack[number, : scaled.shape[0], : scaled.shape[1]] = torch.from_numpy(scaled)
