"""Drives the executor over one source's frames in order, as a graph with state needs."""

from collections import deque
from collections.abc import Iterable, Sequence
from itertools import groupby

from skerry.worker.graph.execution.executor import Executable, Member, Outputs, advance_main, passes
from skerry.worker.graph.execution.state import STAMP, STATE, LookAhead, State, StatefulProgram
from skerry.worker.graph.ir.values import Opaque


class OrderedRun:
    """Takes a source's members in order, and gives them back in order once they are finished.

    It runs what follows `Executable.main`. Every plan has the nodes that look ahead in the same
    order, so a source's frames may change their size. A member that has failed keeps its place.
    """

    def __init__(self) -> None:
        self._state: State = {}
        self._held: list[tuple[LookAhead, deque[Member]]] = []  # At each node that looks ahead.
        self._spent: dict[tuple[Executable, int], set[str]] = {}

    def push(self, members: Sequence[Member]) -> list[Member]:
        for member in members:
            member[STATE] = self._state
        return self._advance(members, end=False)

    def flush(self) -> list[Member]:
        """The source has ended."""
        return self._advance([], end=True)

    def _advance(self, members: Iterable[Member], *, end: bool) -> list[Member]:
        moving, leg = list(members), 0
        while moving or (end and leg < len(self._held)):
            for executable, some in groupby(moving, lambda member: member.executable):
                executable.advance([*some], executable.legs[leg])
            if moving and leg == len(moving[0].executable.waits):
                return moving
            moving = [done for member in moving for done in self._hold(member, leg)]
            if end:
                ahead, held = self._held[leg]
                moving += self._release(ahead.flush(), held, leg)
            leg += 1
        return []

    def _hold(self, member: Member, leg: int) -> list[Member]:
        program = member.executable.waits[leg]
        if leg == len(self._held):
            self._held.append((LookAhead(program.node, self._state), deque()))
        ahead, held = self._held[leg]
        held.append(member)
        seen = _is_seen(member, program)
        inputs = [member[name] if seen else None for name in program.island.inputs]
        if (key := (member.executable, leg)) not in self._spent:
            self._spent[key] = _spent_by(*key)
        for name in self._spent[key]:
            member.pop(name, None)
        return self._release(
            ahead.push(program, program.arguments(inputs), member[STAMP]), held, leg
        )

    @staticmethod
    def _release(
        results: Sequence[list[object] | Exception], held: deque[Member], leg: int
    ) -> list[Member]:
        released = [held.popleft() for _ in results]
        for member, result in zip(released, results, strict=True):
            program = member.executable.waits[leg]
            if not _is_seen(member, program):
                member.update(dict.fromkeys(program.node.outputs))
            elif isinstance(result, Exception):
                member.fail(result)
            else:
                member.update(zip(program.node.outputs, result, strict=True))
        return released


def execute_as_sources(members: Sequence[Member]) -> list[Outputs | Exception]:
    """As `execute`, for a graph with state. Each member is a source of one frame."""
    advance_main(members)
    for member in members:
        if not member.error:
            ordered = OrderedRun()
            ordered.push([member])
            ordered.flush()
    return [member.error or member.executable.finish(member) for member in members]


def _spent_by(executable: Executable, leg: int) -> set[str]:
    """What nothing reads after that wait. Seconds of held frames must not keep their pixels."""
    plan = executable.plan
    branches = (executable.paths[name] for name in plan.branches)
    later = [
        stage.island for stages in (*executable.legs[leg + 1 :], *branches) for stage in stages
    ]
    later += [program.island for program in executable.waits[leg + 1 :]]
    needed = {*plan.outputs.values(), *(name for island in later for name in island.inputs)}
    needed.update(guard.value for node in plan.nodes for guard in node.guards)
    return {name for name, kind in plan.shapes.items() if not isinstance(kind, Opaque)} - needed


def _is_seen(member: Member, program: StatefulProgram) -> bool:
    return not member.error and passes(member, program.node.guards)
