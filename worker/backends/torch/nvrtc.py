"""Compiles a kernel of CUDA C with the compiler that PyTorch's wheels carry, and launches it.

PyTorch's own ways to do that, Triton among them, need a toolkit or a C compiler on the machine.
"""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

from skerry.worker.backends.torch.device import torch

_BLOCK = 256

# From a number of threads, and the kernel's arguments: tensors, or ints of 64 bits.
Launch = Callable[[int, Sequence[Any]], None]


def compile_kernel(source: str, name: str) -> Launch:
    """For the current device, whose context must be in use. Raises OSError."""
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
