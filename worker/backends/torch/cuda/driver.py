"""Calls NVIDIA's driver, and compiles and launches the kernels of this folder."""

import ctypes
import hashlib
import logging
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from skerry._internal import caches
from skerry._internal.files import replacing
from skerry.errors import cause

log = logging.getLogger(__name__)

torch: Any = import_module("torch")

BLOCK = 256  # Threads.
_BLOCKING_SYNC = 4  # CU_CTX_SCHED_BLOCKING_SYNC

# From a kernel's name, a number of threads, and its arguments: tensors, or ints of 64 bits.
Launch = Callable[[str, int, Sequence[Any]], None]

_compiling = threading.Lock()
_launchers: dict[int, Launch | None] = {}


def call(function: Any, *arguments: Any) -> None:
    """Raises OSError unless the function of a CUDA library succeeds."""
    if status := function(*arguments):
        raise OSError(f"{function.__name__} failed with code {status}")


@cache
def _driver() -> Any:
    return ctypes.CDLL("libcuda.so.1")


def sleep_while_waiting(number: int) -> None:
    """By default CUDA spins, on the core that should be reading the next batch."""
    _driver().cuDevicePrimaryCtxSetFlags_v2(number, _BLOCKING_SYNC)


def enter_context(number: int) -> None:
    """Give this thread PyTorch's context. PyTorch itself does so only once it needs it."""
    call(_driver().cuCtxSetCurrent, _context(number))


@cache
def _context(number: int) -> ctypes.c_void_p:
    call(_driver().cuDevicePrimaryCtxRetain, ctypes.byref(context := ctypes.c_void_p()), number)
    return context


def current_stream() -> ctypes.c_void_p:
    return ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)


def fill(tensor: Any, address: int) -> None:
    """Copy from another library's memory, on the tensor's own device."""
    if not tensor.is_cuda:
        ctypes.memmove(tensor.data_ptr(), address, tensor.nbytes)
    elif tensor.nbytes:
        numbers = map(ctypes.c_uint64, (tensor.data_ptr(), address, tensor.nbytes))
        call(_driver().cuMemcpyDtoDAsync_v2, *numbers, current_stream())


def source() -> str:
    return "\n".join(path.read_text() for path in sorted(Path(__file__).parent.glob("*.cu")))


def launcher(device: Any, folder: Path | None = None) -> Launch | None:
    """None where the kernels cannot run. The device's context must be in use.

    The first call compiles them, or finds them in that cache.
    """
    if device.type != "cuda":
        return None
    with _compiling:
        if device.index not in _launchers:
            _launchers[device.index] = _load(device.index, folder)
        return _launchers[device.index]


def _load(number: int, folder: Path | None) -> Launch | None:
    driver, module = _driver(), ctypes.c_void_p()
    try:
        call(driver.cuModuleLoadData, ctypes.byref(module), _binary(number, folder))
    except OSError as error:
        log.warning("the cores will decode and resize, as NVRTC failed: %s", cause(error))
        return None

    @cache
    def find(name: str) -> ctypes.c_void_p:
        function = ctypes.c_void_p()
        call(driver.cuModuleGetFunction, ctypes.byref(function), module, name.encode())
        return function

    def launch(name: str, threads: int, arguments: Sequence[Any]) -> None:
        values = [ctypes.c_int64(a if isinstance(a, int) else a.data_ptr()) for a in arguments]
        pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        shape = (-(-threads // BLOCK), 1, 1, BLOCK, 1, 1)
        call(driver.cuLaunchKernel, find(name), *shape, 0, current_stream(), pointers, None)

    return launch


def _binary(number: int, folder: Path | None) -> bytes:
    major, minor = torch.cuda.get_device_capability(number)
    # A fused multiply-add rounds once where the CPU rounds twice.
    options = [f"--gpu-architecture=sm_{major}{minor}", "--fmad=false"]
    if folder is None:
        return _compiled(options)
    key = hashlib.sha256(repr([source(), options, torch.version.cuda]).encode()).hexdigest()
    kept = caches.use(folder / "torch" / f"{key[:32]}.cubin")
    with suppress(OSError):
        stored = kept.read_bytes()
        if stored[:32] == hashlib.sha256(stored[32:]).digest():  # The driver checks nothing.
            return stored[32:]
    binary = _compiled(options)
    with suppress(OSError):
        kept.parent.mkdir(exist_ok=True)
        with replacing(kept) as draft:
            draft.write(hashlib.sha256(binary).digest() + binary)
    return binary


def _compiled(options: Sequence[str]) -> bytes:
    """It uses the compiler that PyTorch's wheels carry.

    PyTorch's own ways, Triton among them, need a toolkit or a C compiler on the machine.
    """
    nvrtc = ctypes.CDLL(f"libnvrtc.so.{str(torch.version.cuda).partition('.')[0]}")
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    words = (ctypes.c_char_p * len(options))(*map(str.encode, options))
    call(nvrtc.nvrtcCreateProgram, ctypes.byref(program), source().encode(), None, 0, None, None)
    try:
        call(nvrtc.nvrtcCompileProgram, program, len(words), words)
        call(nvrtc.nvrtcGetCUBINSize, program, ctypes.byref(size))
        call(nvrtc.nvrtcGetCUBIN, program, binary := ctypes.create_string_buffer(size.value))
    finally:
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    return binary.raw
