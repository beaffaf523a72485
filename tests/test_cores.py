import pytest
from hypothesis import given
from hypothesis import strategies as st

from skerry.errors import UsageError
from skerry.worker import cores


@pytest.fixture(autouse=True)
def _sixteen_cores(monkeypatch):
    monkeypatch.setattr(cores, "allowed_cores", lambda: list(range(16)))


def test_a_list_of_cores_has_ranges_and_single_cores():
    assert cores.parse_cores("8, 0-3,2") == [0, 1, 2, 3, 8]


@pytest.mark.parametrize("text", ["", "3-1", "a", "0-", "16", "-1"])
def test_a_wrong_list_of_cores_is_refused(text):
    with pytest.raises(UsageError, match="--cpus"):
        cores.parse_cores(text)


@given(st.sets(st.integers(0, 15), min_size=1), st.data())
def test_processes_share_all_cores_evenly_and_none_twice(chosen, data):
    chosen = sorted(chosen)

    shares = cores.share_cores(chosen, data.draw(st.integers(1, len(chosen))))

    assert [core for share in shares for core in share] == chosen
    assert max(map(len, shares)) - min(map(len, shares)) <= 1
    assert cores.parse_cores(cores.spell_cores(chosen)) == chosen
