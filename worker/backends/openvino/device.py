"""The device in OpenVINO's terms: its name and precisions, compiling for it, and its requests."""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cached_property
from typing import Any

from filelock import FileLock

from skerry.errors import ModelError, UnavailableError
from skerry.schema.devices import Device
from skerry.worker.backends import Context
from skerry.worker.backends.openvino.library import core, gist
from skerry.worker.backends.openvino.wide_integers import checked_inputs

_PREFIXES = {"intel-gpu": "GPU", "npu": "NPU"}
_CAPABILITIES = {"f32": "FP32", "f16": "FP16", "bf16": "BF16", "int8": "INT8"}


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
        running: deque[tuple[Any, object]] = deque()  # A request reads its arrays in place.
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

    def _finish(self, request: Any, arrays: object) -> list[Any]:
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


class OpenVinoDevice:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.name, self.label = "CPU", "cpu"  # In OpenVINO's words, and in ours.
        if prefix := _PREFIXES.get(context.device.kind):
            found = [name for name in core().available_devices if name.partition(".")[0] == prefix]
            if context.device.number >= len(found):
                raise UnavailableError(f"OpenVINO finds no {context.device}. See `skerry devices`.")
            self.name, self.label = found[context.device.number], str(context.device)

    @cached_property
    def _precisions(self) -> list[str]:
        offered = core().get_property(self.name, "OPTIMIZATION_CAPABILITIES")
        return [name for name, capability in _CAPABILITIES.items() if capability in offered]

    @property
    def best_precision(self) -> str:
        floats = [name for name in self._precisions if name != "int8"]
        return floats[0] if floats else self.resolve_precision("auto")

    def resolve_precision(self, wanted: str) -> str:
        if wanted == "auto":
            return str(core().get_property(self.name, "INFERENCE_PRECISION_HINT").get_type_name())
        if wanted not in self._precisions:  # OpenVINO would take the hint, and quietly use another.
            choices = " or ".join([*self._precisions[:1], "auto"])
            raise ModelError(f"it cannot compute in {wanted} on {self.label}. Use {choices}")
        return wanted

    @property
    def overlaps(self) -> bool:
        """Whether a request can be prepared while another runs."""
        return self.name != "CPU" or self.context.threads > 1

    def compile(
        self, model: Any, precision: str, options: Mapping[str, Any], *, store: bool
    ) -> RequestPool:
        """With `store`, the compiled model is kept in the cache on disk."""
        if precision == "int8":  # That is in the model. The hint is for its other layers.
            precision = self.best_precision
        # Without the hint, OpenVINO computes in bf16 on any CPU that can.
        config: dict[str, Any] = {"INFERENCE_PRECISION_HINT": precision}
        if self.name == "CPU":
            config["INFERENCE_NUM_THREADS"] = self.context.threads
            config["NUM_STREAMS"] = "1"  # With more, a lone image would get only some threads.
            config["ENABLE_CPU_PINNING"] = False  # The worker has pinned this process already.
        lock: AbstractContextManager[Any] = nullcontext()
        # The cache's key leaves out extensions, whose results may be folded into constants.
        if store and self.context.cache is not None and not self.context.libraries.get("openvino"):
            config["CACHE_DIR"] = str(self.context.cache / "openvino")
            # Workers start together, and OpenVINO would read a file that another is writing.
            lock = FileLock(self.context.cache / "openvino.lock")
        try:
            with lock:
                compiled = core().compile_model(model, self.name, {**config, **options})
        except RuntimeError as error:
            raise ModelError(f"OpenVINO cannot compile it: {gist(error)}") from None
        if (stateful := bool(model.get_variables())) or not self.overlaps:
            return RequestPool(compiled, 1, stateful=stateful)
        # One more than the device runs at once, so that the next is ready when one ends.
        return RequestPool(compiled, compiled.get_property("OPTIMAL_NUMBER_OF_INFER_REQUESTS") + 1)


def precisions_on(device: Device) -> dict[str, str]:
    """What each precision that the device has comes to."""
    found, offered = OpenVinoDevice(Context(device, 1, None)), {}
    for name in (*_CAPABILITIES, "auto"):
        with suppress(ModelError):
            offered[name] = found.resolve_precision(name)
    return offered
