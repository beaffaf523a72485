"""A chunk that runs over its time ends at a source, and tells of nothing beyond it."""

import threading

import cv2
import numpy as np
import pytest

from skerry.schema.media_options import MediaOptions
from skerry.storage.queue.leases import Lease, LeasedJob
from skerry.worker.jobs import read
from skerry.worker.jobs.chunk import Chunk, Guard
from skerry.worker.jobs.read import OVERTIME_SECONDS, SHORT_CLIP_FRAMES, Decoding
from skerry.worker.jobs.read_ahead import Decoders
from skerry.worker.jobs.reuse import ReusePlan
from tests.support.videos import write_video


@pytest.mark.parametrize("decoders", [None, Decoders(2)], ids=["in turn", "ahead"])
def test_slow_items_cut_a_chunk_however_far_it_has_been_read(tmp_path, monkeypatch, decoders):
    sources = [f"{tmp_path}/{number}.jpg" for number in range(40)]
    for source in sources:
        cv2.imwrite(source, np.zeros((8, 12, 3), np.uint8))
    sources[1], sources[30] = f"{tmp_path}/early.mp4", f"{tmp_path}/late.mp4"
    for video in ("early.mp4", "late.mp4"):
        write_video(tmp_path / video, frames=SHORT_CLIP_FRAMES + 1)
    lease = Lease("job", 1, 1, LeasedJob(None), range(100, 100 + len(sources)), sources)
    reuse = ReusePlan("", taken={}, before=dict.fromkeys(sources, "a file"))
    chunk = Chunk(lease, threading.Event(), Guard(lease, lambda *_: None, 0), reuse, started=0)
    done = []
    monkeypatch.setattr(read, "perf_counter", lambda: len(done) * OVERTIME_SECONDS * 0.6)

    for work in read.read([chunk], Decoding(MediaOptions(), decoders=decoders)):
        if work.row is not None:
            done.append(work.row.source)

    assert 2 <= len(done) <= 4
    assert done == [sources[0], *sources[2 : chunk.sources_read]]
    assert list(chunk.splits) == [101]
