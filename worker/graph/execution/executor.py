"""The executor: it runs the islands of a plan on a batch. A single item is a batch of one."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import groupby, islice
from time import perf_counter
from typing import Any, NamedTuple, NoReturn

from skerry.errors import GraphError, UnavailableError, cause
from skerry.worker.graph.backend import CPU, Backend, BatchProgram, Program
from skerry.worker.graph.execution.state import STAMP, StatefulProgram
from skerry.worker.graph.ir.data import arrays_in, map_arrays
from skerry.worker.graph.ir.graph import IR, MAIN, Guard, Island
from skerry.worker.graph.ir.values import Scalar
from skerry.worker.graph.kernels import Stamp as Stamp
from skerry.worker.graph.passes.intrinsics import STAMPS

Timings = defaultdict[tuple[str, str], float]  # Seconds, by island and backend.
Values = dict[str, Any]  # One item's data, by data node.
Outputs = dict[str, Any]  # One item's results, by the graph's names for them.

_NUMBER, _TIME = (name for name, _ in STAMPS.values())


class Member(Values):
    """One item of a batch, with its values so far. Each succeeds or fails by itself."""

    executable: "Executable"
    error: Exception | None = None

    def fail(self, error: Exception) -> "Member":
        """Keep the error as the item's result, unless it is the machine's and not the item's."""
        if isinstance(error, UnavailableError):
            raise error
        self.error = error
        return self


class Stage(NamedTuple):
    """A compiled island, or a loop of them."""

    island: Island
    program: Program
    batch_program: BatchProgram | None  # The same, if it takes many members at once.
    timer: tuple[str, str] | None  # Its key in the timings. A loop leaves that to its stages.


def execute(members: Sequence[Member]) -> list[Outputs | Exception]:
    """Each member's outputs, or the error that it met."""
    advance_main(members)
    return [member.error or member.executable.finish(member) for member in members]


def advance_main(members: Sequence[Member]) -> None:
    """Those that share a plan run together."""
    batches: dict[Executable, list[Member]] = {}
    for member in members:
        if not member.error:
            batches.setdefault(member.executable, []).append(member)
    for executable, batch in batches.items():
        executable.advance(batch, executable.main)


class Executable:
    """A graph compiled for one set of input shapes."""

    def __init__(self, plan: IR, backends: Mapping[str, Backend], timings: Timings) -> None:
        self.plan, self._timings = plan, timings
        self.paths: dict[str, list[Stage]] = {path: [] for path in (MAIN, *plan.branches)}
        for stage in self._stages(plan.islands, backends, 0):
            self.paths[stage.island.nodes[0].path].append(stage)
        self.stateful = any(node.traits.stateful for node in plan.nodes)
        # `main` ends before the first stateful node, and an `OrderedRun` takes over from there.
        # Its legs are the stages before, between and after the nodes that look ahead.
        self.main: list[Stage] = []
        self.legs: list[list[Stage]] = [[]]
        self.waits: list[StatefulProgram] = []
        leg = self.main
        for stage in self.paths[MAIN]:
            if isinstance(stage.program, StatefulProgram):
                if stage.program.node.traits.looks_ahead:
                    self.waits.append(stage.program)
                    self.legs.append(leg := [])
                    continue
                leg = self.legs[-1]
            leg.append(stage)
        self.lanes = [backends[stage.island.backend].lanes(stage.island) for stage in self.main]
        made_on = {name: node.path for node in plan.nodes for name in node.outputs}
        self._path_of = {output: made_on.get(name, MAIN) for output, name in plan.outputs.items()}
        wanted = set(plan.outputs.values())
        held = wanted.union(*(node.when for node in plan.nodes))
        self._constants = {n: fixed.data for n, fixed in plan.constants.items() if n in held}
        kinds = (plan.shapes[name] for name in wanted)
        # Then no output waits for a branch, or needs a copy.
        self._plain = not plan.branches and all(isinstance(kind, Scalar) for kind in kinds)

    def _stages(
        self, islands: Sequence[Island], backends: Mapping[str, Backend], depth: int
    ) -> Iterator[Stage]:
        for loop, some in groupby(islands, lambda island: island.nodes[0].loops[depth:][:1]):
            if loop:
                body = Loop(self, [*self._stages([*some], backends, depth + 1)])
                yield Stage(body.island, body, body if body.batches else None, None)
                continue
            for island in some:
                guards = island.nodes[0].guards
                errors = [error for some, error in self.plan.unfit.items() if some <= guards]
                if errors:
                    program: Program = partial(_refuse, errors[0])
                    if island.nodes[0].traits.looks_ahead:  # No frame may pass it by.
                        raise errors[0]
                elif island.nodes[0].traits.stateful:
                    program = stateful = StatefulProgram(island, self.plan)
                    island = stateful.island
                else:
                    program = backends[island.backend].compile(island, self.plan)
                batch_program = program if isinstance(program, BatchProgram) else None
                yield Stage(island, program, batch_program, (island.name, island.backend))

    def admit(self, inputs: Values, stamp: Stamp) -> Member:
        member = Member(self._constants, **inputs)
        member[_NUMBER], member[_TIME], _ = member[STAMP] = stamp
        member.executable = self
        return member

    def run_alone(self, inputs: Values, stamp: Stamp) -> Outputs | Exception:
        """Execute a batch of one, which needs no sorting by plan."""
        self.advance([member := self.admit(inputs, stamp)], self.main)
        return member.error or self.finish(member)

    def advance(self, members: Sequence[Member], stages: Sequence[Stage]) -> None:
        """Run islands on the members that have not failed. Nothing else runs an island."""
        for island, program, batch_program, timer in stages:
            waiting, guards = [], island.nodes[0].guards
            for member in members:
                if member.error:
                    continue
                if guards and not passes(member, guards):
                    member.update(dict.fromkeys(island.outputs))
                    continue
                if batch_program:
                    waiting.append(member)
                    continue
                started = perf_counter()
                try:
                    results = program([*map(member.__getitem__, island.inputs)])
                except Exception as error:
                    member.fail(error)
                else:
                    member.update(zip(island.outputs, results, strict=True))
                    if timer:
                        self._timings[timer] += perf_counter() - started
            if batch_program and waiting:
                started = perf_counter()
                _together(island, batch_program, waiting)
                if timer:
                    self._timings[timer] += perf_counter() - started

    def due(self, member: Member) -> list[str]:
        """The branches that want this frame."""
        return [name for name, every in self.plan.branches.items() if member[_NUMBER] % every == 0]

    def finish(self, member: Member) -> Outputs | Exception:
        """After the main path, run the branches that are due. The others' outputs are None."""
        named = self.plan.outputs
        if self._plain:
            return {output: member[name] for output, name in named.items()}
        due = self.due(member) if self.plan.branches else []
        for branch in due:
            self.advance([member], self.paths[branch])
        try:
            return member.error or dict.fromkeys(named) | self.outputs(member, [MAIN, *due])
        except MemoryError as error:
            return error

    def outputs(self, member: Member, paths: Sequence[str], lent: Values | None = None) -> Outputs:
        """They are the caller's to keep and change: never a constant, or part of an input.

        `lent` stands for the inputs where another thread reads more of the values than those.
        """
        if self.stateful:  # A kernel may have kept any of them.
            lent = member
        borrowed = set(map(id, arrays_in(lent or [*map(member.get, self.plan.inputs)])))

        def own(array: Any) -> Any:
            if array.base is not None or not array.flags.writeable or id(array) in borrowed:
                return array.copy()
            borrowed.add(id(array))  # The same value may be an output twice.
            return array

        return {
            output: map_arrays(own, member[name])
            for output, name in self.plan.outputs.items()
            if self._path_of[output] in paths
        }

    @property
    def batch_size(self) -> int:
        """It shrinks when a device runs out of memory."""
        return max((s.batch_program.size for s in self.paths[MAIN] if s.batch_program), default=1)

    @cached_property
    def read_on_host(self) -> set[str]:
        """The values that cannot be left `Encoded`."""
        read = set(self.plan.outputs.values())
        for path, stages in self.paths.items():
            for island, _, batch_program, _ in stages:
                if not (path == MAIN and batch_program and batch_program.decodes):
                    read.update(island.inputs)
        return read


class Loop(BatchProgram):
    """Runs stages on each region. Regions are members of a batch, and only a batch is in memory.

    The regions of several items fill a batch together.
    """

    decodes = False

    def __init__(self, executable: Executable, stages: Sequence[Stage]) -> None:
        self._executable, self._stages = executable, stages
        self.batches = any(stage.batch_program for stage in stages)
        nodes = tuple(node for stage in stages for node in stage.island.nodes)
        opener, constants = nodes[0], executable.plan.constants
        _, self._regions, self._turn = opener.sources
        self._constants = {n: constants[n].data for n in [self._regions] if n in constants}
        inner = {self._turn, *(name for node in nodes for name in node.outputs)}
        read = dict.fromkeys(name for stage in stages for name in stage.island.inputs)
        read |= dict.fromkeys(guard.value for node in nodes for guard in node.guards)
        gathers = [n for n in nodes if n.traits.loop == "closes" and n.loops == opener.loops]
        self._outer_guards = {
            name: [guard for guard in node.guards if guard.value not in inner]
            for node in gathers
            for name in node.outputs
        }
        leaving = {name for stage in stages for name in stage.island.outputs}
        self.island = Island(
            opener.name,
            CPU,
            nodes,
            inputs=tuple(name for name in read if name not in inner),
            outputs=tuple(name for node in gathers for name in node.outputs if name in leaving),
        )

    @property
    def size(self) -> int:
        return max((s.batch_program.size for s in self._stages if s.batch_program), default=1)

    def many(self, rows: Sequence[Sequence[Any]]) -> list[Sequence[Any] | Exception]:
        outers = [self._constants | dict(zip(self.island.inputs, r, strict=True)) for r in rows]
        gathered: list[list[list[Any]]] = [[[] for _ in self.island.outputs] for _ in rows]
        errors: dict[int, Exception] = {}
        turns = (
            (item, Member(outer, **{self._turn: turn}))
            for item, outer in enumerate(outers)
            for turn in range(len(outer[self._regions]))
            if item not in errors
        )
        while batch := list(islice(turns, self.size)):
            self._executable.advance([member for _, member in batch], self._stages)
            for item, member in batch:
                if member.error:
                    errors.setdefault(item, member.error)
                    continue
                for results, name in zip(gathered[item], self.island.outputs, strict=True):
                    results += member[name] or ()  # A region that was skipped gives nothing.
        return [errors.get(n) or self._guarded(outers[n], gathered[n]) for n in range(len(rows))]

    def _guarded(self, outer: Values, gathered: Sequence[list[Any]]) -> list[list[Any] | None]:
        return [
            results if all(guard.passes(outer) for guard in self._outer_guards[name]) else None
            for name, results in zip(self.island.outputs, gathered, strict=True)
        ]


def passes(member: Member, guards: frozenset[Guard]) -> bool:
    try:
        return all(guard.passes(member) for guard in guards)
    except (TypeError, ValueError) as error:  # As from an array, where any value may come.
        member.fail(GraphError(f"when: the condition is neither true nor false: {cause(error)}"))
        return False


def _refuse(error: Exception, _: Sequence[Any]) -> NoReturn:
    raise type(error)(str(error))


def _together(island: Island, program: BatchProgram, members: Sequence[Member]) -> None:
    """A batch that fails is halved, until each fault has found its member."""
    try:
        results = program.many([[member[name] for name in island.inputs] for member in members])
    except UnavailableError:
        raise
    except Exception as error:
        if len(members) == 1:
            members[0].fail(error.with_traceback(None))  # Its frames hold the device's memory.
            return
    else:
        for member, result in zip(members, results, strict=True):
            if isinstance(result, Exception):
                member.fail(result)
            else:
                member.update(zip(island.outputs, result, strict=True))
        return
    _together(island, program, members[: len(members) // 2])
    _together(island, program, members[len(members) // 2 :])
