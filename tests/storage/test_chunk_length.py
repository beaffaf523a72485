import pytest

from skerry.storage import chunks


@pytest.mark.parametrize(
    ("claims", "seconds"),
    [
        ([], 1),
        ([0.2], 1),  # The first one also connects.
        ([0.002, 0.5, 0.003], 1),
        ([0.012, 0.010, 0.3], 2),
        ([0.2, 0.2, 0.2], 3),
    ],
)
def test_chunks_grow_only_for_a_database_that_is_always_slow_to_answer(claims, seconds):
    assert chunks.target_seconds(claims) == pytest.approx(seconds)
