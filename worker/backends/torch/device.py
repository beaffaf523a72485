"""The device that PyTorch computes on: its streams, its pinned memory and its JPEG decoder."""

import ctypes
import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from importlib import import_module
from typing import Any

import cv2
import numpy as np

from skerry.errors import ModelError, cause
from skerry.schema.devices import Device
from skerry.worker.graph.backend import DeviceLostError

log = logging.getLogger(__name__)

torch: Any = import_module("torch")

GPU_BATCH, CPU_BATCH = 256, 8
_BLOCKING_SYNC = 4  # CU_CTX_SCHED_BLOCKING_SYNC


class Accelerator:
    """A CUDA device; on any other, the CPU, which runs the same code."""

    def __init__(self, device: Device, threads: int) -> None:
        self.is_gpu = device.kind == "cuda"
        self.name = str(device) if self.is_gpu else "cpu"
        self.batch = GPU_BATCH if self.is_gpu else CPU_BATCH  # Halved when memory runs out.
        self._starting: threading.Thread | None = None
        torch.set_num_threads(threads)
        if not self.is_gpu:
            return
        if not torch.cuda.is_available():
            raise ModelError(f"PyTorch {torch.__version__} finds no GPU. Install its CUDA build")
        _sleep_while_waiting(device.number)
        # TF32, which cuDNN uses by default, would put f32 answers beyond 1e-4 of the CPU's.
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
        self.stream, self._copying = torch.cuda.Stream(self.name), torch.cuda.Stream(self.name)

    @contextmanager
    def computing(self) -> Iterator[None]:
        with torch.no_grad():
            if self.is_gpu:
                with torch.cuda.device(self.name), torch.cuda.stream(self.stream):
                    yield
            else:
                yield

    def tensor(self, data: Any) -> Any:
        """A little data from the host."""
        host = torch.from_numpy(np.array(data))
        return host.pin_memory().to(self.name, non_blocking=True) if self.is_gpu else host

    def send(self, arrays: Sequence[Any], dtype: str) -> Callable[[], Any]:
        """Start copying arrays, end to end, into one flat tensor. The result waits for it."""
        size = sum(array.size for array in arrays)
        staged = torch.empty(size, dtype=getattr(torch, dtype), pin_memory=self.is_gpu)
        room, start = staged.numpy(), 0
        for array in arrays:
            room[start : start + array.size].reshape(array.shape)[...] = array
            start += array.size
        if not self.is_gpu:
            return lambda: staged
        with torch.cuda.stream(self._copying):
            sent = staged.to(self.name, non_blocking=True)

        def arrived() -> Any:
            self.stream.wait_stream(self._copying)
            sent.record_stream(self.stream)
            return sent

        return arrived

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
            self.wait()
        except RuntimeError as error:
            raise DeviceLostError(f"{self.name} failed: {cause(error)}") from None

    def start_decoder(self) -> None:
        """nvJPEG's first call takes seconds where many processes make it. Let a thread wait."""
        if (decode := self.jpeg_decoder) is None:
            return
        sample = cv2.imencode(".jpg", np.zeros((64, 64, 3), np.uint8))[1].tobytes()

        def first_call() -> None:
            with suppress(RuntimeError), self.computing():  # A batch will meet the same fault.
                decode([sample])

        self._starting = threading.Thread(target=first_call, name="nvjpeg", daemon=True)
        self._starting.start()

    def wait_for_decoder(self) -> None:
        """No graph can be recorded while another thread sets the device up."""
        if self._starting:
            self._starting.join()

    @cached_property
    def jpeg_decoder(self) -> Callable[[Sequence[bytes]], Sequence[Any]] | None:
        """nvJPEG, if it can be had. It gives RGB planes, and ignores the orientation."""
        if not self.is_gpu:
            return None
        try:
            io = import_module("torchvision.io")
        except (ImportError, RuntimeError) as error:  # The latter if it is for another PyTorch.
            log.warning("JPEGs are decoded on the CPU, as torchvision is missing: %s", cause(error))
            return None

        def decode(files: Sequence[bytes]) -> Sequence[Any]:
            joined = torch.frombuffer(bytearray().join(files), dtype=torch.uint8)
            parts = list(joined.split([len(file) for file in files]))
            # It writes on a stream of its own, into memory that this one may still be reading.
            self.wait()
            return list(io.decode_jpeg(parts, mode=io.ImageReadMode.RGB, device=self.name))

        return decode


def _sleep_while_waiting(number: int) -> None:
    """By default CUDA spins, on the core that should be reading the next batch."""
    with suppress(OSError, AttributeError):
        ctypes.CDLL("libcuda.so.1").cuDevicePrimaryCtxSetFlags_v2(number, _BLOCKING_SYNC)
