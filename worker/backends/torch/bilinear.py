"""The resize of `sampling` for bytes, as one CUDA kernel in place of some forty passes."""

import logging
from functools import cache
from typing import Any

from skerry.errors import cause
from skerry.worker.backends.torch.device import torch
from skerry.worker.backends.torch.nvrtc import Launch, compile_kernel
from skerry.worker.backends.torch.values import Pictures

log = logging.getLogger(__name__)

_SOURCE = """
typedef long long Int;
struct Place { Int start, down, across, deep, width, height; };
struct Pair { Int x, y; };
struct Taps { Int first, second; float share; };

__device__ Taps taps(Int place, Int length, Int inner) {
    float position = (place + 0.5) * (1 / ((double) inner / length)) - 0.5;
    Int first = floorf(position);
    return {min(max(first, 0LL), length - 1), min(max(first + 1, 0LL), length - 1),
            position - first};
}

__device__ int weight(float share) { return __float2int_rn(share * 2048); }

extern "C" __global__ void bilinear(
    const unsigned char* store, const Place* places, const Pair* inner, const Pair* origin,
    unsigned char* result, Int count, Int height, Int width, Int channels
) {
    Int pixel = (Int) blockIdx.x * blockDim.x + threadIdx.x, n = pixel / (width * height);
    if (n >= count) return;
    Place p = places[n];
    int within = pixel - n * width * height;
    Taps x = taps(within % (int) width - origin[n].x, p.width, inner[n].x);
    Taps y = taps(within / (int) width - origin[n].y, p.height, inner[n].y);
    if (x.first == x.second) x.share = 0;
    for (int channel = 0; channel < channels; ++channel) {
        int total = 2;
        for (int lower = 0; lower < 2; ++lower) {
            const unsigned char* row =
                store + p.start + channel * p.deep + (lower ? y.second : y.first) * p.down;
            int line = row[x.first * p.across] * weight(1 - x.share)
                + row[x.second * p.across] * weight(x.share);
            total += (line >> 4) * weight(lower ? y.share : 1 - y.share) >> 16;
        }
        result[pixel * channels + channel] = total >> 2;
    }
}
"""


def in_one_pass(pictures: Pictures, size: tuple[int, int], inner: Any, origin: Any) -> Any:
    """As `sampling.resized`. None where the kernel cannot run."""
    store = pictures.store
    if not (store.is_cuda and store.dtype == torch.uint8 and len(pictures)):
        return None
    if (launch := _compiled(store.device)) is None:
        return None
    result = store.new_empty((len(pictures), size[1], size[0], pictures.channels))
    tensors = [tensor.contiguous() for tensor in (store, pictures.places, inner, origin)]
    launch(len(pictures) * size[0] * size[1], [*tensors, result, *result.shape])
    return result


@cache
def _compiled(device: Any) -> Launch | None:
    torch.cuda.synchronize(device)  # This thread may have yet to enter the context.
    try:
        return compile_kernel(_SOURCE, "bilinear")
    except OSError as error:
        log.warning("resizing takes the slower way, as NVRTC failed: %s", cause(error))
        return None
