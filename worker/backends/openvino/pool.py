"""The infer requests of one compiled model."""

from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from skerry.errors import ModelError


class RequestPool:
    """A `Session`. Each caller keeps up to `depth` requests running, and never waits for one."""

    def __init__(self, compiled: Any, depth: int) -> None:
        self._compiled, self.depth = compiled, depth
        self._idle: list[Any] = []

    def __call__(self, rows: Iterable[Sequence[Any]]) -> list[list[Any]]:
        if self.depth > 1:
            return self._overlapped(rows)
        request = self._take()
        answers = [list(request.infer(_checked(row), share_inputs=True).values()) for row in rows]
        self._idle.append(request)
        return answers

    def _overlapped(self, rows: Iterable[Sequence[Any]]) -> list[list[Any]]:
        answers = []
        running: deque[tuple[Any, list[Any]]] = deque()  # A request reads its arrays in place.
        try:
            for row in rows:
                request, arrays = self._take(), _checked(row)
                request.start_async(arrays, share_inputs=True)
                running.append((request, arrays))
                if len(running) == self.depth:
                    answers.append(self._finish(*running.popleft()))
            while running:
                answers.append(self._finish(*running.popleft()))
        finally:
            for request, _ in running:  # After an error, these still read the caller's memory.
                with suppress(RuntimeError):
                    request.wait()
        return answers

    def _finish(self, request: Any, arrays: list[Any]) -> list[Any]:
        request.wait()
        answer = list(request.results.values())  # These are copies.
        self._idle.append(request)
        return answer

    def _take(self) -> Any:
        try:
            return self._idle.pop()
        except IndexError:
            return self._compiled.create_infer_request()


def _checked(arrays: Sequence[Any]) -> list[Any]:
    """OpenVINO computes int64 in 32 bits, and says nothing when the result is wrong."""
    for array in arrays:
        if array.dtype.kind in "iu" and array.itemsize == 8 and (array != array.astype("i4")).any():
            raise ModelError(
                "OpenVINO cannot compute with integers beyond 32 bits. Use onnxruntime"
            )
    return list(arrays)
