"""The scheduler's side of the broker: it wakes workers, and looks at their queues."""

import threading
from collections.abc import Callable

from skerry.worker.process import broker, hints
from skerry.worker.process.broker import CLAIMED as CLAIMED
from skerry.worker.process.broker import address as address
from skerry.worker.process.broker import check as check
from skerry.worker.process.broker import queue_of as queue_of
from skerry.worker.process.hints import ENDED as ENDED
from skerry.worker.process.hints import WEBHOOK_DUE as WEBHOOK_DUE


class Broker:
    """It connects when it is first used. A call raises UnavailableError if Redis is away."""

    def __init__(self, url: str) -> None:
        self.celery = broker.create_app(url)

    def queue_length(self, queue: str) -> int:
        return broker.queue_length(self.celery, queue)

    def top_up(self, queue: str, messages: int, job_id: str, graph_digest: str) -> None:
        """Send what the queue lacks of so many messages. Each wakes one worker."""
        for _ in range(messages - self.queue_length(queue)):
            self.wake(queue, job_id, graph_digest)

    def wake(self, queue: str, job_id: str, graph_digest: str) -> None:
        broker.send(self.celery, queue, job_id, graph_digest)

    def tell_waiting(self, queue: str, rank: int) -> None:
        """Have busy workers look whether to give way. As any hint, it never fails."""
        hints.publish(self.celery, hints.waiting_on(queue), rank)

    def tell_end(self, job_id: str, has_webhook: bool) -> None:
        hints.tell_end(self.celery, job_id, has_webhook)

    def listen(self, channel: str, hear: Callable[[str], object]) -> threading.Event:
        """Until the event is set."""
        return hints.listen(self.celery, channel, hear)
