"""A chunk that runs over its time ends at a source, and tells of nothing beyond it."""

import cv2
import numpy as np
import pytest

from skerry.schema.media_options import MediaOptions
from skerry.storage.queue.leases import Lease
from skerry.worker.jobs import read as chunk_reader
from skerry.worker.jobs.read import OVERTIME_SECONDS, SHORT_CLIP_FRAMES, ChunkReader
from skerry.worker.jobs.read_ahead import Decoders
from tests.support.videos import write_video


@pytest.mark.parametrize("decoders", [None, Decoders(2)], ids=["in turn", "ahead"])
def test_slow_items_cut_a_chunk_however_far_it_has_been_read(tmp_path, monkeypatch, decoders):
    sources = [f"{tmp_path}/{number}.jpg" for number in range(40)]
    for source in sources:
        cv2.imwrite(source, np.zeros((8, 12, 3), np.uint8))
    sources[1], sources[30] = f"{tmp_path}/early.mp4", f"{tmp_path}/late.mp4"
    for video in ("early.mp4", "late.mp4"):
        write_video(tmp_path / video, frames=SHORT_CLIP_FRAMES + 1)
    lease = Lease(
        job_id="job",
        chunk_id=1,
        token=1,
        attempts=0,
        expiries=0,
        suspects={},
        start=100,
        sources=sources,
        columns={},
        segment=None,
        share=1,
        next_frame=0,
        spec={},
        networks=None,
        kept={},
    )
    reader = ChunkReader(
        lease,
        MediaOptions(),
        frames=False,
        threads=1,
        stopped=lambda: False,
        starting=lambda *_: None,
        reused=(),
        regular=dict.fromkeys(sources, True),
        decoders=decoders,
    )
    done = []
    monkeypatch.setattr(chunk_reader, "perf_counter", lambda: len(done) * OVERTIME_SECONDS * 0.6)

    for row, _ in reader:
        done.append(row.source)

    assert 2 <= len(done) <= 4
    assert done == [sources[0], *sources[2 : reader.sources_read]]
    assert list(reader.splits) == [101]
