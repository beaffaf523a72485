"""Decodes batches of JPEGs with nvJPEG, on the card's own JPEG engines where it has them.

nvImageCodec wraps the same calls, but makes an object and an allocation for each image, which
halves the rate.
"""

import ctypes
import logging
import threading
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from itertools import accumulate, compress
from typing import Any

import numpy as np

from skerry.errors import cause
from skerry.worker.backends.torch.cuda import driver
from skerry.worker.backends.torch.device import Accelerator, torch
from skerry.worker.backends.torch.values import Held
from skerry.worker.graph.ir.data import Encoded

log = logging.getLogger(__name__)

_ENGINES, _SHADERS = 3, 2  # NVJPEG_BACKEND_HARDWARE and NVJPEG_BACKEND_GPU_HYBRID
_SMOOTH_COLOUR = 1 << 5  # NVJPEG_FLAGS_UPSAMPLING_WITH_INTERPOLATION, which is libjpeg's way.
_BGR = 6  # NVJPEG_OUTPUT_BGRI
_STORE_STEP = 2**24  # So that batches reuse each other's memory. New memory waits for the device.


class Library:
    """Raises OSError where nvJPEG is missing or fails."""

    def __init__(self) -> None:
        try:
            found = import_module("cuda.pathfinder").load_nvidia_dynamic_lib("nvjpeg")
        except (ImportError, RuntimeError):
            raise OSError("nvJPEG is missing. Run: pip install 'skerry[torch]'") from None
        self._calls = calls = ctypes.CDLL(found.abs_path)
        self._handle, self._state = ctypes.c_void_p(), ctypes.c_void_p()
        how = None, None, _SMOOTH_COLOUR, ctypes.byref(self._handle)
        if calls.nvjpegCreateEx(_ENGINES, *how):
            driver.call(calls.nvjpegCreateEx, _SHADERS, *how)
        driver.call(calls.nvjpegJpegStateCreate, self._handle, ctypes.byref(self._state))

    def __del__(self) -> None:
        with suppress(AttributeError):
            if self._state:
                self._calls.nvjpegJpegStateDestroy(self._state)
                self._calls.nvjpegDestroy(self._handle)

    def decode(self, files: Sequence[bytes], addresses: Any, pitches: Any) -> None:
        """Start writing each file's pixels, as they are stored, to its address."""
        count, own = len(files), (self._handle, self._state)
        targets = np.zeros((count, 2, 4), np.uint64)  # Each is an nvjpegImage_t.
        targets[:, 0, 0], targets[:, 1, 0] = addresses, pitches
        driver.call(self._calls.nvjpegDecodeBatchedInitialize, *own, count, 1, _BGR)
        driver.call(
            self._calls.nvjpegDecodeBatched,
            *own,
            (ctypes.c_char_p * count)(*files),
            (ctypes.c_size_t * count)(*map(len, files)),
            ctypes.c_void_p(targets.ctypes.data),
            driver.current_stream(),
        )


class JpegDecoder:
    def __init__(self, device: Accelerator) -> None:
        self._device, self._side = device, device.jpegs
        self._library: Library | None = None
        self._starting, self._has_started = threading.Lock(), False

    def start(self) -> bool:
        """Whether it can decode. The first call takes up to a second."""
        with self._starting:
            if not self._has_started:
                self._has_started = True
                try:
                    with self._side.working():
                        self._library = Library() if self._device.launcher() else None
                except (OSError, RuntimeError) as error:
                    log.warning("JPEGs are decoded on the CPU: %s", cause(error))
        return self._library is not None

    def decode(self, jpegs: Sequence[Encoded]) -> None:
        """Give each its pixels. Any in which there is doubt is left for the CPU to judge."""
        if not (jpegs and self.start()):
            return
        with self._side.working():
            if whole := list(compress(jpegs, self.are_whole([jpeg.data for jpeg in jpegs]))):
                self._decode(whole)

    def are_whole(self, files: Sequence[bytes]) -> list[bool]:
        """nvJPEG does not notice a cut or a hole, and fills in what it decoded before."""
        device, launch = self._device, self._device.launcher()
        assert launch
        staged = device.staged([np.frombuffer(b"".join(files), np.uint8)], "uint8")
        joined = staged.to(device.name, non_blocking=True)
        bounds = device.tensor([0, *accumulate(map(len, files))])
        whole = joined.new_empty(len(files), dtype=torch.bool)
        launch("check_scans", driver.BLOCK * len(files), [joined, bounds, whole])
        return list(whole.tolist())

    def _decode(self, jpegs: Sequence[Encoded]) -> None:
        assert self._library
        *starts, size = accumulate((3 * j.shape[0] * j.shape[1] for j in jpegs), initial=0)
        size += -size % _STORE_STEP
        store = torch.empty(size, dtype=torch.uint8, device=self._device.name)
        pitches = [3 * jpeg.shape[0 if jpeg.orientation in range(5, 9) else 1] for jpeg in jpegs]
        self._side.wait()  # The engines heed no stream, and this memory may just have been freed.
        try:
            files = [jpeg.data for jpeg in jpegs]
            self._library.decode(files, np.add(starts, store.data_ptr()), pitches)
        except OSError:  # It does not say which file it refuses.
            return
        finally:
            self._side.wait()
        for jpeg, start in zip(jpegs, starts, strict=True):
            jpeg.held, jpeg.decoder = Held(store, start, self._side), "nvjpeg"
