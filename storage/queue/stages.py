"""The chunks of a video whose graph has state, and how each stage's end queues the next.

All are made when the source is split, and name their stage in their segment. Those of the later
stages wait, so that no worker can claim them, and have lower ids, so that they go first when free.

A stage that is one chunk would leave all other workers idle. With a `lead`, it starts before the
end of the stage before, and follows its `front`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sqlalchemy import Connection, exists, func, select, update

from skerry.storage.db.database import Database
from skerry.storage.jobs import job_sources, jobs
from skerry.storage.queue import spans
from skerry.storage.queue.leases import Lease, Segment, change_held
from skerry.storage.queue.reuse import Reuse
from skerry.storage.results import stage_values
from skerry.storage.tables import ChunkRow, ChunkState

# The keys in a segment: its stage, and the ids of the sets of values that it reads and writes.
_STAGE, _READS, _WRITES = "stage", "reads", "writes"
_MENDS = "mends"  # An earlier set of its own stage, in which some frames have failed.
_FRAME_SHARE = "frame_share"  # What one frame adds to the job's progress.
_LEAD = "lead"


@dataclass(frozen=True)
class Leg:
    """One stage of one source."""

    stage: str
    segments: Sequence[Segment]
    frames: Sequence[int]  # How many each segment has, or 0 if that is not known.
    weight: float  # Its part in the source's progress.
    key: str | None = None  # Of the values that it stores. The last stage writes rows instead.
    offered: int | None = None  # A set that has those values already.
    flawed: int | None = None  # Or one that has them for all but the frames that failed.
    lead: float = 0  # The seconds by which it may start early.


class Front(NamedTuple):
    frame: int  # All before it have their values.
    patience: float  # The seconds that it is worth waiting for. 0 if no worker has its segment.


@dataclass(frozen=True)
class Routes:
    """What a chunk of whole sources has found out about their stages."""

    legs: Mapping[int, Sequence[Leg]] = field(default_factory=dict)  # By the source's number.
    # All the sets on offer. Those of a source whose rows are reused must last as long as the rows.
    offered: Sequence[int] = ()
    code: str = ""


def stage_of(segment: Segment | None) -> str | None:
    return segment.get(_STAGE) if segment else None


def set_to_read(segment: Segment | None) -> int | None:
    return segment.get(_READS) if segment else None


def set_to_mend(segment: Segment | None) -> int | None:
    return segment.get(_MENDS) if segment else None


def chunks_for(
    connection: Connection, lease: Lease, routes: Routes, reuse: Reuse
) -> list[dict[str, Any]]:
    """The columns of the new chunks. Each source starts after its last stage that is stored."""
    taken = stage_values.take(connection, lease.job.key, routes.offered) if routes.offered else ()
    chunks: list[dict[str, Any]] = []
    for number, legs in routes.legs.items():
        source = lease.sources[lease.numbers.index(number)]
        version = {"fingerprint": reuse.read.get(source), "checksum": reuse.checksums.get(source)}
        done = max((n for n, leg in enumerate(legs, 1) if leg.offered in taken), default=0)
        left, writes = legs[done:], legs[done - 1].offered if done else None
        total = sum(leg.weight for leg in left)
        place = len(chunks)
        for leg in left:
            reads, writes = writes, None
            if leg.key:
                own = {"stage": leg.stage, "key": leg.key, "code": routes.code}
                writes = stage_values.begin(connection, lease.job.key, source, **own, **version)
            share = leg.weight / total / len(leg.segments)
            shared = spans.columns_for([number]) | {
                "share": share,
                "state": ChunkState.PENDING if leg is left[0] else ChunkState.WAITING,
            }
            staged: Segment = {_STAGE: leg.stage, _READS: reads, _WRITES: writes}
            if leg.flawed and stage_values.take(connection, lease.job.key, [leg.flawed]):
                staged[_MENDS] = leg.flawed
            if leg.lead:
                staged[_LEAD] = leg.lead
            chunks[place:place] = [
                shared | {"segment": paced(part | staged, share, frames)}
                for part, frames in zip(leg.segments, leg.frames, strict=True)
            ]
    return chunks


def store(
    connection: Connection, lease: Lease, pages: stage_values.Pages, *, completes: bool
) -> None:
    """The caller has locked the source."""
    assert lease.segment is not None
    stage_values.add(connection, lease.segment[_WRITES], pages, completes=completes)


def paced(segment: Segment, share: float, frames: int) -> Segment:
    """With what `spend_share` needs, if its frames have been counted."""
    return segment | {_FRAME_SHARE: share / frames} if frames else segment


def spend_share(connection: Connection, lease: Lease, frames: int | None = None) -> float:
    """The progress that so many frames of a segment make, or else all that are left.

    Early stages write no rows, so nothing else would show that a slow segment is under way.
    """
    if not (each := (lease.segment or {}).get(_FRAME_SHARE)):
        return lease.share if frames is None else 0.0
    left = connection.execute(select(ChunkRow.share).filter_by(id=lease.chunk_id)).scalar_one()
    if frames is None:
        return left
    spent: float = min(frames * each, left)
    connection.execute(update(ChunkRow).filter_by(id=lease.chunk_id).values(share=left - spent))
    return spent


def is_last(connection: Connection, lease: Lease) -> bool:
    """Whether no other chunk of its stage is left. The caller has locked the source."""
    same = ChunkRow.segment[_STAGE].as_string().is_not_distinct_from(stage_of(lease.segment))
    return not connection.scalar(select(exists().where(*_beside(lease), jobs.CHUNK_IS_OPEN, same)))


def queue_next(connection: Connection, lease: Lease) -> None:
    """The last chunk of a stage has ended."""
    if flawed := set_to_mend(lease.segment):
        stage_values.release(connection, lease.job.key, flawed)
    waiting = connection.execute(_waiting(lease)).all()
    _queue(connection, [chunk.id for chunk in waiting if _comes_next(chunk, lease)])


def queue_follower(connection: Connection, lease: Lease, seconds: float) -> None:
    """A chunk that took so long has ended. Start the next stage, if it would end with this one."""
    follower = connection.execute(_waiting(lease).order_by(ChunkRow.id.desc()).limit(1)).first()
    if not (follower and _LEAD in follower.segment and _comes_next(follower, lease)):
        return
    if follower.token:  # It has had to give up once, and each start replays the video.
        return
    own = connection.scalar(select(ChunkRow.worker).filter_by(id=lease.chunk_id))
    with_others = (ChunkRow.state == ChunkState.RUNNING) & (ChunkRow.worker != own)
    counted = select(func.count(), func.count().filter(with_others))
    left, running = connection.execute(counted.where(*_beside(lease), jobs.CHUNK_IS_OPEN)).one()
    # All workers may have taken their next segments, and then it is claimed a round later.
    if running and seconds * max(left / running - 1, 1) <= follower.segment[_LEAD]:
        _queue(connection, [follower.id])


def front(connection: Connection, lease: Lease) -> Front | None:
    """How far the stage that this chunk follows has come. None once that has ended."""
    if not (lead := (lease.segment or {}).get(_LEAD)):
        return None
    unfinished = select(ChunkRow.segment, ChunkRow.next_frame, ChunkRow.state).where(
        jobs.CHUNK_IS_OPEN
    )
    first = connection.execute(unfinished.where(*_beside(lease)).order_by(ChunkRow.id).limit(1))
    if (chunk := first.first()) is None:
        return None
    frame = max(chunk.segment["first"], chunk.next_frame)
    return Front(frame, lead if chunk.state == ChunkState.RUNNING else 0)


def give_back(database: Database, lease: Lease) -> None:
    """A follower waits again, or it would be claimed before the segments that it needs."""
    with database.write() as connection:
        if change_held(connection, lease.chunk_id, lease.token, state=ChunkState.WAITING):
            job_sources.lock(connection, lease.job.key, lease.start)
            if front(connection, lease) is None:
                _queue(connection, [lease.chunk_id])


def _beside(lease: Lease) -> tuple[Any, ...]:
    """The other chunks of its source."""
    same = ChunkRow.job_id == lease.job_id, ChunkRow.start == lease.start
    return *same, ChunkRow.id != lease.chunk_id


def _waiting(lease: Lease) -> Any:
    chunks = select(ChunkRow.id, ChunkRow.segment, ChunkRow.token)
    return chunks.where(*_beside(lease), ChunkRow.state == ChunkState.WAITING)


def _comes_next(chunk: Any, lease: Lease) -> bool:
    assert lease.segment is not None
    return bool(set_to_read(chunk.segment) == lease.segment[_WRITES])


def _queue(connection: Connection, ids: Sequence[int]) -> None:
    if ids:
        due = update(ChunkRow).where(ChunkRow.id.in_(ids))
        connection.execute(due.values(state=ChunkState.PENDING))
