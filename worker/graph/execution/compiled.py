"""The compiled graph: checks its inputs, and keeps a plan for each recent input shape."""

import math
import threading
import time
from collections import defaultdict
from collections.abc import Generator, Hashable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import replace
from itertools import starmap
from numbers import Real
from typing import Any

import numpy as np

from skerry._internal.validation import quote, suggest
from skerry.errors import GraphError, ModelError, SkerryError, UnavailableError
from skerry.worker.graph.backend import Backend, Target
from skerry.worker.graph.compiler import PREPARE, SPECIALIZE, Pass, run_passes
from skerry.worker.graph.execution.any_size import (
    AnySize,
    Shortcut,
    any_size,
    family_of,
    placement_ignores_size,
    without_size,
)
from skerry.worker.graph.execution.executor import (
    Executable,
    Member,
    Outputs,
    Stamp,
    Timings,
    Values,
    execute,
)
from skerry.worker.graph.execution.ordered import execute_as_sources
from skerry.worker.graph.execution.streaming import Packet, Stream
from skerry.worker.graph.ir.data import Encoded, map_arrays
from skerry.worker.graph.ir.elements import sketch
from skerry.worker.graph.ir.frames import Frame, VideoFrame
from skerry.worker.graph.ir.graph import IR
from skerry.worker.graph.ir.sizes import known
from skerry.worker.graph.ir.values import Array, Image, Value
from skerry.worker.graph.passes.stages import Part, cut_stages

MAX_PLANS = 128
MAX_SHAPES = 100_000  # Of images that are known to suit a shared plan.
# Planning takes a millisecond or two, and lets a backend fit its work to the size. That pays for
# a size that comes so many times in a row, as in a video, and for an image of so many pixels.
STEADY_RUNS = 4
LARGE_PIXELS = 2**21
_UNSTAMPED = Stamp()
_USUAL_FPS = 25


class CompiledGraph:
    """A graph that is ready to run, as `skerry.compile` returns it.

    Call it on one item, or `stream` it over many. It plans each size of input when it first meets
    it, and keeps the recent plans.
    """

    def __init__(self, graph: IR, target: Target, passes: Sequence[Pass] = PREPARE) -> None:
        self._target = target
        self._declared = graph.inputs
        self._graph = run_passes(passes, graph, target)
        self._plans: dict[tuple[str, ...], Executable] = {}
        self._families: dict[Hashable, AnySize | None] = {}
        self._latest: dict[str, Value] | None = None  # The last inputs, if they shared a plan.
        self._streak: tuple[tuple[str, ...], int] = ((), 0)  # The last key, and its runs in a row.
        self._shortcut: Shortcut | None = None
        self._lock = threading.Lock()
        self._timings: Timings = defaultdict(float)
        plan_of(self, {})  # Refuse now what no input could mend.

    def __call__(self, /, *inputs: Any, **named: Any) -> dict[str, Any]:
        """Run the graph on one item. To a stateful node, that is a source of one frame.

        Args:
            *inputs: The data of the graph's inputs, in their order. An image is a NumPy array.
            **named: The data of the remaining inputs, by name.

        Returns:
            The graph's outputs by name. Their arrays are yours to keep and change.

        Raises:
            GraphError: An input is missing, unknown, or does not fit the graph.
            ModelError: A network cannot take what the graph feeds it.
            OpError: A kernel failed.

        Example:
            >>> run = skerry.compile(graph)
            >>> run(cv2.imread("cat.jpg"))["edges"]
        """
        data = self._read(inputs, named)
        executable = self._executable(data)
        if executable.stateful:
            member = executable.admit(data, Stamp(size=_size_of(self, data)))
            (outputs,) = execute_as_sources([member])
        else:
            outputs = executable.run_alone(data, _UNSTAMPED)
        if isinstance(outputs, Exception):
            raise outputs
        return outputs

    def stream(
        self,
        frames: Iterable[Any],
        values: Mapping[str, Any] | None = None,
        *,
        live: bool | None = None,
        fps: float | None = None,
    ) -> Generator[dict[str, Any], None, None]:
        """Run the graph on a sequence of frames, with its islands working on several at once.

        Stateful nodes start afresh with each stream, and where its items start a new file.

        Args:
            frames: Each is the data of the input that `values` leaves open, a tuple for several,
                or an item of `skerry.read_media`.
            values: The inputs that stay the same, by name.
            live: Whether a desynchronized branch drops the frames that it has no time for. Its
                outputs are then None until it has news. By default a stream is live unless its
                frames can wait, as those of a list or of `read_media` can.
            fps: The rate of frames that bring no time of their own, as plain arrays do not. By
                default their time is the clock's, but a graph with state takes 25 a second, so that
                its results do not depend on the machine's speed.

        Returns:
            A generator of each frame's outputs by name, in order. Closing it stops the threads.

        Raises:
            GraphError: `frames`, `values` or `fps` do not fit. Any error of a frame, as of a
                call, is raised in that frame's place and ends the stream.

        Example:
            >>> for outputs in run.stream(skerry.read_media("street.mp4")):
            ...     print(outputs["boxes"])
        """
        values = {} if values is None else values
        if not isinstance(values, Mapping):
            raise GraphError(f"values must be a dict of inputs by name, got {sketch(values)}")
        _check_source(frames, [k for name, k in self._declared.items() if name not in values])
        if fps is not None and not (isinstance(fps, Real) and 0 < float(fps) < math.inf):
            raise GraphError(f"fps must be a number above 0, got {sketch(fps)}")
        if live is None and isinstance(frames, Sized):
            live = False
        return Stream(self._packets(frames, values, fps), live).results()

    def _packets(
        self, frames: Iterable[Any], values: Mapping[str, Any], fps: float | None
    ) -> Iterator[Packet]:
        streamed = [name for name in self._declared if name not in values]
        started = None
        for number, frame in enumerate(frames):
            started = started or time.monotonic()
            stamp = Stamp(number, time.monotonic() - started)
            parts = frame if len(streamed) > 1 and isinstance(frame, tuple) else (frame,)
            if len(parts) != len(streamed):
                raise GraphError(
                    f"each frame must be a tuple for {', '.join(streamed) or 'no input'}. "
                    "Give the inputs that stay the same as `values`"
                )
            given = dict(zip(streamed, parts, strict=True))
            stored = False
            for name, part in reversed(given.items()):  # The first item's stamp counts.
                if hasattr(part, "image"):
                    stored = True
                    stamp = Stamp(part.index, part.moment)
                    given[name] = media_for(self._declared[name], part)
            data = self._read((), {**values, **given})
            # A camera may refill its buffer while this frame is still in the pipeline.
            data |= {name: map_arrays(np.ndarray.copy, data[name]) for name in streamed}
            executable = self._executable(data, own_plan=True)
            if not stored and (fps or executable.stateful):
                stamp = Stamp(number, number / float(fps or _USUAL_FPS))
            if executable.stateful:
                stamp = stamp._replace(size=_size_of(self, data))
            yield Packet(executable.admit(data, stamp), stored)

    def _read(self, inputs: Sequence[Any], named: Mapping[str, Any]) -> Values:
        declared = self._declared
        given = dict(zip(declared, inputs, strict=False))
        for name in named:
            if name not in declared:
                raise GraphError(f"the graph has no input {quote(name)}{suggest(name, declared)}")
        if len(inputs) + len(named) != len(declared) or len({*given, *named}) != len(declared):
            raise GraphError(
                f"the graph takes each of its inputs once ({', '.join(declared) or 'it has none'}),"
                f" but was given {len(inputs) + len(named)}"
            )
        given.update(named)
        return {name: read_input(self, name, given[name]) for name in declared}

    def _shapes(self, data: Values) -> dict[str, Value]:
        return {
            name: kind.describe(data[name])
            for name, kind in self._declared.items()
            if not isinstance(kind, Array)  # All lengths share one plan.
        }

    def _executable(self, data: Values, *, own_plan: bool = False) -> Executable:
        shapes = self._shapes(data)
        key = tuple(map(str, shapes.values()))
        with self._lock:
            self._streak = key, (self._streak[1] + 1 if key == self._streak[0] else 1)
            executable = self._plans.pop(key, None)
            if executable is None and not own_plan and (shared := self._shared(shapes)):
                self._latest = shapes
                self._open_shortcut(shapes, data)
                return shared
            self._plans[key] = executable = executable or self._build(shapes)  # Last is newest.
            self._latest = self._shortcut = None  # Its runs would not show in `latest_plan`.
            if len(self._plans) > MAX_PLANS:
                del self._plans[next(iter(self._plans))]
            return executable

    def _shared(self, shapes: Mapping[str, Value]) -> Executable | None:
        """The plan for images of any size, unless these inputs should have their own."""
        pixels = sum(v.width * v.height for v in shapes.values() if isinstance(v, Image))
        if not self._plans or self._streak[1] >= STEADY_RUNS or not 0 < pixels < LARGE_PIXELS:
            return None
        return self._for_any_size(shapes)

    def _for_any_size(self, shapes: Mapping[str, Value]) -> Executable | None:
        if not placement_ignores_size(self._target):
            return None
        if (family := family_of(shapes)) not in self._families:
            if len(self._families) == MAX_PLANS:
                self._families.clear()
            general = {name: without_size(v, self._declared[name]) for name, v in shapes.items()}
            try:
                self._families[family] = any_size(self._build(general))
            except SkerryError:  # Planning for the real size has the better words.
                self._families[family] = None
        shared = self._families[family]
        return shared.executable if shared and shared.suits(shapes) else None

    def _open_shortcut(self, shapes: Mapping[str, Value], data: Values) -> None:
        shared = self._families[family_of(shapes)]
        if shared and not shared.head and len(data) == 1:
            ((name, image),) = data.items()
            kind = self._declared[name]
            free = isinstance(kind, Image) and not (known(kind.width) or known(kind.height))
            if free and image.ndim == 3:
                self._shortcut = Shortcut(shared.executable, name, image, LARGE_PIXELS)

    def _build(self, shapes: Mapping[str, Value]) -> Executable:
        return Executable(plan_of(self, shapes), self._target.backends, self._timings)


class Batcher:
    """How a job runs its items, which differ in the input `media`, and in others as its size does.

    Several threads may call `run` at once. To stateful nodes, each item is a source of one frame.
    """

    def __init__(self, compiled: CompiledGraph, media: str, carried: Sequence[str] = ()) -> None:
        """`carried` are inputs that an earlier stage has computed. They are taken as they are."""
        self._compiled, self._media, self._carried = compiled, media, carried
        self._stateful = any(node.traits.stateful for node in compiled._graph.nodes)
        target = compiled._target
        stated = [target.backends[name].capabilities for name in target.preferred]
        self.batches = any(backend.batches for backend in stated)  # Whether `size` may exceed 1.
        backends = (target.backends[name] for name in target.preferred)
        self._decoder = next((each for each in backends if each.capabilities.encoded_input), None)
        self._shared: dict[Hashable, Executable] = {}
        self._latest: Executable | None = None

    @property
    def size(self) -> int:
        """How many items to give it. The first comes alone, and shows what the plan wants."""
        return self._latest.batch_size if self._latest else 1

    @property
    def decoder(self) -> Backend | None:
        """The backend that gains from being given images `Encoded`, for all that is known yet."""
        latest = self._latest
        return None if latest and self._media in latest.read_on_host else self._decoder

    def run(self, items: Iterable[tuple[Stamp, Values]]) -> list[Outputs | Exception]:
        """Each item's outputs, or the error that it met. Raises only UnavailableError."""
        if not (self.batches or self._stateful or self._carried):
            return [*starmap(self._alone, items)]
        members = [*starmap(self.admit, items)]
        results = execute_as_sources(members) if self._stateful else execute(members)
        admitted = (member.executable for member in reversed(members) if member)
        self._latest = next(admitted, self._latest)
        return results

    def _alone(self, stamp: Stamp, inputs: Values) -> Outputs | Exception:
        """With nothing to gain from company, each item gets the plan that is fastest for it."""
        compiled = self._compiled
        try:
            if (shortcut := compiled._shortcut) and shortcut.takes(inputs):
                return shortcut.executable.run_alone(inputs, stamp)
            data = compiled._read((), inputs)
            return compiled._executable(data).run_alone(data, stamp)
        except UnavailableError:
            raise
        except Exception as error:
            return error

    def admit(self, stamp: Stamp, inputs: Values) -> Member:
        """The item with its plan, or with its error and nothing else."""
        try:
            carried = {name: inputs.pop(name) for name in self._carried}
            if self.batches and self._media in inputs:
                executable = self._common_plan(inputs)
            else:
                inputs = self._compiled._read((), inputs)
                executable = self._compiled._executable(inputs)
            return executable.admit(inputs | carried, stamp)
        except Exception as error:
            return Member().fail(error)

    def _common_plan(self, inputs: Values) -> Executable:
        """Only items with one plan run together, so that for any size serves wherever it suits.

        It leaves the media in `inputs` as that plan reads it.
        """
        compiled, media = self._compiled, inputs[self._media]
        if isinstance(media, Encoded):
            key: Hashable = (media.shape, np.dtype(np.uint8))
        else:
            media = inputs[self._media] = read_input(compiled, self._media, media)
            key = (media.shape, media.dtype) if isinstance(media, np.ndarray) else None
        if (executable := self._shared.get(key)) is None:
            pixels = np.empty(media.shape, np.uint8) if isinstance(media, Encoded) else media
            data = compiled._read((), {**inputs, self._media: pixels})
            with compiled._lock:
                if executable := compiled._for_any_size(shapes := compiled._shapes(data)):
                    compiled._latest = shapes
            if executable is None:
                executable = compiled._executable(data, own_plan=True)
            elif key is not None and len(self._shared) < MAX_SHAPES:
                self._shared[key] = executable
        if isinstance(media, Encoded) and self._media in executable.read_on_host:
            inputs[self._media] = media.on_host()
        return executable


def _size_of(compiled: CompiledGraph, data: Values) -> tuple[int, int] | None:
    """That of the first input that is an image or a frame."""
    for name, kind in compiled._declared.items():
        if isinstance(kind, Image | VideoFrame):
            described: Any = kind.describe(data[name])
            return described.width, described.height
    return None


def _check_source(frames: Any, streamed: Sequence[Value]) -> None:
    if isinstance(frames, str | bytes) or not (
        isinstance(frames, Iterable) or hasattr(frames, "__getitem__")
    ):
        raise GraphError(
            f"frames must be an iterable of frames, got {sketch(frames)}. "
            "For a file, give `skerry.read_media(path)`"
        )
    # Each row of a colour image would pass for a narrow grey one.
    is_image = isinstance(frames, np.ndarray) and frames.ndim == 3 and frames.shape[2] <= 4
    if is_image and any(isinstance(kind, Image) for kind in streamed):
        raise GraphError("frames is a single image. Call the graph with it, or give `[image]`")


def media_for(kind: Value, item: Any) -> Any:
    """An item of `read_media`, in the form that an input of this kind takes."""
    if not isinstance(kind, VideoFrame):
        return item.image
    return getattr(item, "frame", None) or Frame(
        "GRAY" if item.image.ndim == 2 else "BGR", [item.image]
    )


def read_input(compiled: CompiledGraph, name: str, given: Any) -> Any:
    """In the form that kernels expect."""
    try:
        return compiled._declared[name].read(given)
    except ValueError as error:
        raise GraphError(f"input {quote(name)} {error}") from None


def plan_of(compiled: CompiledGraph, shapes: Mapping[str, Value]) -> IR:
    """The plan for inputs so described. Their sizes may be unknown."""
    declared = compiled._graph.inputs
    graph = replace(compiled._graph, inputs={**declared, **shapes}, declared=declared)
    plan = run_passes(SPECIALIZE, graph, compiled._target)
    try:
        for island in plan.islands:
            compiled._target.backends[island.backend].prepare(island, plan)
    except ModelError:
        if any(model.fall_back() for model in compiled._target.models.values()):
            return plan_of(compiled, shapes)
        raise
    return plan


def stages_of(compiled: CompiledGraph, plan: IR, media: str) -> list[tuple[Part, CompiledGraph]]:
    """Each with the whole graph's models and timings. `plan` is the whole's, for any size."""
    stages = []
    for part in cut_stages(compiled._graph, plan.shapes, media):
        run = CompiledGraph(part.graph, compiled._target, passes=())
        run._declared = {n: k for n, k in compiled._declared.items() if n in part.graph.inputs}
        run._timings = compiled._timings
        stages.append((part, run))
    return stages


def take_timings(compiled: CompiledGraph) -> dict[tuple[str, str], float]:
    """The seconds spent in each island, with its backend, since the last call."""
    return {key: compiled._timings.pop(key) for key in list(compiled._timings)}


def latest_plan(compiled: CompiledGraph) -> IR | None:
    """The plan that ran last. Kernels and islands may depend on the size of the image."""
    with compiled._lock:
        if compiled._latest is not None:
            return plan_of(compiled, compiled._latest)
        return next((executable.plan for executable in reversed(compiled._plans.values())), None)
