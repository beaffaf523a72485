"""Reading videos, whole or in segments that give the same frames.

`timeline` learns from the packets which frames there are, and from `endings`, `holes` and `blanks`
which are lost. `segments` samples and groups them, as far as `sharing` allows. `decoding` decodes
each group of pictures on its own, and `pixels` converts a frame.
"""

from skerry.worker.media.video.reading import SEGMENT_FRAMES, plan_segments, read_video
from skerry.worker.media.video.sharing import NETWORK_SECONDS, Costs

__all__ = ["NETWORK_SECONDS", "SEGMENT_FRAMES", "Costs", "plan_segments", "read_video"]
