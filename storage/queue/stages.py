"""The chunks of a video whose graph has state, and how each stage's end queues the next.

All are made when the source is split, and name their stage in their segment. Those of the later
stages wait, so that no worker can claim them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, select, update

from skerry.storage.queue import spans
from skerry.storage.queue.leases import Lease, Segment
from skerry.storage.queue.reuse import Reuse
from skerry.storage.results import stage_values
from skerry.storage.tables import ChunkRow, ChunkState

# The keys in a segment: its stage, and the ids of the sets of values that it reads and writes.
_STAGE, _READS, _WRITES = "stage", "reads", "writes"
_MENDS = "mends"  # An earlier set of its own stage, in which some frames have failed.
_FRAME_SHARE = "frame_share"  # What one frame adds to the job's progress.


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
    chunks = []
    for number, legs in routes.legs.items():
        source = lease.sources[lease.numbers.index(number)]
        version = {"fingerprint": reuse.read.get(source), "checksum": reuse.checksums.get(source)}
        done = max((n for n, leg in enumerate(legs, 1) if leg.offered in taken), default=0)
        left, writes = legs[done:], legs[done - 1].offered if done else None
        total = sum(leg.weight for leg in left)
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
            staged = {_STAGE: leg.stage, _READS: reads, _WRITES: writes}
            if leg.flawed and stage_values.take(connection, lease.job.key, [leg.flawed]):
                staged[_MENDS] = leg.flawed
            for part, frames in zip(leg.segments, leg.frames, strict=True):
                chunks.append(shared | {"segment": paced(part | staged, share, frames)})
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


def queue_next(connection: Connection, lease: Lease) -> None:
    """The last chunk of a stage has ended."""
    if flawed := set_to_mend(lease.segment):
        stage_values.release(connection, lease.job.key, flawed)
    its = (
        ChunkRow.job_id == lease.job_id,
        ChunkRow.state == ChunkState.WAITING,
        ChunkRow.start == lease.start,
    )
    waiting = connection.execute(select(ChunkRow.id, ChunkRow.segment).where(*its)).all()
    stage = stage_of(min(waiting, key=lambda chunk: chunk.id).segment)
    due = [chunk.id for chunk in waiting if stage_of(chunk.segment) == stage]
    connection.execute(
        update(ChunkRow).where(ChunkRow.id.in_(due)).values(state=ChunkState.PENDING)
    )
