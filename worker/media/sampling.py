"""A sample of some sources' items that is spread over them, and the same every time."""

import itertools
import math
from collections.abc import Iterator

from skerry.schema.media_options import MediaOptions
from skerry.worker.media.items import Divisor, Item
from skerry.worker.media.reading import MediaFile, naming
from skerry.worker.media.sources.opening import open_source

LONGEST_STRIDE = 30  # A video that cannot be split is not decoded to its end for a few frames.


def spread(count: int) -> Iterator[int]:
    """Each number below `count`, so ordered that the first few of them cover the whole range."""
    step = round(count * (math.sqrt(5) - 1) / 2)  # The golden ratio leaves the smallest gaps.
    while math.gcd(step, count) > 1:
        step += 1
    return (place * step % count for place in range(count))


def sample_items(
    address: str,
    options: MediaOptions,
    count: int,
    *,
    frames: bool = False,
    divisor: Divisor | None = None,
) -> Iterator[Item]:
    """Up to `count` of the items that a job would take from a source. Raises MediaError."""
    with naming(address), open_source(address) as file:
        media = MediaFile(file, options, divisor)
        if not media.is_video:
            yield from itertools.islice(media.items(), count)
            return
        segments = media.segments()
        parts = min(count, len(segments))
        for part in range(parts):
            segment = segments[(2 * part + 1) * len(segments) // (2 * parts)]
            wanted = count * (part + 1) // parts - count * part // parts
            stride = min(max(segment["frames"] / wanted, 1), LONGEST_STRIDE)
            places = {int((place + 0.5) * stride) for place in range(wanted)}
            items = itertools.islice(media.items(segment, frames=frames), max(places) + 1)
            yield from (item for place, item in enumerate(items) if place in places)
