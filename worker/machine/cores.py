"""Which cores a worker has, and how its processes share them."""

import math
import os
import platform
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from skerry._internal.validation import quote
from skerry.errors import UsageError
from skerry.worker.machine.cgroups import cgroups
from skerry.worker.machine.memory import PROCESS_BYTES, processes_for_a_gpu, processes_that_fit


def allowed_cores() -> list[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def cpu_quota(root: Path = Path("/")) -> float | None:
    """How many cores' worth of time the cgroups above this process allow, if they limit it."""
    quotas = []
    for folder, version in cgroups("cpu", root):
        files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if version == 1 else ("cpu.max",)
        with suppress(OSError, ValueError):  # No such level here, or it says "max".
            quota, period = " ".join((folder / name).read_text() for name in files).split()
            quotas.append(int(quota) / int(period))
    return min((quota for quota in quotas if quota > 0), default=None)


def usable_threads(cores: Sequence[int] | None = None, processes: int = 1) -> int:
    """For one of so many processes. OpenCV and both runtimes would ignore a quota by themselves."""
    count, quota = len(cores or allowed_cores()), cpu_quota()
    return count if quota is None else max(1, min(count, math.ceil(quota) // processes))


def processor_name() -> str:
    with suppress(OSError):
        if match := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            return match[1]
    return platform.machine()


def parse_cores(text: str | None) -> list[int]:
    """Read a list such as `0-3,8`. Without one, take every core that this process may use."""
    allowed = allowed_cores()
    if text is None:
        return allowed
    cores: set[int] = set()
    for part in text.split(","):
        match = re.fullmatch(r"\s*([0-9]{1,5})(?:-([0-9]{1,5}))?\s*", part)
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise UsageError(f"--cpus must look like 0-3 or 0,2,4-7, got {quote(text)}")
        cores.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    if missing := sorted(cores - set(allowed)):
        raise UsageError(
            f"--cpus names core {missing[0]}, but this process may use only {spell_cores(allowed)}"
        )
    return sorted(cores)


def spell_cores(cores: Sequence[int]) -> str:
    runs: list[list[int]] = []
    for core in cores:
        if runs and runs[-1][-1] == core - 1:
            runs[-1].append(core)
        else:
            runs.append([core])
    return ",".join(str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs)


def share_cores(cores: Sequence[int], processes: int | None) -> list[list[int]]:
    """Each process's own cores. One a core is the fastest, and the default if memory allows."""
    count = processes_that_fit(usable_threads(cores)) if processes is None else processes
    if not 1 <= count <= len(cores):
        raise UsageError(f"--processes must be from 1 to {len(cores)}, the number of cores")
    bounds = [math.ceil(index * len(cores) / count) for index in range(count + 1)]
    return [list(cores[bounds[index] : bounds[index + 1]]) for index in range(count)]


def share_for(kind: str, cpus: str | None, processes: int | None) -> list[list[int]]:
    """The shares that a worker's options ask for. Other accelerators than CUDA get one process."""
    cores = parse_cores(cpus)
    if processes is None and kind != "cpu":
        processes = processes_for_a_gpu(usable_threads(cores)) if kind == "cuda" else 1
    return share_cores(cores, processes)


def memory_notice(kind: str, shares: Sequence[Sequence[int]], processes: int | None) -> str | None:
    """Words for the banner, if memory is why `share_for` made fewer shares than there are cores."""
    wanted = usable_threads([core for share in shares for core in share])
    if processes or kind != "cpu" or len(shares) >= wanted:
        return None
    return (
        f"Memory allows {len(shares)} of {wanted} processes, at {PROCESS_BYTES >> 20} MB each. "
        "--processes overrules that."
    )


def pin(cores: Sequence[int]) -> None:
    """Keep this process on its cores, where the system allows that (macOS does not)."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, cores)
        # Affinity belongs to a thread, and importing a library may have started some already.
        for thread in Path("/proc/self/task").glob("*"):
            with suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread.name), cores)


def limit_library_threads() -> None:
    """Keep NumPy's BLAS from starting a pool in each process. Call it before they start."""
    for variable in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"):
        os.environ.setdefault(variable, "1")
