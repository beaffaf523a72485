"""Lets a process pass on that it has ended a job of the service, as soon as that is stored."""

from collections.abc import Callable

Listener = Callable[[str, bool], None]  # Takes the job's id, and whether it has a webhook.

_listeners: list[Listener] = []
listen, unlisten = _listeners.append, _listeners.remove


def tell(job_id: str, has_webhook: bool) -> None:
    for listener in _listeners:
        listener(job_id, has_webhook)
