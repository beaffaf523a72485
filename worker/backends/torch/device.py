"""The device that PyTorch computes on: its streams, its pinned memory and its faults."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from skerry.errors import ModelError, SkerryError, cause
from skerry.schema.devices import Device
from skerry.worker.backends.torch.cuda import driver
from skerry.worker.graph.backend import DeviceLostError

torch: Any = import_module("torch")

GPU_BATCH, CPU_BATCH = 256, 8
# What CUDA, cuDNN, cuBLAS and ONNX Runtime say, which get their memory apart from PyTorch.
_NO_MEMORY = ("out of memory", "ALLOC_FAILED", "ALLOCATION_FAILED", "Failed to allocate memory")


def lacks_memory(error: Exception) -> bool:
    if isinstance(error, SkerryError):  # It may quote a file's name.
        return False
    return isinstance(error, torch.OutOfMemoryError) or any(s in str(error) for s in _NO_MEMORY)


class SideStream:
    """For work beside the networks, by one thread at a time."""

    def __init__(self, device: "Accelerator") -> None:
        self._device, self.lock = device, threading.Lock()
        self.stream = torch.cuda.Stream(device.name) if device.is_gpu else None

    @contextmanager
    def working(self) -> Iterator[None]:
        with self.lock, self._device.on(self.stream):
            yield

    def wait(self) -> None:
        if self.stream:
            self.stream.synchronize()

    def hand_over(self, tensors: Sequence[Any]) -> None:
        """Let the networks' stream read what this one is writing."""
        if self.stream:
            self._device.stream.wait_stream(self.stream)
            for tensor in tensors:
                tensor.record_stream(self._device.stream)


class Accelerator:
    """A CUDA device; on any other, the CPU, which runs the same code."""

    def __init__(self, device: Device, threads: int, cache: Path | None) -> None:
        self.cache = cache
        self.is_gpu, self.number = device.kind == "cuda", device.number
        self.name = str(device) if self.is_gpu else "cpu"
        self.batch = GPU_BATCH if self.is_gpu else CPU_BATCH  # Halved when memory runs out.
        self._turn = threading.RLock()  # Recorded graphs have fixed buffers.
        torch.set_num_threads(threads)
        if self.is_gpu:
            if not torch.cuda.is_available():
                raise ModelError(
                    f"PyTorch {torch.__version__} finds no GPU. Install its CUDA build"
                )
            driver.sleep_while_waiting(device.number)
            # TF32, which cuDNN uses by default, would put f32 answers beyond 1e-4 of the CPU's.
            torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
        try:
            self.stream: Any = torch.cuda.Stream(self.name) if self.is_gpu else None
            self._copying, self.jpegs, self.videos = (SideStream(self) for _ in range(3))
        except RuntimeError as error:
            raise DeviceLostError(f"{self.name} cannot be used: {cause(error)}") from None

    @contextmanager
    def on(self, stream: Any) -> Iterator[None]:
        if not self.is_gpu:
            yield
            return
        with torch.cuda.device(self.number), torch.cuda.stream(stream):
            driver.enter_context(self.number)
            yield

    @contextmanager
    def computing(self) -> Iterator[None]:
        with self._turn, torch.no_grad(), self.on(self.stream):
            yield

    def without_decoders(self) -> AbstractContextManager[object]:
        """A decoder may wait for the whole device, which would spoil a graph's recording."""
        locks = ExitStack()
        for side in (self.jpegs, self.videos):
            locks.enter_context(side.lock)
        return locks

    def launcher(self) -> driver.Launch | None:
        return driver.launcher(torch.device(self.name), self.cache)

    def tensor(self, data: Any) -> Any:
        """A little data from the host."""
        return beside(np.array(data), torch.device(self.name))

    def staged(self, arrays: Sequence[Any], dtype: str) -> Any:
        """The arrays, end to end, in memory that the device can read by itself."""
        size = sum(array.size for array in arrays)
        staged = torch.empty(size, dtype=getattr(torch, dtype), pin_memory=self.is_gpu)
        room, start = staged.numpy(), 0
        for array in arrays:
            room[start : start + array.size].reshape(array.shape)[...] = array
            start += array.size
        return staged

    def send(self, arrays: Sequence[Any], dtype: str) -> Any:
        """The arrays as one flat tensor, which is copied while earlier work goes on."""
        staged = self.staged(arrays, dtype)
        with self._copying.working():
            sent = staged.to(self.name, non_blocking=True)
        self._copying.hand_over([sent])
        return sent

    def wait(self) -> None:
        if self.is_gpu:
            self.stream.synchronize()

    def wait_for_all(self) -> None:
        if self.is_gpu:
            torch.cuda.synchronize(self.name)

    def free_memory(self) -> None:
        if self.is_gpu:
            torch.cuda.empty_cache()

    def check_alive(self) -> None:
        """After an illegal access or a failed assertion, every later call would fail too."""
        try:
            with self._turn:
                self.wait()
        except RuntimeError as error:
            raise DeviceLostError(f"{self.name} failed: {cause(error)}") from None


def beside(array: Any, device: Any) -> Any:
    """An array as a tensor on that device, with no wait for the work that is queued there."""
    host = torch.from_numpy(array)
    return host.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else host
