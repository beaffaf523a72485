"""The resize of `sampling` for bytes, as one CUDA kernel in place of some forty passes."""

import ctypes
import logging
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from skerry.errors import cause
from skerry.worker.backends.torch.device import torch
from skerry.worker.backends.torch.values import Images

log = logging.getLogger(__name__)

_BLOCK = 256

# From a number of threads, and the kernel's arguments: tensors, or ints of 64 bits.
Launch = Callable[[int, Sequence[Any]], None]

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


def in_one_pass(images: Images, size: tuple[int, int], inner: Any, origin: Any) -> Any:
    """As `sampling.resized`. None where the kernel cannot run."""
    store = images.store
    if not (store.is_cuda and store.dtype == torch.uint8 and len(images)):
        return None
    if (launch := _compiled(store.device)) is None:
        return None
    result = store.new_empty((len(images), size[1], size[0], images.channels))
    tensors = [tensor.contiguous() for tensor in (store, images.places, inner, origin)]
    launch(len(images) * size[0] * size[1], [*tensors, result, *result.shape])
    return result


@cache
def _compiled(device: Any) -> Launch | None:
    torch.cuda.synchronize(device)  # This thread may have yet to enter the context.
    try:
        return compile_kernel(_SOURCE, "bilinear")
    except OSError as error:
        log.warning("resizing takes the slower way, as NVRTC failed: %s", cause(error))
        return None


def compile_kernel(source: str, name: str) -> Launch:
    """Compile CUDA C for the current device, whose context must be in use. Raises OSError.

    It uses the compiler that PyTorch's wheels carry. PyTorch's own ways, Triton among them, need a
    toolkit or a C compiler on the machine.
    """
    nvrtc = ctypes.CDLL(f"libnvrtc.so.{str(torch.version.cuda).partition('.')[0]}")
    driver = ctypes.CDLL("libcuda.so.1")
    program, module, function = (ctypes.c_void_p() for _ in range(3))
    major, minor = torch.cuda.get_device_capability()
    # A fused multiply-add rounds once where the CPU rounds twice.
    options = [f"--gpu-architecture=sm_{major}{minor}".encode(), b"--fmad=false"]
    size = ctypes.c_size_t()
    _call(nvrtc.nvrtcCreateProgram, ctypes.byref(program), source.encode(), None, 0, None, None)
    try:
        _call(nvrtc.nvrtcCompileProgram, program, 2, (ctypes.c_char_p * 2)(*options))
        _call(nvrtc.nvrtcGetCUBINSize, program, ctypes.byref(size))
        _call(nvrtc.nvrtcGetCUBIN, program, binary := ctypes.create_string_buffer(size.value))
    finally:
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    _call(driver.cuModuleLoadData, ctypes.byref(module), binary)
    _call(driver.cuModuleGetFunction, ctypes.byref(function), module, name.encode())

    def launch(threads: int, arguments: Sequence[Any]) -> None:
        values = [ctypes.c_int64(a if isinstance(a, int) else a.data_ptr()) for a in arguments]
        pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
        shape = (-(-threads // _BLOCK), 1, 1, _BLOCK, 1, 1)
        _call(driver.cuLaunchKernel, function, *shape, 0, stream, pointers, None)

    return launch


def _call(function: Any, *arguments: Any) -> None:
    if status := function(*arguments):
        raise OSError(f"{function.__name__} failed with code {status}")
