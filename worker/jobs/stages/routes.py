"""Plans the stages of the videos that a chunk has split, and finds the values that are stored."""

from collections.abc import Mapping
from typing import Any

from skerry.storage.db.database import Database
from skerry.storage.queue import reuse
from skerry.storage.queue.leases import Segment
from skerry.storage.queue.stages import Leg, Routes
from skerry.storage.results import stage_values
from skerry.worker.graph.passes.stages import ORDERED
from skerry.worker.jobs.chunk import Chunk
from skerry.worker.jobs.pipeline.pipelines import Pipeline, Stage
from skerry.worker.jobs.read import all_of
from skerry.worker.jobs.reuse import stage_key
from skerry.worker.media.sources import fingerprints

_WITHOUT_PIXELS = 0.05  # The weight of a stage that decodes nothing, beside one that does.
TRACKING_SECONDS = 0.001  # About what an ordered stage takes for a frame, if it decodes nothing.


def plan_routes(database: Database, pipeline: Pipeline, chunk: Chunk, read: reuse.Reuse) -> Routes:
    lease = chunk.lease
    split = {lease.sources[lease.numbers.index(number)]: number for number in chunk.splits}
    versions = {source: earlier.fingerprint for source, earlier in read.taken.items()}
    versions |= {source: read.read[source] for source in split if source in read.read}
    if not (split or versions):
        return Routes()
    legs: dict[int, list[Leg]] = {number: [] for number in chunk.splits}
    offered: list[int] = []
    for stage in pipeline.stages.values():
        keys: dict[str, str] = {}
        if not stage.is_last:
            computation = stage_key(lease.job.spec, pipeline, stage)
            columns = [
                how[1] for name, how in pipeline.inputs.columns.items() if name in stage.reads
            ]
            keys = reuse.keys(computation, lease, {*split, *versions}, sorted(columns))
        found = {} if lease.job.spec.force else _stored(database, chunk, keys, versions)
        sound = {source: its.id for source, its in found.items() if not its.failed}
        flawed = {source: its.id for source, its in found.items() if its.failed}
        offered += sound.values()
        weight = 1.0 if stage.part.decodes else _WITHOUT_PIXELS
        pace = TRACKING_SECONDS if stage.part.name == ORDERED and not stage.part.decodes else 0
        for source, number in split.items():
            segments, frames = _segments(stage, chunk.splits[number])
            sets = keys.get(source), sound.get(source), flawed.get(source)
            lead = pace * sum(frames)
            legs[number].append(Leg(stage.part.name, segments, frames, weight, *sets, lead))
    return Routes(legs, offered, pipeline.libraries["code"])


def _segments(stage: Stage, segments: list[Segment]) -> tuple[list[Segment], list[int]]:
    frames = [segment.get("frames", 0) for segment in segments]
    return ([all_of(segments)], [sum(frames)]) if stage.part.name == ORDERED else (segments, frames)


def _stored(
    database: Database, chunk: Chunk, keys: Mapping[str, str], versions: Mapping[str, str]
) -> dict[str, Any]:
    """The set of each source that has one, and whose file is as it was then."""
    wanted = {source: key for source, key in keys.items() if source in versions}
    return {
        source: its
        for source, its in (stage_values.on_offer(database, wanted) if wanted else {}).items()
        if fingerprints.is_unchanged(
            chunk.lease.address(source), versions[source], its.fingerprint, its.checksum
        )
    }
