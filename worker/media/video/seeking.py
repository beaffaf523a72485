"""Reading a video's frames by their numbers, in any order."""

from collections import OrderedDict
from collections.abc import Iterator
from fractions import Fraction
from typing import Any, BinaryIO

import numpy as np
from av.video.frame import VideoFrame

from skerry.errors import MediaError
from skerry.schema.media_options import MediaOptions
from skerry.worker.media.video.decoding import Decoder
from skerry.worker.media.video.pixels import Converter
from skerry.worker.media.video.segments import Group, Pick, whole
from skerry.worker.media.video.timeline import scan

# Of decoded frames. A step back would otherwise cost all the frames since the keyframe.
KEPT_BYTES = 64 << 20
KEPT_FRAMES = 256


class FrameReader:
    """Decodes by the plan that `read_video` follows, so a number means the same frame in both."""

    def __init__(self, file: BinaryIO, options: MediaOptions) -> None:
        self._options = options
        self._plan = whole(scan(file, options.max_megapixels), options.video)
        self._ends = np.cumsum(self._plan.groups[:, Group._fields.index("frames")])
        self._decoder = Decoder(file, options.max_megapixels, 1, self._plan.seekable)
        self._converter = Converter()
        self._ahead: Iterator[tuple[Pick, VideoFrame]] = iter(())
        self._coming = range(0)  # The places in the plan of the frames in `_ahead`.
        self._kept: OrderedDict[int, VideoFrame] = OrderedDict()
        self.pixel_aspect = Fraction(1)  # Width over height, in the last upright image.

    def image(self, number: int) -> Any:
        """One of the frames that the options sample."""
        frame = self._kept.get(number) or self._decode(number)
        image = self._converter.image(frame, self._options.images)
        self.pixel_aspect = self._decoder.video.pixel_aspect(frame)
        return image

    def close(self) -> None:
        self._decoder.close()

    def _decode(self, number: int) -> VideoFrame:
        numbers = self._plan.picks[:, 0]
        place = int(np.searchsorted(numbers, number))
        if place == len(numbers) or numbers[place] != number:
            raise MediaError(f"the video has no frame {number}")
        if place not in self._coming:
            self._start(place)
        for pick, frame in self._ahead:
            self._coming = self._coming[1:]
            self._decoder.video.check_size(frame.width, frame.height)
            self._keep(pick.number, frame)
            if pick.number == number:
                return frame
        self._coming = range(0)
        raise MediaError(f"the video is damaged: could not read frame {number}")

    def _start(self, place: int) -> None:
        row = int(np.searchsorted(self._ends, place, "right"))
        group, end = Group(*self._plan.groups[row].tolist()), int(self._ends[row])
        self._decoder.jump(group)
        self._coming = range(end - group.frames, end)
        self._ahead = self._decoder.frames(group, self._plan.picks[end - group.frames : end])

    def _keep(self, number: int, frame: VideoFrame) -> None:
        self._kept[number] = frame
        self._kept.move_to_end(number)
        room = min(KEPT_FRAMES, KEPT_BYTES // sum(plane.buffer_size for plane in frame.planes))
        while len(self._kept) > max(room, 1):
            self._kept.popitem(last=False)
