"""How much memory a worker has, and how its processes hold on to theirs."""

import ctypes
import re
import resource
import subprocess
from contextlib import suppress
from pathlib import Path

from skerry.worker.machine.cgroups import cgroups

# A process with a runtime, a mid-sized network and a large image.
PROCESS_BYTES = 512 * 2**20
SPARE_BYTES = 512 * 2**20  # For the parent and whatever else the service runs here.
GPU_PROCESS_BYTES = 4 * 2**30  # Of the card's memory, and as much of the host's.
MOST_GPU_PROCESSES = 16

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_KEPT_BYTES = 2**27  # A 40-megapixel image.
_OLD_GLIBC_LIMIT = 2**25


def available_memory(root: Path = Path("/")) -> int | None:
    """The least of the available bytes and the limits of the cgroups above this process."""
    amounts = []
    with suppress(OSError):
        if match := re.search(r"MemAvailable:\s*(\d+) kB", (root / "proc/meminfo").read_text()):
            amounts.append(int(match[1]) * 1024)
    for folder, version in cgroups("memory", root):
        with suppress(OSError, ValueError):  # No such level here, or it says "max".
            name = "memory.limit_in_bytes" if version == 1 else "memory.max"
            amounts.append(int((folder / name).read_text()))
    return min(amounts, default=None)


def processes_that_fit(wanted: int, each: int = PROCESS_BYTES) -> int:
    memory = available_memory()
    if memory is None:
        return wanted
    return max(1, min(wanted, (memory - SPARE_BYTES) // each))


def processes_for_a_gpu(cores: int) -> int:
    """One for two cores, which is as many as its Python can keep at decoding.

    But each feeds only one of the card's video engines, so few cores get one each. More would
    take longer to start, and wait for each other at the database.
    """
    query = ["nvidia-smi", "--query-gpu=memory.free", "--format=csv,noheader,nounits"]
    try:
        # In a process of its own, since CUDA does not survive a fork.
        told = subprocess.run(query, capture_output=True, check=True, timeout=30).stdout
        free = min(map(int, told.split())) * 2**20
    except (OSError, ValueError, subprocess.SubprocessError):
        return 1
    wanted = min(max(cores // 2, min(cores, 4)), MOST_GPU_PROCESSES, free // GPU_PROCESS_BYTES)
    return processes_that_fit(max(wanted, 1), GPU_PROCESS_BYTES)


def keep_freed_memory() -> None:
    """Have glibc reuse a large array's memory, and not map it and fault it in for each item."""
    with suppress(AttributeError):  # Another C library.
        mallopt = ctypes.CDLL(None).mallopt
        if mallopt(_M_MMAP_THRESHOLD, _KEPT_BYTES) or mallopt(_M_MMAP_THRESHOLD, _OLD_GLIBC_LIMIT):
            mallopt(_M_TRIM_THRESHOLD, 2 * _KEPT_BYTES)


def release_freed_memory() -> None:
    """Give back what `keep_freed_memory` holds, such as the leavings of compiling a model."""
    with suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)


def limit_memory(megabytes: int | None) -> None:
    """If memory runs out, let this process be the one to go, and not its parent or the database."""
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("500")
    if megabytes:
        hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
        wanted = megabytes * 2**20
        soft = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        resource.setrlimit(resource.RLIMIT_DATA, (soft, hard))
