"""What a worker tells of a chunk, in Flower and in its log. It stays short for any chunk."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from skerry.storage.monitoring.logs import printable, scrubbed
from skerry.storage.queue.leases import Lease

NAMED = 3  # So many sources, and so many failures.
LONGEST = 240


@dataclass(frozen=True)
class Report:
    """What became of a chunk."""

    job: str
    graph: str
    chunk: int
    committed: bool
    ok: int = 0
    failed: int = 0
    reused: int = 0  # Beside `ok`.
    errors: Sequence[str] = ()  # The first few; or why the whole job failed.

    @classmethod
    def dropped(cls, lease: Lease, *errors: str) -> "Report":
        return cls(lease.job_id, lease.job.graph, lease.chunk_id, committed=False, errors=errors)

    def after(self, earlier: "Report | None") -> "Report":
        """The two as one, under the earlier chunk's number."""
        if earlier is None:
            return self
        counts = {n: getattr(earlier, n) + getattr(self, n) for n in ("ok", "failed", "reused")}
        errors = [*earlier.errors, *self.errors][:NAMED]
        committed = earlier.committed or self.committed
        return replace(earlier, committed=committed, errors=errors, **counts)

    def summary(self) -> dict[str, Any]:
        # The counts go first, since Flower's table shows only the start.
        counts = {"ok": self.ok, "failed": self.failed} if self.committed else {"committed": False}
        told = {**counts, "job": self.job, "chunk": self.chunk}
        more = {"reused": self.reused, "errors": [_short(error) for error in self.errors[:NAMED]]}
        return told | {name: value for name, value in more.items() if value}


def describe(lease: Lease) -> dict[str, Any]:
    """The work that a worker has claimed."""
    sources = [_short(source) for source in lease.sources[:NAMED]]
    if len(lease.sources) > NAMED:
        sources[-1:] = [f"{len(lease.sources) - NAMED} more", _short(lease.sources[-1])]
    name = {"name": _short(lease.job.name)} if lease.job.name else {}
    return {"job": lease.job_id, **name, "chunk": lease.chunk_id, "sources": sources}


def _short(text: str) -> str:
    # Shortened only afterwards, since half a URL would not be recognised.
    text = printable(scrubbed(text))
    if len(text) > LONGEST:  # A file's name says more than its folders.
        text = re.sub(r"/\S{20,}/", "/.../", text)
    return text if len(text) <= LONGEST else f"{text[: LONGEST // 2]}...{text[-LONGEST // 2 :]}"
