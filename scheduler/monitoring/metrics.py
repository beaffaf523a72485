"""Prometheus metrics. They all come from the database, so every API process gives the same."""

from collections.abc import Iterator, Mapping
from itertools import product

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from skerry.schema.devices import KINDS
from skerry.schema.records import JobState
from skerry.storage.db.database import Database, now
from skerry.storage.jobs import counters
from skerry.storage.monitoring import health, queues, schedule_health
from skerry.worker.interface.broker import queue_of

Samples = Mapping[tuple[str, ...], float]


class Metrics(Collector):
    def __init__(self, database: Database) -> None:
        self.database = database

    def collect(self) -> Iterator[Metric]:
        yield from self._counters()
        counts = health.jobs_by_state(self.database)
        states: Samples = {(state,): counts.get(state, 0) for state in JobState}
        yield _gauge("jobs", "The service's jobs.", ["state"], states)
        yield from self._queues()
        yield from self._schedules()
        yield _gauge(
            "beat_last_seen_timestamp_seconds",
            "When a beat last finished a tick; 0 if none ever has.",
            [],
            {(): health.beat_seen(self.database) or 0},
        )

    def _counters(self) -> Iterator[Metric]:
        totals = counters.totals(self.database)
        ends = [state for state in JobState if state.ended]
        for name, meaning, label, known in (
            (counters.ITEMS, "Items finished.", "status", ["ok", "failed", "reused"]),
            (counters.JOBS_ENDED, "Jobs that ended.", "state", ends),
            (counters.ISLAND_SECONDS, "Time in a backend's islands, or decoding.", "backend", []),
        ):
            # From zero, since Prometheus sees no increase in the first sample of a series.
            samples: dict[tuple[str, ...], float] = dict.fromkeys(product(KINDS, known), 0)
            samples |= {key[1:]: total for key, total in totals.items() if key[0] == name}
            family = CounterMetricFamily(f"skerry_{name}", meaning, labels=["device", label])
            yield _filled(family, samples)

    def _queues(self) -> Iterator[Metric]:
        idle: Samples = {(queue_of(kind),): 0 for kind in KINDS}
        ages, workers = dict(idle), dict(idle)
        chunks = {(*queue, state): 0 for queue in idle for state in ("pending", "running")}
        devices = {queue_of(kind): kind for kind in KINDS}
        work: dict[tuple[str, ...], float] = {(kind,): 0 for kind in KINDS}
        for queue in queues.overview(self.database):
            work[devices.get(queue.name, queue.name),] = queue.waiting_work_seconds
            ages[queue.name,] = queue.oldest_wait_seconds or 0
            workers[queue.name,] = queue.workers
            chunks[queue.name, "pending"] = queue.waiting_chunks
            chunks[queue.name, "running"] = queue.running_chunks
        waited = "The longest that a job with work left has gone without a worker taking any."
        yield _gauge("queue_age_seconds", waited, ["queue"], ages)
        yield _gauge("queue_chunks", "Chunks of unfinished jobs.", ["queue", "state"], chunks)
        left = "How long one worker process would take for all unfinished jobs."
        yield _gauge("waiting_work_seconds", left, ["device"], work)
        yield _gauge("workers", "Live workers that are not drained.", ["queue"], workers)

    def _schedules(self) -> Iterator[Metric]:
        found = schedule_health.of_all(self.database, now())
        yield _gauge(
            "schedule_last_success_timestamp_seconds",
            "When a run of the schedule last succeeded; 0 if none ever has.",
            ["schedule"],
            {(s.name,): s.last_success.timestamp() if s.last_success else 0 for s in found},
        )
        yield _gauge(
            "schedule_next_run_timestamp_seconds",
            "When the schedule is due. A paused one is left out.",
            ["schedule"],
            {(s.name,): s.next_run.timestamp() for s in found if s.next_run},
        )
        yield _gauge(
            "schedule_unstarted_seconds",
            "For how long a run has been due while none has started. A paused one is left out.",
            ["schedule"],
            {(s.name,): s.unstarted_seconds for s in found if not s.paused},
        )
        outcomes = list(product(found, schedule_health.OUTCOMES))
        yield _gauge(
            "schedule_last_day_state",
            "1 for the state in which the latest run of the schedule's last day ended.",
            ["schedule", "state"],
            {(s.name, state): s.last_day_state == state for s, state in outcomes},
        )
        yield _gauge(
            "schedule_days",
            "The last day and those of its lookback, by the state of their latest runs.",
            ["schedule", "state"],
            {(s.name, state): s.days.get(state, 0) for s, state in outcomes},
        )
        yield _gauge(
            "schedule_last_day_items",
            "The items of that run of the last day.",
            ["schedule", "status"],
            {(s.name, status): n for s in found for status, n in s.last_day_items.items()},
        )


def _gauge(name: str, meaning: str, labels: list[str], samples: Samples) -> Metric:
    return _filled(GaugeMetricFamily(f"skerry_{name}", meaning, labels=labels), samples)


def _filled(family: CounterMetricFamily | GaugeMetricFamily, samples: Samples) -> Metric:
    for labels, value in samples.items():
        family.add_metric([str(label) for label in labels], value)
    return family
