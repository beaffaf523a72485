"""Planning a video's segments, and reading one or all of them."""

import json
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any, BinaryIO

import av

from skerry.errors import MediaError
from skerry.schema.media_options import MediaOptions
from skerry.worker.media.items import Coding, Item, Offer
from skerry.worker.media.video.on_device import OffloadingDecoder
from skerry.worker.media.video.pixels import Converter
from skerry.worker.media.video.segments import Named, Pick, Segment, share, split, whole
from skerry.worker.media.video.sharing import Costs
from skerry.worker.media.video.timeline import Timeline, scan

# Is told a frame's index ahead of its decoding, or -1 ahead of the trials that planning makes.
# It raises MediaError where the decoder is known to crash.
Before = Callable[[int], None]

SEGMENT_FRAMES = 120
_LONGEST = 4000  # Characters of JSON. A segment that needs more is planned again by its reader.


def _go_ahead(index: int) -> None:
    """For a caller that keeps no record of crashes."""


def plan_segments(
    file: BinaryIO,
    options: MediaOptions,
    *,
    target: int = SEGMENT_FRAMES,
    named: Named = None,
    before: Before = _go_ahead,
    costs: Costs | None = None,
) -> list[dict[str, Any]]:
    """JSON-safe segments for `read_video`. Each says under "frames" how many it holds."""
    timeline = _scan(file, options, before)
    plan = whole(timeline, options.video, named)
    segments = list(share(plan, target, timeline, costs or Costs()))
    # To plan a video without seeking may be to decode it, which its sharers must not each do.
    may_plan_again = plan.seekable or len(segments) == 1
    planned = []
    for number, segment in enumerate(segments):
        data = segment.to_json()
        if may_plan_again and len(json.dumps(data)) > _LONGEST:
            data = {
                "frames": data["frames"],
                "first": data["first"],
                "number": number,
                "target": target,
            }
        planned.append(data)
    return planned


def read_video(
    file: BinaryIO,
    options: MediaOptions,
    *,
    segment: dict[str, Any] | None = None,
    frames: bool = False,
    threads: int = 1,
    named: Named = None,
    before: Before = _go_ahead,
    offer: Offer | None = None,
) -> Iterator[Item]:
    """The sampled frames of a segment, or of the whole video.

    Reading goes on past damage, from the next keyframe. The earliest fault is raised at the end.
    With an `offer`, the images that a device has decoded are `Encoded`.
    """
    if segment is None:
        plan = _plan(file, options, named, before)
    elif "number" in segment:
        plan = list(split(_plan(file, options, named, before), segment["target"]))[
            segment["number"]
        ]
    else:
        plan = Segment.from_json(segment)

    fault, converter, to_replay = None, Converter(), plan.replayed
    with closing(OffloadingDecoder(file, options, threads, plan.seekable, offer)) as decoder:
        video, counted = decoder.video, 0
        kind, aspect = (video.format, video.decoder.codec.canonical_name, video.rate), None
        for group, picks in plan:
            done, cause = 0, "the video is damaged"
            is_own, to_replay = to_replay <= 0, to_replay - len(picks)
            try:
                decoded = decoder.frames(group, picks)
                for index in picks[:, 0].tolist():
                    before(index)
                    if (found := next(decoded, None)) is None:
                        break
                    pick, frame = found
                    decoder.video.check_size(frame.width, frame.height)
                    time = plan.seconds(pick.ticks)
                    aspect = aspect or decoder.video.pixel_aspect(frame)
                    coding = Coding(*kind, aspect, not done, decoder.length - counted)
                    counted = decoder.length
                    if not is_own:
                        continue
                    image = (
                        None if frames else decoder.held or converter.image(frame, options.images)
                    )
                    planes = converter.frame(frame, options.images) if frames else None
                    yield Item(image, pick.number, time, planes, coding=coding)
                    done += 1
            except MediaError as error:
                cause = str(error)
            except av.FFmpegError:
                cause = "the video's colours cannot be converted"
            if is_own and done < len(picks) and fault is None:
                lost = Pick(*picks[done].tolist())
                fault = _fault(f"{cause}: could not read", lost.number, plan.seconds(lost.ticks))
    if plan.fault:
        cause, index, ticks = plan.fault
        if fault is None or plan.seconds(ticks) < (fault.time or 0):
            fault = _fault(cause, index, plan.seconds(ticks))
    if fault is not None:
        raise fault


def _plan(file: BinaryIO, options: MediaOptions, named: Named, before: Before) -> Segment:
    return whole(_scan(file, options, before), options.video, named)


def _scan(file: BinaryIO, options: MediaOptions, before: Before) -> Timeline:
    try:
        before(-1)
    except MediaError:
        return scan(file, options.max_megapixels, may_decode=False)
    return scan(file, options.max_megapixels)


def _fault(cause: str, index: int, time: float) -> MediaError:
    error = MediaError(f"{cause} frame {index} at {time:.3f} s")
    error.time = time
    return error
