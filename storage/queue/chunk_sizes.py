"""How much work a claim takes: one to three seconds', and less at a job's start and end."""

import math
from typing import Any

from sqlalchemy import Connection, Double, bindparam, case, func, select

from skerry.storage.db.database import UnixTime, now
from skerry.storage.queue import spans
from skerry.storage.tables import ChunkRow, ChunkState

# A message, a claim and a commit cost 5 ms, or 25 once a network has emptied the caches. A second
# of work hides most of that, and is little to lose.
TARGET_SECONDS = 1.0
SHORTEST_SECONDS = 0.05
# A fleet's last chunks are kept long enough that it claims no more than so many a second.
MOST_CLAIMS = 100
LAST_SECONDS = 0.3  # A share of the job's end that is this short is not divided again.
RAMP = 32  # A chunk holds at most so many times the sources that are done.
FIRST_SHARES = 64  # Until a job has been timed, no chunk takes more than one of so many.
LONGEST_SECONDS = 3.0
CHUNKS_LEFT = 8  # Chunks grow up to that length while the rest of the job fills so many.

# Another host's clock may be off, which costs no more than some balance.
_ELAPSED = bindparam("moment", type_=Double) - UnixTime(ChunkRow.started_at)
_GUESS = _ELAPSED / bindparam("pace", type_=Double)
_DONE = case((_GUESS > spans.SIZE, spans.SIZE), (_GUESS > 0, _GUESS), else_=0)
_RUNNING = select(func.count(), func.sum(_DONE, type_=Double)).where(
    ChunkRow.job_id == bindparam("job"), ChunkRow.state == ChunkState.RUNNING
)


def sources_to_take(connection: Connection, job: Any, start: int, target: float, batch: int) -> int:
    """How many to take from number `start` on.

    That is `target` seconds' worth, or up to LONGEST_SECONDS while much is left. It is less at the
    job's start and end.
    """
    if not job.seconds_per_source:  # Whoever runs batches waits long for the first timing.
        return max(1, min(batch, job.sources // FIRST_SHARES))
    left = (job.sources - start) * job.seconds_per_source
    size = max(target, min(left / CHUNKS_LEFT, LONGEST_SECONDS)) / job.seconds_per_source
    size = min(size, RAMP * job.sources_done)  # The first few files are a poor guide to the rest.
    size = max(size, batch)
    if job.listed and not _is_far_from_the_end(job, start, size):
        size = min(size, _share_of_the_end(connection, job))
    return max(1, math.ceil(size))


def _is_far_from_the_end(job: Any, start: int, size: float) -> bool:
    """Spares most claims a look at every other worker's chunk.

    Sources are taken in order, so those before `start` that are not done are in others' hands.
    """
    held = start - job.sources_done
    return bool(held >= 0 and job.sources - start > 2 * (held + 2 * size))


def _share_of_the_end(connection: Connection, job: Any) -> float:
    """So many sources that the workers end together, in few chunks."""
    pace = job.seconds_per_source
    given = {"job": job.job_id, "pace": pace, "moment": now().timestamp()}
    others, done = connection.execute(_RUNNING, given).one()
    left = job.sources - job.sources_done - (done or 0)
    fair = left / max(others + 1, 2)  # One who seems alone may have a peer between chunks.
    least = others / MOST_CLAIMS / pace if others > MOST_CLAIMS * LAST_SECONDS else 0
    if fair * pace > LAST_SECONDS:
        return float(max(fair * 0.8, least))  # The rest evens out what the pace has got wrong.
    return float(max(round(fair), SHORTEST_SECONDS / pace, least))
