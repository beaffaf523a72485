"""The queue of SQLite's writers."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from skerry.storage.db.write_queue import WriteQueue


def test_writers_have_the_turn_one_at_a_time(tmp_path):
    queue, counter = WriteQueue(str(tmp_path / "db")), tmp_path / "counter"
    counter.write_text("0")

    def add(_):
        with queue.turn(60):
            counter.write_text(str(int(counter.read_text()) + 1))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add, range(200)))

    assert counter.read_text() == "200"


def test_a_writer_that_gave_up_holds_up_nobody(tmp_path):
    queue = WriteQueue(str(tmp_path / "db"))
    with queue.turn(60), pytest.raises(TimeoutError), queue.turn(0.01):
        pass

    turns = 0
    for _ in range(20):
        with queue.turn(60):
            turns += 1

    assert turns == 20
