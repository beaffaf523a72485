"""Tells the keyframes of H.264 at which decoding can start from those that only pass for one.

FFmpeg also marks a plain I-frame, such as an encoder puts at a scene cut, and the start of a
gradual refresh. From cold, its decoder withholds some of the first kind and all of the second.
"""

import re
from collections.abc import Iterator
from contextlib import suppress

import av
from av.video.frame import PictureType

from skerry.worker.media.video.container import Packet, Video
from skerry.worker.media.video.leftovers import packet_of

_SLICE, _IDR_SLICE, _SEI = 1, 5, 6  # Types of NAL units.
_AT_ONCE = re.compile(rb".\x06.[\x80-\xff]", re.DOTALL)  # A recovery point after 0 frames.
_HEAD = 4


def is_start(video: Video, key: Packet, may_decode: bool) -> bool:
    """Only a keyframe that makes no promise is tried. That empties the video's decoder."""
    if video.decoder.name != "h264" or not _is_plain(bytes(key), video.length_bytes):
        return True
    frames = []
    if may_decode:
        with suppress(av.FFmpegError):
            frames = [*video.decode(packet_of(bytes(key))), *video.decode(None)]
        video.flush()
    return any(frame.pict_type == PictureType.I and not frame.is_corrupt for frame in frames)


def _is_plain(data: bytes, length_bytes: int) -> bool:
    for head in _heads(data, length_bytes):
        kind = int.from_bytes(head[:1]) & 0x1F
        if kind in (_SLICE, _IDR_SLICE) or (kind == _SEI and _AT_ONCE.match(head)):
            return kind == _SLICE
    return False


def _heads(data: bytes, length_bytes: int) -> Iterator[bytes]:
    """The first bytes of each NAL unit."""
    if not length_bytes:
        yield from (data[code.end() : code.end() + _HEAD] for code in re.finditer(b"\0\0\1", data))
        return
    at = 0
    while length := int.from_bytes(data[at : at + length_bytes]):
        yield data[at + length_bytes : at + length_bytes + _HEAD]
        at += length_bytes + length
