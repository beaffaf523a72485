"""One candidate at work, inside its own process."""

import itertools
import signal
from collections.abc import Iterator, Sequence
from contextlib import suppress
from time import perf_counter
from typing import Any

from skerry.errors import MediaError, SkerryError, UnavailableError, UsageError, cause
from skerry.schema.devices import parse_device
from skerry.schema.job import JobSpec
from skerry.schema.settings import Settings
from skerry.storage.blobs.artifacts import ArtifactStore
from skerry.worker.backends import Context
from skerry.worker.backends.calibration import (
    Calibration,
    in_f32,
    uncalibrated,
    wants_int8,
    with_models,
)
from skerry.worker.compile import Loader, make_context
from skerry.worker.graph.builder import ir_of, load_graph
from skerry.worker.graph.ir.frames import VideoFrame
from skerry.worker.graph.ir.graph import IR
from skerry.worker.interface.tuning.sample import Sample
from skerry.worker.jobs.pipeline.column_values import with_columns
from skerry.worker.jobs.pipeline.job_calibration import SHORTEST_TIMEOUT, Feeder
from skerry.worker.jobs.pipeline.pipelines import build_pipeline
from skerry.worker.jobs.run import to_json
from skerry.worker.media.items import Item
from skerry.worker.media.reading import MediaFile, naming, sample_items
from skerry.worker.media.sources.opening import open_source
from skerry.worker.plugins.loading import load_plugins

FRAMES_IN_A_ROW = 32  # So that one long video does not fill every turn.

Key = tuple[str, int]  # A source and a frame.


class Trial:
    def __init__(
        self, settings: Settings, document: str, spec: JobSpec, sample: Sample, artifacts: str
    ) -> None:
        load_plugins(settings.plugins)
        graph = ir_of(load_graph(document))
        context = make_context(settings, parse_device(spec.device), threads=1)
        networks = spec.networks
        if wants_int8(networks):
            networks = with_models(networks, _calibrate(graph, spec, context, sample))
        self._pipeline = build_pipeline(graph, spec, networks, context, settings.plugins)
        self._spec, self._judged, self._store = spec, sample.judged, ArtifactStore(artifacts)
        self._columns = sample.columns
        self._frames = isinstance(self._pipeline.media_kind, VideoFrame) and not spec.images.gray
        demand = self._pipeline.demand
        self._divisor = demand.divisor if demand else None

    def outputs(self) -> tuple[dict[Key, dict[str, Any]], bool]:
        """Those of each judged item that succeeds, and whether any was decoded smaller."""
        rows, shrunk, failure = {}, False, "there is none"
        part = self._judged
        for source in part.sources:
            self._allow_one_item()
            items = sample_items(
                source, self._spec, part.each, frames=self._frames, divisor=self._divisor
            )
            items = with_columns(items, self._columns.get(source))
            try:
                for item in itertools.islice(items, part.first, None, part.step):
                    shrunk |= item.scale < 1
                    try:
                        rows[source, item.index] = self._run(item)
                    except UnavailableError:
                        raise
                    except Exception as error:
                        failure = str(error) if isinstance(error, SkerryError) else cause(error)
            except MediaError as error:
                failure = str(error)
        if not rows:
            raise UsageError(f"no item of the sample succeeded: {failure}")
        return rows, shrunk

    def turn(self, sources: Sequence[str], most: int | None, seconds: float) -> tuple[int, float]:
        """Read, decode and run `most` items, or else for `seconds`. Returns the count and time."""
        count, started = 0, perf_counter()
        while True:
            before = count
            for item in itertools.chain.from_iterable(map(self._read, sources)):
                with suppress(Exception):  # It has counted against the agreement.
                    self._run(item)
                count += 1
                if count == most or (most is None and perf_counter() - started >= seconds):
                    return count, perf_counter() - started
            if count == before:
                raise UsageError("the sample's files can no longer be read")

    def _read(self, source: str) -> Iterator[Item]:
        with suppress(MediaError), naming(source), open_source(source) as file:
            items = MediaFile(file, self._spec, self._divisor).items(frames=self._frames)
            items = with_columns(items, self._columns.get(source))
            yield from itertools.islice(items, FRAMES_IN_A_ROW)

    def _run(self, item: Item) -> dict[str, Any]:
        self._allow_one_item()
        kinds = self._pipeline.outputs
        outputs = self._pipeline(item).items()
        return {name: to_json(data, kinds[name], self._store) for name, data in outputs}

    def _allow_one_item(self) -> None:
        """The alarm ends this process, even inside a native call."""
        signal.setitimer(signal.ITIMER_REAL, max(self._spec.item_timeout, SHORTEST_TIMEOUT))


def _calibrate(graph: IR, spec: JobSpec, context: Context, sample: Sample) -> dict[str, Any]:
    part = sample.calibrating
    networks = in_f32(spec.networks, context)
    target = Loader(context).target(graph, networks, spec.islands, spec.lower)
    if not uncalibrated(target):
        return {}
    feeder, calibration = Feeder(graph, spec), Calibration(graph, target, context)
    items = (
        item
        for source in part.sources
        for item in itertools.islice(
            feeder.sample(source, part.each, sample.columns.get(source)),
            part.first,
            None,
            part.step,
        )
    )
    calibration.record(items, feeder.attempt)
    if not calibration.items:
        raise UsageError("too few items to calibrate on some and judge by others")
    return calibration.quantize(feeder.last_failure)
