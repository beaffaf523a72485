"""Runs many items at once, whatever their sizes. Each still succeeds or fails by itself."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np

from skerry.errors import UnavailableError
from skerry.worker.graph.backend import BatchProgram, Program
from skerry.worker.graph.execution.compiled import CompiledGraph, executable_for, read_input
from skerry.worker.graph.execution.executor import Executable, Stamp, Values
from skerry.worker.graph.ir.encoded import Encoded
from skerry.worker.graph.ir.graph import MAIN, Island

MAX_SHAPES = 100_000


@dataclass
class _Member:
    stamp: Stamp
    inputs: Values
    values: Values
    error: Exception | None = None


class Batcher:
    """For items that differ in the input `media`, and in others only as its size does."""

    def __init__(self, compiled: CompiledGraph, media: str) -> None:
        self._compiled, self._media = compiled, media
        self._shared: dict[Hashable, Executable] = {}
        self._latest: Executable | None = None

    @property
    def size(self) -> int:
        """How many items to give it. The first comes alone, and shows what the plan wants."""
        islands = self._latest.paths[MAIN] if self._latest else ()
        return max((p.size for _, p in islands if isinstance(p, BatchProgram)), default=1)

    @property
    def decodes(self) -> bool:
        """Whether it gains from being given a picture `Encoded`."""
        return self._latest is not None and self._media not in self._latest.read_on_host

    def run(self, items: Sequence[tuple[Stamp, Values]]) -> list[dict[str, Any] | Exception]:
        """Each item's outputs, or the error that it met."""
        members = [_Member(stamp, inputs, {}) for stamp, inputs in items]
        groups: defaultdict[Executable, list[_Member]] = defaultdict(list)
        for member in members:
            try:
                groups[self._admit(member)].append(member)
            except UnavailableError:
                raise
            except Exception as error:
                member.error = error
        outputs: dict[int, dict[str, Any]] = {}
        for executable, group in groups.items():
            for island, program in executable.paths[MAIN]:
                started = perf_counter()
                _advance(island, program, [member for member in group if not member.error])
                executable.count(island, perf_counter() - started)
            self._latest = executable
            outputs |= {id(member): _finish(executable, member) for member in group}
        return [member.error or outputs[id(member)] for member in members]

    def _admit(self, member: _Member) -> Executable:
        media = member.inputs[self._media]
        if isinstance(media, Encoded):
            key: Hashable = (media.shape, np.dtype(np.uint8))
        else:
            media = member.inputs[self._media] = read_input(self._compiled, self._media, media)
            key = (media.shape, media.dtype) if isinstance(media, np.ndarray) else None
        if (executable := self._shared.get(key)) is None:
            pixels = np.empty(media.shape, np.uint8) if isinstance(media, Encoded) else media
            given = {**member.inputs, self._media: pixels}
            executable, shared = executable_for(self._compiled, given)
            if shared and key is not None and len(self._shared) < MAX_SHAPES:
                self._shared[key] = executable
        if isinstance(media, Encoded) and self._media in executable.read_on_host:
            member.inputs[self._media] = media.on_host()
        member.values = executable.start(member.inputs, member.stamp)
        return executable


def _advance(island: Island, program: Program, members: Sequence[_Member]) -> None:
    """A batch that fails is halved, until each fault has found its item."""
    if not members:
        return
    if len(members) > 1 and not isinstance(program, BatchProgram):
        for member in members:
            _advance(island, program, [member])
        return
    rows = [[member.values[name] for name in island.inputs] for member in members]
    try:
        results = program.many(rows) if isinstance(program, BatchProgram) else [program(rows[0])]
    except UnavailableError:
        raise
    except Exception as error:
        if len(members) == 1:
            members[0].error = error.with_traceback(None)  # Its frames hold the device's memory.
            return
    else:
        for member, result in zip(members, results, strict=True):
            member.values.update(zip(island.outputs, result, strict=True))
        return
    _advance(island, program, members[: len(members) // 2])
    _advance(island, program, members[len(members) // 2 :])


def _finish(executable: Executable, member: _Member) -> dict[str, Any]:
    if member.error is None:
        try:
            return executable.finish(member.values, executable.due(member.stamp), member.inputs)
        except UnavailableError:
            raise
        except Exception as error:
            member.error = error
    return {}
