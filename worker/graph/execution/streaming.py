"""Drives the executor over a stream: a thread for each island, with short queues between them."""

import atexit
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from copy import copy
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

from skerry.worker.graph.execution.executor import Executable, Member, Outputs, Stage
from skerry.worker.graph.execution.ordered import OrderedRun
from skerry.worker.graph.execution.state import STAMP
from skerry.worker.graph.ir.graph import MAIN

QUEUE_FRAMES = 2
MAX_STAGES = 8  # The last one takes all further islands.


@dataclass
class Packet:
    member: Member
    stored: bool  # Whether the frame is a file's, which can wait for a slow branch.
    last: bool = False  # Set once the source has ended, if that is before the frame is delivered.
    pending: Future[None] | None = None  # The last stage's work, where it is still going on.


# What travels down the pipeline. An error keeps its place among the frames, and None ends them.
Message = Packet | BaseException | None


class _Channel:
    """A bounded queue that can be shut, which wakes all who wait on it."""

    def __init__(self) -> None:
        self._messages: deque[Message] = deque()
        self._changed = threading.Condition()
        self._shut = False

    def put(self, message: Message) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._shut or len(self._messages) < QUEUE_FRAMES)
            self._messages.append(message)
            self._changed.notify_all()
            return not self._shut

    def offer(self, packet: Packet) -> None:
        """Put, in place of whatever was waiting."""
        with self._changed:
            self._messages.clear()
            self.put(packet)

    def get(self) -> Message:
        with self._changed:
            self._changed.wait_for(lambda: self._shut or self._messages)
            self._changed.notify_all()
            return None if self._shut else self._messages.popleft()

    def shut(self) -> None:
        with self._changed:
            self._shut = True
            self._messages.clear()
            self._changed.notify_all()


def _settled(message: Message) -> Message:
    """The message once all work on it has ended, or the error that it ended with."""
    if isinstance(message, Packet) and message.pending is not None:
        pending, message.pending = message.pending, None
        return pending.exception() or message
    return message


def _advance(member: Member, stages: Sequence[Stage]) -> None:
    """A frame's error ends the stream."""
    member.executable.advance([member], stages)
    if member.error:
        raise member.error


def _start(name: str, target: Callable[..., None], *arguments: Any) -> threading.Thread:
    thread = threading.Thread(target=target, args=arguments, name=f"skerry-{name}", daemon=True)
    thread.start()
    return thread


class _Branch:
    """A desynchronized path. It takes the newest frame, and its newest result waits to be taken."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.inbox = _Channel()
        self._newest: deque[Outputs | BaseException] = deque(maxlen=1)
        self.thread = _start(f"branch-{name}", self._work)

    def _work(self) -> None:
        while isinstance(packet := self.inbox.get(), Packet):
            try:
                member, executable = copy(packet.member), packet.member.executable
                _advance(member, executable.paths[self.name])
                self._newest.append(executable.outputs(member, [self.name], packet.member))
            except BaseException as error:
                self._newest.append(error)
                return

    def finish(self) -> None:
        """Wait for the work on the frames that it was offered."""
        if self.thread.is_alive():
            self.inbox.put(None)
            self.thread.join()

    def take(self, *, errors: bool) -> Outputs:
        """Without `errors` one stays for later, so that the last frame is delivered first."""
        if not errors and self._newest and isinstance(self._newest[0], BaseException):
            return {}
        newest = self._newest.pop() if self._newest else {}
        if isinstance(newest, BaseException):
            raise newest
        return newest


class Stream:
    def __init__(self, packets: Iterator[Packet], live: bool | None) -> None:
        self._packets, self._live = packets, live
        self._channels = [_Channel()]
        self._stages: list[threading.Thread] = []
        self._branches: dict[str, _Branch] = {}

    def results(self) -> Generator[Outputs, None, None]:
        first = next(self._packets, None)
        if first is None:
            return
        if self._live is None:
            self._live = not first.stored
        reader = _start("source", self._read, first)
        # Python aborts if it exits while a daemon thread is inside OpenCV or a runtime.
        stop = atexit.register(partial(self._stop, reader))
        try:
            self._build(first.member.executable)
            while (message := _settled(self._channels[-1].get())) is not None:
                if isinstance(message, BaseException):
                    raise message
                yield self._deliver(message)
            for branch in self._branches.values():
                branch.finish()
            if late := self._news():  # No frame is left to carry them.
                yield dict.fromkeys(first.member.executable.plan.outputs) | late
        finally:
            stop()
            atexit.unregister(stop)

    def _stop(self, reader: threading.Thread) -> None:
        for channel in [*self._channels, *(b.inbox for b in self._branches.values())]:
            channel.shut()
        workers = [*self._stages, *(b.thread for b in self._branches.values())]
        if threading.current_thread() in (reader, *workers):
            return  # The garbage collector closes a forgotten stream in whichever thread it runs.
        for thread in workers:
            thread.join()
        reader.join(1)  # It may be blocked in the caller's source, which nothing can interrupt.

    def _build(self, executable: Executable) -> None:
        if self._live:
            self._branches = {name: _Branch(name) for name in executable.plan.branches}
        count = min(max(len(executable.main), 1), MAX_STAGES)
        for index in range(count):
            # A frame of another size may have more islands than the first had.
            islands = slice(index, index + 1 if index < count - 1 else None)
            self._channels.append(_Channel())
            lanes = min(executable.lanes[islands], default=1)
            self._stages.append(
                _start(f"stage-{index}", self._stage, islands, lanes, *self._channels[-2:])
            )
        if executable.stateful:
            self._channels.append(_Channel())
            self._stages.append(_start("ordered", self._in_order, *self._channels[-2:]))

    def _read(self, first: Packet) -> None:
        outbox = self._channels[0]
        try:
            for packet in chain([first], self._packets):
                if not outbox.put(packet):
                    return
            packet.last = True
            outbox.put(None)
        except BaseException as error:
            outbox.put(error)

    def _stage(self, islands: slice, lanes: int, inbox: _Channel, outbox: _Channel) -> None:
        """With several lanes, a frame moves on unfinished, and so keeps its place in the order."""
        message: Message
        with ThreadPoolExecutor(lanes, "skerry-lane") as pool:
            while isinstance(message := _settled(inbox.get()), Packet):
                member = message.member
                stages = member.executable.main[islands]
                try:
                    if min(member.executable.lanes[islands], default=1) > 1:
                        message.pending = pool.submit(_advance, member, stages)
                    else:
                        _advance(member, stages)
                except BaseException as error:
                    message = error
                    break
                outbox.put(message)
        outbox.put(message)

    def _in_order(self, inbox: _Channel, outbox: _Channel) -> None:
        """One thread runs the stateful nodes and all that follows, and may hold frames back."""
        ordered, number = OrderedRun(), -1
        waiting: deque[Packet] = deque()

        def pass_on(members: Sequence[Member]) -> None:
            for member in members:
                if member.error:
                    raise member.error
                outbox.put(waiting.popleft())

        message: Message
        try:
            while isinstance(message := _settled(inbox.get()), Packet):
                if message.member[STAMP].number <= number:  # Another file has begun.
                    pass_on(ordered.flush())
                    ordered = OrderedRun()
                number = message.member[STAMP].number
                waiting.append(message)
                pass_on(ordered.push([message.member]))
            pass_on(ordered.flush())
        except BaseException as error:
            message = error
        outbox.put(message)

    def _deliver(self, packet: Packet) -> Outputs:
        member, executable = packet.member, packet.member.executable
        if not self._live:
            if isinstance(outputs := executable.finish(member), Exception):
                raise outputs
            return outputs
        due = executable.due(member)
        # The caller may change its outputs while a branch still reads the same arrays.
        main = executable.outputs(member, [MAIN], member if due else None)
        outputs = dict.fromkeys(executable.plan.outputs) | main
        for name in due:
            self._branches[name].inbox.offer(packet)
        if packet.last:
            for branch in self._branches.values():
                branch.finish()
        return outputs | self._news(errors=not packet.last)

    def _news(self, *, errors: bool = True) -> Outputs:
        news: Outputs = {}
        for branch in self._branches.values():
            news |= branch.take(errors=errors)
        return news
