"""Divides a sample of a job's inputs into items to judge by and items to calibrate on."""

import itertools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from skerry.errors import JobError
from skerry.schema.job import JobSpec
from skerry.schema.value_columns import value_columns
from skerry.worker.backends.calibration import ITEMS
from skerry.worker.interface.inputs import with_options
from skerry.worker.media.listing.found import Found
from skerry.worker.media.listing.inputs import check_inputs, list_inputs
from skerry.worker.media.reading import spread

MAX_LISTED = 100_000


class Part(NamedTuple):
    """Of `each` items from each source, those at `first` and at every `step` after it."""

    sources: list[str]
    each: int
    first: int = 0
    step: int = 1


class Sample(NamedTuple):
    judged: Part
    calibrating: Part
    columns: Mapping[str, dict[str, Any] | None] = {}  # By source, if the graph reads any.


def draw_sample(spec: JobSpec, items: int, *, calibrating: bool) -> Sample:
    check_inputs(spec)
    found = (entry for entry in list_inputs(spec) if isinstance(entry, Found))
    listed = {entry.source: entry for entry in itertools.islice(found, MAX_LISTED)}
    if not listed:
        raise JobError("the inputs hold no image or video to tune on")
    sample = _divided(list(listed), items, calibrating)
    if not value_columns(spec.values):
        return sample
    drawn = (listed[source] for source in {*sample.judged.sources, *sample.calibrating.sources})
    columns = {e.source: e.columns for e in with_options(drawn, spec) if isinstance(e, Found)}
    return sample._replace(columns=columns)


def _divided(listed: list[str], items: int, calibrating: bool) -> Sample:
    sources = [listed[number] for number in spread(len(listed))]
    if calibrating and len(sources) == 1:  # A video's frames can be divided still.
        return Sample(Part(sources, 2 * items, 0, 2), Part(sources, 2 * items, 1, 2))
    count = min(items, math.ceil(len(sources) / 2) if calibrating else len(sources))
    judged, others = sources[:count], sources[count : count + 10 * ITEMS]
    return Sample(
        Part(judged, math.ceil(items / count)), Part(others, math.ceil(ITEMS / max(len(others), 1)))
    )
