"""Finds the Linux control groups that may limit this process."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def cgroups(controller: str, root: Path) -> Iterator[tuple[Path, int]]:
    """The folder of this process's group and of each one above it, with the cgroup version."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                relative = Path(group.lstrip("/"))
                for folder in (relative, *relative.parents):
                    yield root / "sys/fs/cgroup" / controllers / folder, 1 if controllers else 2
