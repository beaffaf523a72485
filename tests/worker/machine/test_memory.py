import platform
import subprocess
import sys

import pytest

from skerry.worker.machine import cores, memory

GB = 2**30


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/a/b", {"a/b/memory.max": "max\n", "a/memory.max": f"{2 * GB}\n"}, 2 * GB),
        ("0::/", {"memory.max": f"{64 * GB}"}, 8 * GB),
        ("3:cpu:/\n2:memory:/docker/x", {"memory/memory.limit_in_bytes": f"{GB}"}, GB),
    ],
)
def test_the_least_of_free_memory_and_cgroup_limits_counts(tmp_path, membership, files, expected):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    files |= {"proc/self/cgroup": membership, "proc/meminfo": "MemAvailable:    8388608 kB\n"}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    assert memory.available_memory(tmp_path) == expected


@pytest.mark.parametrize(
    ("at_hand", "asked", "count", "said"),
    [(2 * GB, None, 3, True), (GB // 4, None, 1, True), (GB, 6, 6, False), (None, None, 8, False)],
)
def test_short_memory_lowers_the_default_count_and_says_so(
    monkeypatch, at_hand, asked, count, said
):
    monkeypatch.setattr(cores, "allowed_cores", lambda: list(range(8)))
    monkeypatch.setattr(cores, "cpu_quota", lambda: None)
    monkeypatch.setattr(memory, "available_memory", lambda: at_hand)

    shares = cores.share_for("cpu", None, asked)

    assert (len(shares), sum(map(len, shares))) == (count, 8)
    assert (f"{count} of 8 processes" in (cores.memory_notice("cpu", shares, asked) or "")) == said


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the settings are glibc's")
def test_a_large_buffer_is_not_faulted_in_again_for_each_item():
    script = f"""
import resource, runpy
runpy.run_path({memory.__file__!r})["keep_freed_memory"]()
def item():
    return len([bytearray(b"x") * 2**23 for _ in range(4)])
item()
before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
item(), item(), item()
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""
    faults = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout

    assert int(faults) < 500  # One item has 8,192 pages.
