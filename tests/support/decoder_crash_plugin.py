"""Makes the video decoder crash on the packets whose numbers are in `CRASH_ON_PACKETS`."""

import ctypes
import os

from skerry.worker.media.video.container import Video

_decode = Video.decode


def _crashing(self, packet, label=0):
    if packet is not None and str(label) in os.environ["CRASH_ON_PACKETS"].split():
        ctypes.string_at(0)
    return _decode(self, packet, label)


if "CRASH_ON_PACKETS" in os.environ:
    Video.decode = _crashing
