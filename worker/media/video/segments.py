"""Sampling a timeline, and sharing the sampled frames out among segments."""

import base64
import zlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from skerry.schema.media_options import VideoOptions
from skerry.worker.media.video.sharing import Costs
from skerry.worker.media.video.timeline import Numbers, Timeline

Named = Collection[int] | None  # The frames that a manifest names. They overrule the options.

_HAIR = 1e-9  # Seconds, against the rounding of floats.


class Group(NamedTuple):
    """The frames shown from one keyframe to the next, as far as they are sampled."""

    key: int  # The keyframe's packet, and its stamps.
    pts: int
    dts: int
    stop: int  # The first packet that is not needed, or not whole.
    next_key: int  # An open group needs packets from here on, which the next needs too.
    frames: int


class Pick(NamedTuple):
    """A sampled frame."""

    number: int  # Its index in the video.
    ticks: int
    packet: int
    anchor: int  # The packet shown last of those that it may depend on.


@dataclass(frozen=True)
class Segment:
    groups: Numbers  # A row for each Group.
    picks: Numbers  # A row for each Pick.
    time_base: tuple[int, int]
    seekable: bool
    fault: tuple[str, int, int] | None  # What the scan found, with a frame's index and ticks.
    replayed: int = 0  # So many of the first picks are another's, and only prepare the decoder.

    def seconds(self, ticks: int) -> float:
        return ticks * self.time_base[0] / self.time_base[1]

    def __iter__(self) -> Iterator[tuple[Group, Numbers]]:
        done = 0
        for row in self.groups:
            group = Group(*row.tolist())
            yield group, self.picks[done : done + group.frames]
            done += group.frames

    def to_json(self) -> dict[str, Any]:
        own = self.picks[self.replayed :]
        return {
            "frames": len(own),
            "first": Pick(*own[0].tolist()).number if len(own) else 0,
            "groups": _pack(self.groups),
            "picks": _pack(self.picks),
            "time_base": list(self.time_base),
            "seekable": self.seekable,
            "fault": self.fault and list(self.fault),
        } | ({"replayed": self.replayed} if self.replayed else {})

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Segment":
        return cls(
            _unpack(data["groups"], len(Group._fields)),
            _unpack(data["picks"], len(Pick._fields)),
            tuple(data["time_base"]),
            data["seekable"],
            data["fault"] and tuple(data["fault"]),
            data.get("replayed", 0),
        )


def _pack(table: Numbers) -> str:
    steps = np.diff(table.T, prepend=0).astype("<i8")
    return base64.b64encode(zlib.compress(steps.tobytes())).decode()


def _unpack(text: str, columns: int) -> Numbers:
    steps = np.frombuffer(zlib.decompress(base64.b64decode(text)), "<i8")
    return steps.reshape(columns, len(steps) // columns).cumsum(axis=1).T


def _sample(timeline: Timeline, options: VideoOptions, named: Named) -> Numbers:
    if named is not None:
        return np.flatnonzero(np.isin(timeline.numbers, [n for n in named if n < 2**62]))
    tick = timeline.time_base[0] / timeline.time_base[1]
    times = timeline.ticks * tick + _HAIR
    taken = (times >= (options.start or 0)) & (times < (options.end or np.inf))
    if options.every:
        taken &= timeline.numbers % options.every == 0
    elif options.fps:
        # Matroska and FLV round to milliseconds, which puts frame 1 of 30 a second before 1/30.
        rounding = tick / 2 if tick <= 0.001 else 0
        taken &= np.diff(np.floor((times + rounding) * options.fps), prepend=-1) > 0
    elif options.keyframes:
        taken &= np.isin(timeline.packets, timeline.keys)
    return np.flatnonzero(taken)


def whole(timeline: Timeline, options: VideoOptions, named: Named = None) -> Segment:
    """The one segment that has every sampled frame."""
    packets, keys, broken = timeline.packets, timeline.keys, timeline.broken
    indices = _sample(timeline, options, named)
    by_packet = np.argsort(packets)
    in_stream = packets[by_packet]
    anchors = np.empty_like(packets)
    anchors[by_packet] = packets[np.maximum.accumulate(by_packet)]
    picks = np.stack([timeline.numbers, timeline.ticks, packets, anchors], axis=1)[indices]

    # A frame shown before the keyframe that precedes it in the stream belongs to the group before.
    earliest = np.minimum.accumulate(np.where(np.isin(packets, keys), packets, 2**62)[::-1])[::-1]
    owners = np.searchsorted(keys, packets[indices], "right") - 1
    hidden = ~np.isin(keys, packets)[owners]  # Then which comes first is not known.
    owners -= ((earliest[indices] < packets[indices]) | hidden) & (owners > 0)
    used, starts, counts = np.unique(np.maximum.accumulate(owners), True, return_counts=True)
    last = np.maximum.reduceat(packets[indices], starts)
    # Up to the next frame's packet, as a second field may follow the last one.
    stops = np.append(in_stream, in_stream[-1] + 1 + (not timeline.cut))
    stops = stops[np.searchsorted(in_stream, last, "right")]
    next_keys = np.append(keys, 2**62)[used + 1]
    stops = np.where(last < next_keys, np.minimum(stops, next_keys), stops)
    stops = np.minimum(stops, np.append(broken, 2**62)[np.searchsorted(broken, keys[used])])
    columns = [keys[used], timeline.key_pts[used], timeline.key_dts[used], stops, next_keys, counts]

    segment = Segment(np.stack(columns, axis=1), picks, timeline.time_base, timeline.seekable, None)
    cause, index = "the video ends early, after", len(packets) - 1
    if len(broken) and (lost := np.flatnonzero(packets >= broken[0])).size:
        cause, index = "the video is damaged: data is missing near", int(lost[0])
    elif not timeline.cut and not len(broken):
        if not (beyond := [n for n in named or () if n > timeline.numbers[-1]]):
            return segment
        cause = f"the manifest names frame {min(beyond)}, but the video ends with"
    number, ticks = int(timeline.numbers[index]), int(timeline.ticks[index])
    if named is None:
        matters = segment.seconds(ticks) < (options.end or np.inf)
    else:
        matters = number <= max(named, default=-1)
    return replace(segment, fault=(cause, number, ticks)) if matters else segment


def _cuts(segment: Segment, target: int) -> list[int]:
    """The groups before which `target` frames have passed since the last cut."""
    cuts, since = [], 0
    for row, (group, _) in enumerate(segment):
        if since >= target:
            cuts.append(row)
            since = 0
        since += group.frames
    return cuts


def _parts(segment: Segment, cuts: list[int], *, replaying: bool = False) -> Iterator[Segment]:
    frames = np.append(0, segment.groups[:, Group._fields.index("frames")].cumsum())
    end = len(segment.groups)
    for start, stop in pairwise([0, *cuts, end] if end or segment.fault else []):
        first = 0 if replaying else start
        groups, picks = segment.groups[first:stop], segment.picks[frames[first] : frames[stop]]
        replayed = int(frames[start] - frames[first])
        fault = segment.fault if stop == end else None
        yield replace(segment, groups=groups, picks=picks, fault=fault, replayed=replayed)


def split(segment: Segment, target: int) -> Iterator[Segment]:
    """Segments of at least `target` frames, but for the last, which also has the fault."""
    return _parts(segment, _cuts(segment, target) if segment.seekable else [])


def share(segment: Segment, target: int, timeline: Timeline, costs: Costs) -> Iterator[Segment]:
    """As `split`, but where there is no seeking it makes as many of the cuts as are worth it."""
    if segment.seekable or not (cuts := _cuts(segment, target)):
        return split(segment, target)
    keys, stops = (segment.groups[:, Group._fields.index(name)] for name in ("key", "stop"))
    pixels = np.append(0, (stops - keys).cumsum()) * float(timeline.pixels)  # Before each group.
    passed, replayed = keys[cuts].mean(), 0 if timeline.afresh else pixels[cuts].mean()
    work = costs.of_work(len(segment.picks), pixels[-1])
    worth = costs.further_segments(work, passed, passed * timeline.packet_bytes, replayed)
    parts, most = int(min(worth, len(cuts))) + 1, len(cuts) + 1
    chosen = [cuts[n * most // parts - 1] for n in range(1, parts)]
    return _parts(segment, chosen, replaying=not timeline.afresh)
