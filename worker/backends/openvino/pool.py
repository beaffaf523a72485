"""The infer requests of one compiled model."""

from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from skerry.worker.backends.openvino.wide_integers import checked_inputs


class RequestPool:
    """A `Session`. Each caller keeps up to `depth` requests running, and never waits for one."""

    def __init__(self, compiled: Any, depth: int, *, stateful: bool = False) -> None:
        self._compiled, self.depth, self._stateful = compiled, depth, stateful
        self._idle: list[Any] = []

    def __call__(self, rows: Iterable[Sequence[Any]]) -> list[list[Any]]:
        if self.depth > 1:
            return self._overlapped(rows)
        answers = []
        for row in rows:
            request = self._take()
            answers.append(list(request.infer(checked_inputs(row), share_inputs=True).values()))
            self._idle.append(request)
        return answers

    def _overlapped(self, rows: Iterable[Sequence[Any]]) -> list[list[Any]]:
        answers = []
        running: deque[tuple[Any, list[Any]]] = deque()  # A request reads its arrays in place.
        try:
            for row in rows:
                request, arrays = self._take(), checked_inputs(row)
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
            request = self._idle.pop()
        except IndexError:
            return self._compiled.create_infer_request()
        if self._stateful:  # Or an answer would depend on which items a worker saw before.
            request.reset_state()
        return request
