import pytest
from hypothesis import given
from hypothesis import strategies as st

from skerry.errors import UsageError
from skerry.worker.machine import cores


@pytest.fixture(autouse=True)
def _sixteen_cores(monkeypatch):
    monkeypatch.setattr(cores, "allowed_cores", lambda: list(range(16)))
    monkeypatch.setattr("skerry.worker.machine.memory.available_memory", lambda: None)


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


@pytest.mark.parametrize(
    ("membership", "files", "quota"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000"}, 2.5),
        ("0::/", {"cpu.max": "max 100000"}, None),
        (
            "3:memory:/\n2:cpu,cpuacct:/docker/x",
            {"cpu,cpuacct/cpu.cfs_quota_us": "50000\n", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            0.5,
        ),
        ("2:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
    ],
)
def test_the_tightest_cgroup_quota_counts(tmp_path, membership, files, quota):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {**files, "proc/self/cgroup": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    assert cores.cpu_quota(tmp_path) == quota


def test_under_a_quota_fewer_processes_share_the_cores_with_a_thread_each(monkeypatch):
    monkeypatch.setattr(cores, "cpu_quota", lambda: 2.0)

    shares = cores.share_for("cpu", None, None)

    assert shares == [list(range(8)), list(range(8, 16))]
    assert cores.usable_threads(shares[0], len(shares)) == 1
