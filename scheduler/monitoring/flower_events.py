"""Turns Celery's events into what is worth seeing in Flower.

A message only wakes a worker, which then claims whichever chunk is most urgent, or finds none. So a
task is held back until its worker says what it claimed, and that becomes its arguments.
"""

from typing import Any

from kombu.utils.functional import LRUCache

from skerry.storage.monitoring.logs import scrubbed
from skerry.worker.interface.broker import CLAIMED

Event = dict[str, Any]

_REMEMBERED = 10_000  # The last event of a task never comes if its host dies.


class Sieve:
    def __init__(self) -> None:
        self._held = LRUCache(_REMEMBERED)
        self._claims = LRUCache(_REMEMBERED)

    def sift(self, event: Event) -> list[Event]:
        """The events to show now."""
        kind, task = event["type"], event.get("uuid")
        if not kind.startswith("task-"):
            return [event]
        events = self._held.pop(task, [])
        if kind == CLAIMED:
            self._claims[task] = event["claim"]
        else:
            events.append(event)
        if task not in self._claims:
            if kind in ("task-received", "task-started"):
                self._held[task] = events
                return []
            if kind == "task-succeeded" and event.get("result") == "None":
                return []
        return [self._shown(held, self._claims.get(task)) for held in events]

    def _shown(self, event: Event, claim: str | None) -> Event:
        texts = {key: scrubbed(event[key]) for key in ("exception", "traceback") if event.get(key)}
        if texts.get("exception") == "ExceptionWithTraceback()":  # All Celery says of a death.
            texts["exception"] = texts.get("traceback", "").strip('"\n').rpartition("\n")[2]
        return event | texts | ({"kwargs": claim} if claim and "kwargs" in event else {})
