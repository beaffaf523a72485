"""Steps for graphs with state, over videos whose frames show their own numbers."""

from typing import ClassVar

import numpy as np

import skerry
from tests.support.videos import number_in


class Calls:
    """What the steps have been given in this process. Tests make them fail or wait through it."""

    seen: ClassVar[list] = []
    hooks: ClassVar[dict] = {}

    @classmethod
    def note(cls, step, number):
        cls.seen.append((step, number))
        if hook := cls.hooks.get((step, number)):
            hook()

    @classmethod
    def of(cls, step):
        return [number for name, number in cls.seen if name == step]


@skerry.op("staged.read_number")
def read_number(image: skerry.Image) -> skerry.Opaque:
    return skerry.Opaque(of="int")


@skerry.kernel(read_number)
def _read_number(image):
    Calls.note("read", number := number_in(image))
    return number


@skerry.op("staged.running_sum", stateful=True)
def running_sum(number: skerry.Opaque, *, start: int = 0) -> skerry.Opaque:
    return skerry.Opaque(of="int")


@skerry.kernel(running_sum)
class _RunningSum:
    def __init__(self, *, start):
        self.total = start

    def __call__(self, number):
        Calls.note("sum", number)
        self.total += number
        return self.total


@skerry.op("staged.next_one", stateful=True, looks_ahead=skerry.Ahead(frames=1))
def next_one(number: skerry.Opaque) -> skerry.Opaque:
    """The next frame's value, and -1 at the end."""
    return skerry.Opaque(of="int")


@skerry.kernel(next_one)
class _NextOne:
    began = False

    def __call__(self, number):
        results, self.began = [number] * self.began, True
        return results

    def flush(self):
        return [-1]


@skerry.op("staged.checked_against")
def checked_against(image: skerry.Image, total: skerry.Opaque, *, by: int = 1) -> skerry.Opaque:
    """Needs both the pixels and an ordered value."""
    return skerry.Opaque(of="point")


@skerry.kernel(checked_against)
def _checked_against(image, total, *, by):
    Calls.note("render", number := number_in(image))
    return number * by, total


@skerry.op("staged.change", stateful=True)
def change(image: skerry.Image) -> skerry.Opaque:
    """Keeps pixels."""
    return skerry.Opaque(of="int")


@skerry.kernel(change)
class _Change:
    last = np.zeros((16, 16), np.uint8)

    def __call__(self, image):
        step, self.last = number_in(image) - number_in(self.last), image
        return step


def counting_graph(start=0, render_by=None):
    image = skerry.Image("image")
    number = read_number(image)
    total = running_sum(number, start=start)
    outputs = {"number": number, "total": total, "next": next_one(number)}
    if render_by:
        outputs["both"] = checked_against(image, total, by=render_by)
    return skerry.Graph([image], outputs)


def counted(numbers, start=0):
    """What `counting_graph` gives for a source whose frames show these numbers."""
    return [
        {"number": number, "total": start + sum(numbers[: place + 1]), "next": following}
        for place, (number, following) in enumerate(zip(numbers, [*numbers[1:], -1], strict=True))
    ]
