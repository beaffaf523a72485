import pytest

from skerry.storage.queue import leases
from tests.support.queue import claim, commit, names, new_job


@pytest.mark.parametrize(("sources", "taken"), [(10, 1), (640, 10), (1900, 16)])
def test_an_untimed_chunk_holds_a_batch_unless_that_is_much_of_the_job(database, sources, taken):
    new_job(database, names(sources))

    assert len(leases.claim(database, "gpu", 60, queue="cpu", batch=16).sources) == taken


def test_a_slow_first_item_does_not_make_chunks_smaller_than_a_batch(database):
    new_job(database, names(500))
    commit(database, claim(database), seconds_each=5)

    assert len(leases.claim(database, "gpu", 60, queue="cpu", batch=16).sources) == 16
    assert len(claim(database).sources) == 1


@pytest.mark.parametrize(
    ("left", "each", "taken"), [(1000, 0.125, 24), (128, 0.125, 16), (60, 0.125, 8), (60, 30, 1)]
)
def test_a_long_job_has_chunks_of_three_seconds_and_a_short_one_of_one(database, left, each, taken):
    new_job(database, names(left + 1))
    commit(database, claim(database), seconds_each=each)

    assert len(claim(database).sources) == taken
