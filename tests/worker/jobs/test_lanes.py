import itertools
import threading

import pytest

from skerry.schema.devices import Device
from skerry.worker.jobs.run import Lanes


@pytest.mark.parametrize(("kind", "threads"), [("cpu", 2), ("cuda", 1)])
def test_items_run_at_once_and_come_back_in_order(kind, threads):
    together = threading.Barrier(2, timeout=60)

    def double(number):
        together.wait()
        return 2 * number

    assert list(Lanes(Device(kind), threads).map(double, range(6))) == [0, 2, 4, 6, 8, 10]


def test_one_core_runs_items_in_the_callers_thread():
    threads = Lanes(Device("cpu"), 1).map(lambda _: threading.current_thread(), range(2))

    assert set(threads) == {threading.current_thread()}


def test_only_a_few_items_are_decoded_ahead():
    source = itertools.count()

    next(Lanes(Device("cpu"), 64).map(str, source))

    assert next(source) == 5
