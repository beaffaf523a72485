"""Spares the garbage collector the objects that it would search in vain."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def frozen_objects() -> Iterator[None]:
    """For what lasts, such as imports. The collector would search it in vain, even at exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def expect_many_objects() -> None:
    """For a process that reads rows. Each box is several containers, and none is in a cycle.

    By default the collector searches a page of them again and again, for half of all the time,
    and no other thread runs meanwhile. Not for workers, where a cycle may hold an image.
    """
    gc.set_threshold(20_000)


@contextmanager
def paused_collector() -> Iterator[None]:
    """For making millions of lists with no circle, which would have it search the heap anew."""
    if was_on := gc.isenabled():  # Else another thread has paused it, and will resume it.
        gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
